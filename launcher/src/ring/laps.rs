//! The messages of the ring.

use std::time::{Duration, Instant};

use rankwire_runtime::{Buffer, Call, Comm};
use serde::{Serialize, de::DeserializeOwned};

use crate::failure::Failure;

const TAG: i32 = 0;

/// About how long each size is timed for.
const TIME_FOR_A_SIZE: Duration = Duration::from_millis(50);
const MAX_LAPS: u64 = 10_000;

/// One hop of a message, averaged over the ring.
#[derive(Serialize)]
pub struct Timing {
    pub bytes: usize,
    pub laps: u64,
    pub latency_us: f64,
    pub bandwidth_mb_s: f64,
}

pub struct Ring<'a> {
    comm: &'a Comm,
    pub previous: i32,
    pub next: i32,
}

impl<'a> Ring<'a> {
    pub fn new(comm: &'a Comm) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        Self { comm, previous: (rank + size - 1) % size, next: (rank + 1) % size }
    }

    /// Checks every hop with a message of this size, and then times laps. Rank 0's result counts.
    pub fn measure(&self, bytes: usize) -> Result<Timing, Failure> {
        let (own, mut received) = (pattern(self.comm.rank(), bytes), vec![0; bytes]);
        self.exchange(&own, &mut received)?;
        self.check(&received, self.previous)?;

        // The first lap lines the ranks up, and the second tells how many fit in the time.
        self.time_laps(1, &own, &mut received)?;
        let trial = self.time_laps(1, &own, &mut received)?;
        let proposed = (TIME_FOR_A_SIZE.div_duration_f64(trial) as u64).clamp(1, MAX_LAPS);
        let mut laps = [0; 8];
        self.time_laps(1, &proposed.to_le_bytes(), &mut laps)?;
        let laps = u64::from_le_bytes(laps);

        received.fill(0);
        let hop = self.time_laps(laps, &own, &mut received)?.as_secs_f64()
            / laps as f64
            / f64::from(self.comm.size());
        self.check(&received, 0)?;
        Ok(Timing { bytes, laps, latency_us: hop * 1e6, bandwidth_mb_s: bytes as f64 / hop / 1e6 })
    }

    /// Passes rank 0's `message` around. Every rank ends up with it in `received`.
    fn time_laps(&self, laps: u64, message: &[u8], received: &mut [u8]) -> Result<Duration, Failure> {
        let start = Instant::now();
        for _ in 0..laps {
            if self.comm.rank() == 0 {
                self.exchange(message, received)?;
            } else {
                self.recv(self.previous, received)?;
                self.send(self.next, received)?;
            }
        }
        Ok(start.elapsed())
    }

    /// Collects one value from each rank at rank 0. They travel along the ring, so no new link is made.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Option<Vec<T>>, Failure> {
        let mut lines = Vec::new();
        let own = serde_json::to_vec(value).expect("the value is plain data");
        if self.comm.rank() == 0 && self.comm.size() > 1 {
            self.send(self.next, &own)?;
        }
        if self.comm.size() > 1 {
            lines.resize(self.comm.probe(self.previous, TAG, &Call::here("probe"))?.len, 0);
            self.recv(self.previous, &mut lines)?;
        } else {
            lines.clone_from(&own);
        }
        if self.comm.rank() != 0 {
            return self.send(self.next, &[&lines[..], b"\n", &own].concat()).map(|()| None);
        }
        let values: Result<_, _> = serde_json::Deserializer::from_slice(&lines).into_iter().collect();
        values.map(Some).map_err(|error| Failure::new(format!("the ranks' reports arrived damaged: {error}")))
    }

    fn check(&self, received: &[u8], author: i32) -> Result<(), Failure> {
        let (rank, previous, len) = (self.comm.rank(), self.previous, received.len());
        match std::iter::zip(received, pattern(author, len)).position(|(&got, sent)| got != sent) {
            Some(at) => Err(Failure::new(format!(
                "rank {rank} got a wrong byte at {at} of {len} from rank {previous}"
            ))),
            None => Ok(()),
        }
    }

    fn exchange(&self, sent: &[u8], received: &mut [u8]) -> Result<(), Failure> {
        let (send, receive) =
            ((self.next, TAG, Buffer::of(sent)), (self.previous, TAG, Buffer::of_mut(received)));
        // SAFETY: both slices are borrowed until the call returns, and one of them uniquely.
        unsafe { self.comm.sendrecv(send, receive, &Call::here("send_recv")) }?;
        Ok(())
    }

    fn send(&self, to: i32, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: the slice is borrowed until the call returns.
        Ok(unsafe { self.comm.send(to, TAG, Buffer::of(bytes), &Call::here("send")) }?)
    }

    fn recv(&self, from: i32, bytes: &mut [u8]) -> Result<(), Failure> {
        // SAFETY: the slice is borrowed uniquely until the call returns.
        unsafe { self.comm.recv(from, TAG, Buffer::of_mut(bytes), &Call::here("recv")) }?;
        Ok(())
    }
}

/// Bytes that differ with the author, the length and the position, so that a misplaced fragment shows.
fn pattern(author: i32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed((author as u64) << 32 | len as u64).fill(&mut bytes);
    bytes
}
