//! Published names, which lead from a service to its port.
//!
//! Each is an abstract Unix socket that tells its port to the same user. So every job of that user on the host finds
//! it, and nothing is left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::socket::{MsgFlags, Shutdown, getsockopt, send, shutdown, sockopt::PeerCredentials};
use nix::unistd::geteuid;

use crate::request::{Answer, NameRequest};

/// How long a publisher may take to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// The longest port, in bytes. A socket takes as much without blocking.
const LONGEST_PORT: usize = 4096;

/// The names that one process keeps for its job.
pub struct Names {
    job: u64,
    published: Mutex<BTreeMap<Vec<u8>, Publication>>,
}

impl Names {
    /// None yet.
    pub fn new(job: u64) -> Self {
        Self { job, published: Mutex::default() }
    }

    /// Does what is asked. A look-up may wait for another process.
    pub fn answer(&self, request: NameRequest) -> Answer {
        let published = || self.published.lock().unwrap_or_else(PoisonError::into_inner);
        match request {
            NameRequest::Publish { service, port } => {
                let publication =
                    Publication::open(&self.address(&service), port).map_err(|cause| match cause.kind() {
                        io::ErrorKind::AddrInUse => {
                            format!("this job has published {} already", quoted(&service))
                        }
                        _ => format!("cannot publish {}: {cause}", quoted(&service)),
                    })?;
                published().insert(service, publication);
                Ok(Vec::new())
            }
            NameRequest::Unpublish { service, port } => {
                let mut published = published();
                if published.get(&service).is_none_or(|publication| *publication.port != port) {
                    return Err(format!(
                        "this job has not published {} as {}",
                        quoted(&port),
                        quoted(&service)
                    ));
                }
                published.remove(&service);
                Ok(Vec::new())
            }
            NameRequest::LookUp(service) => self.look_up(&service),
        }
    }

    fn address(&self, service: &[u8]) -> String {
        format!("{}{:x}", prefix(service), self.job)
    }

    /// The job's own name hides those of other jobs.
    fn look_up(&self, service: &[u8]) -> Answer {
        let failed = |cause| format!("cannot look up {}: {cause}", quoted(service));
        if let Some(port) = fetch(&self.address(service)).map_err(failed)? {
            return Ok(port);
        }
        let (table, prefix) = (std::fs::read("/proc/net/unix").map_err(failed)?, prefix(service));
        let table = String::from_utf8_lossy(&table);
        let addresses = table.lines().filter_map(|line| Some(line.split_once(" @")?.1));
        let mut ports = Vec::new();
        for address in addresses.filter(|address| address.starts_with(&prefix)).collect::<BTreeSet<_>>() {
            ports.extend(fetch(address).map_err(failed)?);
        }
        match ports.len() {
            0 => Err(format!("no job of yours on this host has published {}", quoted(service))),
            1 => Ok(ports.remove(0)),
            count => Err(format!(
                "{count} other jobs have published {}; give each a name of its own",
                quoted(service)
            )),
        }
    }
}

fn quoted(name: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(name))
}

fn prefix(service: &[u8]) -> String {
    format!("rankwire-name.{}.{}.", geteuid(), &blake3::hash(service).to_hex()[..32])
}

/// Anyone can connect to an abstract socket, or take its name.
fn is_ours(stream: &UnixStream) -> bool {
    getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// The port at an address, if this user has published one there.
fn fetch(address: &str) -> io::Result<Option<Vec<u8>>> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?);
    let Some(stream) = stream.ok().filter(is_ours) else { return Ok(None) };
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut port = Vec::new();
    match stream.take(LONGEST_PORT as u64).read_to_end(&mut port) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::other("its job does not answer"))
        }
        // A name that is withdrawn meanwhile gives nothing.
        outcome => Ok(outcome.is_ok_and(|len| len != 0).then_some(port)),
    }
}

/// A name's socket, and the thread that answers on it.
struct Publication {
    port: Arc<[u8]>,
    listener: Arc<UnixListener>,
    thread: Option<JoinHandle<()>>,
}

impl Publication {
    fn open(address: &str, port: Vec<u8>) -> io::Result<Self> {
        if !(1..=LONGEST_PORT).contains(&port.len()) {
            return Err(io::Error::other(format!("a port's name has from 1 to {LONGEST_PORT} bytes")));
        }
        let listener = Arc::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(address)?)?);
        let port = Arc::<[u8]>::from(port);
        let (socket, answer) = (Arc::clone(&listener), Arc::clone(&port));
        let serve = move || {
            for stream in socket.incoming().map_while(Result::ok).filter(is_ours) {
                let _ = send(stream.as_raw_fd(), &answer, MsgFlags::MSG_NOSIGNAL);
            }
        };
        // The thread inherits a full mask, so that the program's signals go to its own threads.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let thread = thread::Builder::new().name("rankwire-name".into()).spawn(serve);
        mask.thread_set_mask()?;
        Ok(Self { port, listener, thread: Some(thread?) })
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        // This fails the thread's accept.
        if shutdown(self.listener.as_raw_fd(), Shutdown::Both).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_finds_its_own_name_first_and_then_that_of_one_other() {
        let service = format!("names test {}", std::process::id()).into_bytes();
        let publish = |port: &str| NameRequest::Publish { service: service.clone(), port: port.into() };
        let unpublish = |port: &str| NameRequest::Unpublish { service: service.clone(), port: port.into() };
        let find = |names: &Names| names.answer(NameRequest::LookUp(service.clone()));
        let [first, second, third] = [1, 2, 3].map(Names::new);

        assert!(find(&first).unwrap_err().contains("no job of yours"));
        first.answer(publish("one")).unwrap();
        assert!(first.answer(publish("again")).unwrap_err().contains("already"));
        assert_eq!(find(&second).unwrap(), b"one");
        second.answer(publish("two")).unwrap();
        assert_eq!([find(&first).unwrap(), find(&second).unwrap()], [b"one", b"two"]);
        assert!(find(&third).unwrap_err().contains("2 other jobs"));

        assert!(first.answer(unpublish("two")).is_err());
        first.answer(unpublish("one")).unwrap();
        assert_eq!(find(&third).unwrap(), b"two");
        drop(second);
        assert!(find(&third).is_err());
        first.answer(publish("anew")).unwrap();
    }
}
