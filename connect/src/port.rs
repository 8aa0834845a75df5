//! Ports: an address that any number of clients dial, each proving a secret that the server has too.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use mio::Waker;
use rankwire_ptl::{Directory, Error, Identity, LinkPolicy, Peer, PeerId, Secret};
use socket2::Socket;

pub use crate::address::Address;
use crate::address::SocketFile;
use crate::connector::{Connection, Connector, Event};
use crate::dial::{Plan, Route};
use crate::failure::Failure;
use crate::options::{Options, Purpose};
use crate::records::Records;

/// How long the other end may take over a step that waits for no program.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The most unauthenticated clients.
const PENDING_LIMIT: usize = 256;
/// How often a client dials a server that hangs up on it, as one with too many pending connections does.
const TRIES: u32 = 3;

/// What the other end must show.
#[derive(Clone)]
pub struct Terms {
    /// The secret.
    pub key: Secret,
    /// Whether it must also run as our user, which only a Unix socket tells.
    pub same_user: bool,
    /// Says whether a stream over TCP is encrypted. The other end's must say the same.
    pub policy: LinkPolicy,
}

impl Terms {
    /// The other end, which has no identity yet. Nor have we.
    pub fn peer(&self) -> Arc<Peer> {
        Arc::new(Peer::new(PeerId(0), Identity::default(), Identity::default(), self.key.clone()))
    }

    fn options(&self) -> Options {
        Options {
            directory: Arc::new(self.clone()),
            purpose: Purpose::Port { same_user: self.same_user },
            module: 0,
            pending_limit: PENDING_LIMIT,
            connect_timeout: PATIENCE,
            dead_timeout: 2 * PATIENCE,
            introduction: Vec::new(),
            listening: Vec::new(),
            policy: Some(self.policy),
            prepare: None,
        }
    }
}

impl Directory for Terms {
    fn peer(&self, _: PeerId) -> Result<Arc<Peer>, Error> {
        Ok(self.peer())
    }

    fn identify(&self, identity: Identity) -> Option<Arc<Peer>> {
        (identity == Identity::default()).then(|| self.peer())
    }
}

/// A blocking socket whose other end has met the terms.
pub struct Stream {
    /// The socket.
    pub socket: Socket,
    /// Known to the two ends alone, and new for each stream.
    pub key: Secret,
    /// What is said on it goes through these.
    pub records: Records,
}

impl Stream {
    fn new(Connection { socket, key, records, .. }: Connection, connector: &Connector) -> io::Result<Self> {
        connector.reactor.deregister(&socket)?;
        socket.set_nonblocking(false)?;
        Ok(Self { socket, key: Secret(key), records })
    }

    /// Dials a server. The error is `InvalidInput` for other terms, and `ConnectionRefused` for no server.
    pub fn dial(address: &Address, terms: &Terms, deadline: Instant) -> io::Result<Self> {
        let routes = address.resolve()?.into_iter().map(|target| Route { target, source: None }).collect();
        let mut connector = Connector::new(Vec::new(), terms.options())?;
        connector.connect(&terms.peer(), Ok(Plan { routes, tries: TRIES, ..Plan::default() }));
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            connector.wait(Some(left));
            match connector.next_event() {
                Some(Event::Up(connection)) => return Self::new(*connection, &connector),
                Some(Event::Failed(_, unreachable)) => {
                    let failure = unreachable.failures.into_iter().min().unwrap_or(Failure::NobodyListens);
                    let kind = match failure {
                        Failure::WrongSecret | Failure::Disagreement { .. } => ErrorKind::InvalidInput,
                        Failure::NobodyListens => ErrorKind::ConnectionRefused,
                        _ => ErrorKind::Other,
                    };
                    return Err(io::Error::new(kind, failure.to_string()));
                }
                _ => {}
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

/// A listener that challenges many clients at once, and waits for none of them.
pub struct Listener {
    _file: Option<SocketFile>,
    connector: Connector,
    local: Option<SocketAddr>,
}

impl Listener {
    /// Listens. The waker ends a [`Listener::wait`] from another thread.
    pub fn open(address: &Address, terms: &Terms) -> io::Result<(Self, Waker)> {
        let options = terms.options();
        let (socket, _file) = address.listen(&options)?;
        let local = socket.local_addr()?.as_socket();
        let connector = Connector::new(vec![socket], options)?;
        let waker = connector.reactor.waker()?;
        Ok((Self { _file, connector, local }, waker))
    }

    /// Where it listens, unless on a Unix socket.
    pub fn local_address(&self) -> Option<SocketAddr> {
        self.local
    }

    /// Waits until something happens, and gives the clients that have met the terms by then. Unless
    /// `has_room`, new ones stay in the kernel's queue.
    pub fn wait(&mut self, has_room: bool, timeout: Option<Duration>) -> Vec<Stream> {
        self.connector.set_accepting(has_room);
        self.connector.wait(timeout);
        let mut clients = Vec::new();
        while let Some(event) = self.connector.next_event() {
            if let Event::Up(connection) = event {
                clients.extend(Stream::new(*connection, &self.connector));
            }
        }
        clients
    }
}
