//! Connections between programs that were started apart.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, Instant};

use rankwire_runtime::{self as runtime, Call, Tie};

use crate::{Communicator, Result, World};

/// Where a server listens, and who may connect. A string converts to one.
///
/// | address | open to |
/// | --- | --- |
/// | `unix:PATH`, or `unix:@NAME` for a socket with no file | the same user |
/// | `tcp:HOST:PORT` | whoever has the secret |
///
/// The secret is any text of 16 characters or more, from [`Endpoint::secret`] or else from the variable
/// `RANKWIRE_SECRET`. Both ends prove it without sending it. Traffic between hosts is encrypted, except over
/// RDMA or with `link.encrypt=false`.
#[derive(Clone)]
#[must_use]
pub struct Endpoint(runtime::Endpoint);

impl Endpoint {
    /// An endpoint at `address`. A mistake in it is an error when it is used.
    pub fn new(address: impl Into<String>) -> Self {
        Self(runtime::Endpoint { address: address.into(), ..Default::default() })
    }

    /// Uses this secret in place of `RANKWIRE_SECRET`.
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.0.secret = Some(secret.into());
        self
    }

    /// Opens a Unix socket to any user who has the secret. Both ends must say so.
    pub fn any_user(mut self) -> Self {
        self.0.any_user = true;
        self
    }
}

impl From<&str> for Endpoint {
    fn from(address: &str) -> Self {
        Self::new(address)
    }
}

impl From<&String> for Endpoint {
    fn from(address: &String) -> Self {
        Self::new(address)
    }
}

impl From<String> for Endpoint {
    fn from(address: String) -> Self {
        Self::new(address)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("address", &self.0.address).finish_non_exhaustive()
    }
}

impl World {
    /// Listens for other programs. This rank does so alone, and needs no launcher.
    ///
    /// ```
    /// # let address = format!("unix:@rankwire-listen-example-{}", std::process::id());
    /// let server = rankwire::init()?;
    /// let listener = server.listen(&address)?;
    ///
    /// // In another program:
    /// let client = rankwire::init()?;
    /// let to_server = client.connect(&address)?;
    /// to_server.send(0, 7, &[1.5, 2.5])?;
    ///
    /// let to_client = listener.accept()?;
    /// assert_eq!(to_client.recv_vec::<f64>(0, 7)?.0, [1.5, 2.5]);
    /// # Ok::<(), rankwire::Error>(())
    /// ```
    pub fn listen(&self, endpoint: impl Into<Endpoint>) -> Result<Listener> {
        Ok(Listener(self.raw.listen(&endpoint.into().0)?))
    }

    /// Connects this rank alone to a program that listens.
    ///
    /// Where nobody listens, it fails at once with [`PeerLost`](crate::ErrorKind::PeerLost).
    #[track_caller]
    pub fn connect(&self, endpoint: impl Into<Endpoint>) -> Result<Connection> {
        self.connect_timeout(endpoint, Duration::MAX)
    }

    /// As [`World::connect`], and gives up after `timeout`.
    #[track_caller]
    pub fn connect_timeout(&self, endpoint: impl Into<Endpoint>, timeout: Duration) -> Result<Connection> {
        let call = Call::here("connect").until(Instant::now().checked_add(timeout));
        Ok(Connection::new(self.raw.connect(&endpoint.into().0, &call)?))
    }
}

/// Takes connections from other programs. Dropping it [closes](Listener::close) it.
///
/// Clients are checked and connected in the background, so a slow one holds up no other.
pub struct Listener(runtime::Listener);

impl Listener {
    /// The address for clients. It has the port that was picked for `tcp:HOST:0`, and this host's
    /// name in place of `0.0.0.0` or `[::]`.
    pub fn address(&self) -> &str {
        self.0.address()
    }

    /// Waits for the next client.
    #[track_caller]
    pub fn accept(&self) -> Result<Connection> {
        self.accept_timeout(Duration::MAX)
    }

    /// As [`Listener::accept`], and gives up after `timeout` with [`TimedOut`](crate::ErrorKind::TimedOut).
    #[track_caller]
    pub fn accept_timeout(&self, timeout: Duration) -> Result<Connection> {
        Ok(Connection::new(self.0.accept(&Call::here("accept").until(Instant::now().checked_add(timeout)))?))
    }

    /// As [`Listener::accept`], as a future. Dropping it loses no client.
    pub async fn accept_async(&self) -> Result<Connection> {
        Ok(Connection::new(self.0.accept_async().await?))
    }

    /// Stops listening, and removes the socket's file. Accepts fail with
    /// [`Closed`](crate::ErrorKind::Closed), on any thread. Connections that were accepted go on.
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("address", &self.address()).finish_non_exhaustive()
    }
}

/// A connection to another program. It dereferences to a [`Communicator`] whose ranks are those of
/// the other end: rank 0, unless that is a C program which connected several at once, or a side of a
/// [spawn](World::spawn).
///
/// Dropping it never blocks: it closes in the background, for clones of the communicator too. The
/// other end can still receive what was sent, and then gets [`Closed`](crate::ErrorKind::Closed). If a
/// program dies instead, the other gets [`PeerLost`](crate::ErrorKind::PeerLost).
pub struct Connection {
    // The communicator comes first, so that it is gone when the tie looks for slots to free.
    communicator: Communicator,
    tie: Tie,
}

impl Connection {
    pub(crate) fn new((comm, tie): runtime::Connection) -> Self {
        Self { communicator: Communicator::new(comm), tie }
    }

    /// The name of the transport that carries the messages, such as `"shm"`, while a link is up.
    pub fn transport(&self) -> Option<&'static str> {
        self.raw.worker().links(self.raw.partners().peer(0)?).first().map(|link| link.component)
    }

    /// Closes the connection, and waits until the other end has all that was sent, or is gone.
    #[track_caller]
    pub fn close(self) -> Result<()> {
        drop(self.communicator);
        Ok(self.tie.close(&Call::here("close"))?)
    }
}

impl Deref for Connection {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("transport", &self.transport()).finish_non_exhaustive()
    }
}
