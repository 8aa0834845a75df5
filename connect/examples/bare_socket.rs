//! The yardstick for encrypted links: `bench/headline.c`'s latency and bandwidth on a bare TCP socket, with the
//! same cipher and records. `bench/compare --bare` runs it.
//!
//! usage: bare_socket RSH THIS-HOST OTHER-HOST CASE

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Instant;

use rankwire_connect::Records;
use rankwire_connect::noise::{Handshake, MESSAGE_LEN};

const BATCHES: usize = 15;
const TRIPS: usize = 2000;
const MESSAGE: usize = 1 << 20;
const WINDOW: usize = 8;
const ROUNDS: usize = 10;
/// The content of a record, and of the two that go in one write.
const RECORD: usize = Records::LONGEST / 64 * 64;
const WRITE: usize = 2 * RECORD;

/// One end. It spins, as a rank does.
struct End {
    socket: TcpStream,
    records: Records,
    buffer: Vec<u8>,
}

fn spin(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::hint::spin_loop(),
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            outcome => return outcome,
        }
    }
}

impl End {
    fn new(mut socket: TcpStream, is_first: bool) -> io::Result<Self> {
        let (mut handshake, mut theirs) = (Handshake::new(is_first, &[0; 32], &[])?, [0; MESSAGE_LEN]);
        socket.set_nodelay(true)?;
        socket.write_all(&handshake.speak()?)?;
        socket.read_exact(&mut theirs)?;
        handshake.hear(&theirs)?;
        socket.write_all(&handshake.speak()?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, records: Records::new(handshake.finish()?), buffer: vec![0; 2 * WRITE] })
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        for part in bytes.chunks(WRITE) {
            let end =
                part.chunks(RECORD).fold(0, |end, it| end + self.records.seal(it, &mut self.buffer[end..]));
            let mut sent = 0;
            while sent < end {
                sent += spin(|| self.socket.write(&self.buffer[sent..end]))?;
            }
        }
        Ok(())
    }

    /// Decrypts `len` bytes straight into `place`, which has [`Records::OVERHEAD`] more.
    fn receive(&mut self, place: &mut [u8], len: usize) -> io::Result<()> {
        for start in (0..len).step_by(WRITE) {
            let part = WRITE.min(len - start);
            let (end, mut got) = (part + part.div_ceil(RECORD) * Records::OVERHEAD, 0);
            while got < end {
                got += spin(|| self.socket.read(&mut self.buffer[got..end]))?;
            }
            for (number, record) in self.buffer[..end].chunks(RECORD + Records::OVERHEAD).enumerate() {
                self.records.open(record, &mut place[start + number * RECORD..])?;
            }
        }
        Ok(())
    }

    /// Passes a stamp one way, in a message of `len` bytes at the start of `place`.
    fn pass(&mut self, sends: bool, place: &mut [u8], len: usize, stamp: usize) -> io::Result<()> {
        let stamp = (stamp as u64).to_le_bytes();
        if sends {
            place[len - 8..len].copy_from_slice(&stamp);
            return self.send(&place[..len]);
        }
        self.receive(place, len)?;
        if place[len - 8..len] == stamp { Ok(()) } else { Err(io::Error::other("wrong data")) }
    }

    fn measure(&mut self, case: &str, is_first: bool) -> io::Result<f64> {
        let (mut data, mut reply) = (vec![1; WINDOW * MESSAGE + Records::OVERHEAD], [0; 64]);
        let (rounds, window, len) = match case {
            "latency-8B" => (TRIPS, 1, 8),
            "bandwidth-1MiB" => (ROUNDS, WINDOW, MESSAGE),
            _ => return Err(io::Error::other(format!("there is no case {case}"))),
        };
        let mut seconds = Vec::new();
        for batch in 0..BATCHES {
            let start = Instant::now();
            for stamp in batch * rounds..(batch + 1) * rounds {
                (0..window).try_for_each(|at| self.pass(is_first, &mut data[at * len..], len, stamp))?;
                self.pass(!is_first, &mut reply, 8, stamp)?;
            }
            seconds.push(start.elapsed().as_secs_f64() / rounds as f64);
        }
        seconds.sort_by(f64::total_cmp);
        let round = seconds[BATCHES / 2];
        Ok(if window == 1 { round / 2.0 * 1e6 } else { (window * len) as f64 / round / 1e9 })
    }
}

fn main() -> io::Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [address, case] => End::new(TcpStream::connect(address)?, false)?.measure(case, false).map(drop),
        [rsh, here, there, case] => {
            let listener = TcpListener::bind((here.as_str(), 0))?;
            let second =
                format!("'{}' {} {case}", std::env::current_exe()?.display(), listener.local_addr()?);
            let mut second = Command::new(rsh).args([there, &second]).spawn()?;
            println!("{case} {}", End::new(listener.accept()?.0, true)?.measure(case, true)?);
            second.wait().map(drop)
        }
        _ => Err(io::Error::other("usage: bare_socket RSH THIS-HOST OTHER-HOST CASE")),
    }
}
