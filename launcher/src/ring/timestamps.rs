//! `rankwire ring --timestamps`: each hop as the transports' completion timestamps see it.
//!
//! Each rank pings the next. Clocks of two ranks cannot be compared, so every figure is the time
//! between two completions at one rank.

use std::collections::HashMap;
use std::fmt;

use rankwire_runtime::ptl::{Clock, Direction};
use rankwire_runtime::{Buffer, Call, Instance, Options};
use serde::{Deserialize, Serialize};

use super::laps::Ring;
use crate::failure::Failure;

const ROUNDS: i32 = 200;

/// From one rank to the next. A transport that takes no timestamps leaves both figures out.
#[derive(Serialize)]
pub struct Hop {
    from: usize,
    to: usize,
    /// At `from`: between the completions of a ping's send and of its answer's receive.
    round_trip: Option<Distribution>,
    /// At `to`: between the completions of that ping's receive and of the answer's send.
    turnaround: Option<Distribution>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Distribution {
    clock: String,
    samples: usize,
    min_ns: u64,
    median_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    max_ns: u64,
}

#[derive(Serialize)]
pub struct Hops(Vec<Hop>);

/// Makes the transports that can take timestamps do so.
pub fn enable(options: &mut Options) {
    options.values.extend(["ud.timestamps", "udp.timestamps"].map(|name| (name.into(), "true".into())));
}

/// Measures every hop. Rank 0 gets the result.
pub fn measure(world: &Instance, ring: &Ring) -> Result<Option<Hops>, Failure> {
    let comm = world.comm();
    // SAFETY: an empty buffer lends no memory.
    let send = |to, tag| unsafe { comm.send(to, tag, Buffer::of(&[0u8; 0]), &Call::here("send")) };
    // SAFETY: as above.
    let recv =
        |from, tag| unsafe { comm.recv(from, tag, Buffer::of_mut(&mut [0u8; 0]), &Call::here("recv")) };
    let even = comm.rank() % 2 == 0;
    for pinging in [even, !even].into_iter().filter(|_| comm.size() > 1) {
        // During one more round, the last completions of the others are seen.
        for (ping, answer) in (0..=ROUNDS).map(tags) {
            if pinging {
                send(ring.next, ping)?;
                recv(ring.next, answer)?;
            } else {
                recv(ring.previous, ping)?;
                send(ring.previous, answer)?;
            }
        }
    }

    let stamps = world.worker().take_timestamps().into_iter();
    // Earlier stamps are told apart here, not dropped beforehand: a neighbour's first ping may be among them.
    let stamps: HashMap<_, _> = stamps
        .filter(|(envelope, _)| envelope.context == comm.context())
        .map(|(envelope, stamp)| ((envelope.tag.0, stamp.direction == Direction::Sent), stamp))
        .collect();
    let figures = [true, false].map(|pinging| {
        let pair = |(ping, answer)| stamps.get(&(ping, pinging)).zip(stamps.get(&(answer, !pinging)));
        let pairs: Vec<_> = (0..ROUNDS).map(tags).filter_map(pair).collect();
        let nanos = pairs.iter().map(|(first, second)| second.nanos.saturating_sub(first.nanos));
        Distribution::new(pairs.first()?.0.clock, nanos.collect())
    });
    Ok(ring.gather(&figures)?.map(|ranks| {
        let hop = |from: usize| {
            let to = (from + 1) % ranks.len();
            Hop { from, to, round_trip: ranks[from][0].clone(), turnaround: ranks[to][1].clone() }
        };
        Hops((0..ranks.len()).map(hop).collect())
    }))
}

/// The tags of a round's ping and answer. The rest of the ring uses tag 0.
fn tags(round: i32) -> (i32, i32) {
    (2 * round + 1, 2 * round + 2)
}

impl Distribution {
    fn new(clock: Clock, mut nanos: Vec<u64>) -> Option<Self> {
        nanos.sort_unstable();
        let percentile = |percent: usize| nanos[(nanos.len() * percent).div_ceil(100) - 1];
        Some(Self {
            clock: if clock == Clock::Device { "device" } else { "software" }.into(),
            samples: nanos.len(),
            min_ns: *nanos.first()?,
            median_ns: percentile(50),
            p90_ns: percentile(90),
            p99_ns: percentile(99),
            max_ns: percentile(100),
        })
    }
}

impl fmt::Display for Hops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.iter().all(|hop| hop.round_trip.is_none()) {
            return writeln!(f, "no timestamps: no hop runs on ud or udp; choose one with --ptl");
        }
        write!(f, "{:12}  {:15}  {:8}", "hop", "timestamps (us)", "clock")?;
        ["min", "median", "p90", "p99", "max"].iter().try_for_each(|name| write!(f, " {name:>9}"))?;
        writeln!(f)?;
        for Hop { from, to, round_trip, turnaround } in &self.0 {
            let hop = format!("{from} -> {to}");
            if round_trip.is_none() {
                writeln!(f, "{hop:12}  none on this transport")?;
            }
            for (name, figure) in [("round trip", round_trip), ("turnaround", turnaround)] {
                let Some(it) = figure else { continue };
                write!(f, "{hop:12}  {name:15}  {:8}", it.clock)?;
                for nanos in [it.min_ns, it.median_ns, it.p90_ns, it.p99_ns, it.max_ns] {
                    write!(f, " {:9.2}", nanos as f64 / 1e3)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let it = Distribution::new(Clock::Device, (1..=200).rev().collect()).unwrap();
        assert_eq!([it.min_ns, it.median_ns, it.p90_ns, it.p99_ns, it.max_ns], [1, 100, 180, 198, 200]);
        assert_eq!(Distribution::new(Clock::Device, vec![7]).unwrap().median_ns, 7);
        assert_eq!(Distribution::new(Clock::Software, Vec::new()), None);
    }
}
