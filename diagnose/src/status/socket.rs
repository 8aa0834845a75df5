//! The socket on which a launcher answers `rankwire status`.
//!
//! It has an abstract name, so that nothing is left behind. Anyone can connect to such a socket or
//! take its name, so each end checks that the other is the same user.

use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt, sockopt};
use nix::unistd::geteuid;

use super::view::{JobList, JobStatus, RankStatus};

/// The requests, of one byte each.
const SUMMARY: u8 = b's';
const RANKS: u8 = b'r';

/// How long the other end may be silent: about a summary, and while it asks the ranks.
const SHORT_WAIT: Duration = Duration::from_secs(2);
const LONG_WAIT: Duration = Duration::from_secs(10);

fn prefix() -> String {
    format!("rankwire-status.{}.", geteuid())
}

fn is_ours(stream: &UnixStream) -> bool {
    getsockopt(stream, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// Answers for `job` until the process ends. `ranks` asks the ranks, unless the job is over.
pub fn serve(
    job: Arc<Mutex<JobStatus>>,
    nonce: u64,
    ranks: impl Fn() -> Option<Vec<RankStatus>> + Send + Sync + 'static,
) -> io::Result<()> {
    let job = move || job.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let name = format!("{}{}.{nonce:x}", prefix(), job().job);
    let (listener, began) =
        (UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?, Instant::now());
    let answer = Arc::new(move |mut stream: UnixStream| -> io::Result<()> {
        stream.set_read_timeout(Some(LONG_WAIT))?;
        stream.set_write_timeout(Some(LONG_WAIT))?;
        let mut request = [0];
        stream.read_exact(&mut request)?;
        let ranks = if request == [RANKS] { ranks().ok_or(ErrorKind::NotFound)? } else { Vec::new() };
        let status = JobStatus { seconds: began.elapsed().as_secs_f64(), ranks, ..job() };
        stream.write_all(&serde_json::to_vec(&status)?)
    });
    let accept = move || {
        for stream in listener.incoming() {
            let answer = Arc::clone(&answer);
            match stream {
                Ok(stream) if is_ours(&stream) => drop(thread::Builder::new().spawn(move || answer(stream))),
                Ok(_) => {}
                // Descriptors have run out.
                Err(_) => thread::sleep(SHORT_WAIT),
            }
        }
    };
    thread::Builder::new().name("status".into()).spawn(accept).map(drop)
}

/// A summary of each of this user's jobs on this host.
pub fn jobs() -> io::Result<JobList> {
    let addresses = find()?;
    // A launcher that is stopped keeps us waiting, so all are asked at once.
    let jobs = thread::scope(|scope| {
        let asking: Vec<_> = addresses.iter().map(|address| scope.spawn(|| address.ask(false))).collect();
        asking.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect()
    });
    Ok(JobList { jobs })
}

/// One of them, with its ranks.
pub fn job(number: u32) -> io::Result<Option<JobStatus>> {
    Ok(find()?.iter().filter(|address| address.job == number).find_map(|address| address.ask(true)))
}

/// A socket whose name says that it is a job of ours.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Address {
    job: u32,
    name: String,
}

/// The addresses in this network namespace, by job.
fn find() -> io::Result<Vec<Address>> {
    let (table, prefix) = (std::fs::read("/proc/net/unix")?, prefix());
    let address = |line: &str| {
        let name = line.split_once(" @")?.1;
        Some(Address { job: name.strip_prefix(&prefix)?.split_once('.')?.0.parse().ok()?, name: name.into() })
    };
    let mut addresses: Vec<_> = String::from_utf8_lossy(&table).lines().filter_map(address).collect();
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

impl Address {
    /// `None` says that the job has ended, or never was ours.
    fn ask(&self, with_ranks: bool) -> Option<JobStatus> {
        let mut stream = self.connect().ok().filter(is_ours)?;
        let (request, patience) = if with_ranks { (RANKS, LONG_WAIT) } else { (SUMMARY, SHORT_WAIT) };
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(patience))).ok()?;
        let mut reply = Vec::new();
        match stream.write_all(&[request]).and_then(|()| stream.read_to_end(&mut reply)) {
            Ok(_) => serde_json::from_slice(&reply).ok(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Some(JobStatus { job: self.job, ..JobStatus::default() })
            }
            Err(_) => None,
        }
    }

    /// It does not wait for a listener whose backlog is full.
    fn connect(&self) -> nix::Result<UnixStream> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let fd = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        socket::connect(
            std::os::fd::AsRawFd::as_raw_fd(&fd),
            &UnixAddr::new_abstract(self.name.as_bytes())?,
        )?;
        Ok(fd.into())
    }
}
