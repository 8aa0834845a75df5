//! Listening for other programs, and connecting to them.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use rankwire_connect::port::PATIENCE;
use rankwire_p2p::{Call, Error, ErrorKind};

use crate::comm::Comm;
use crate::connection::backlog::Backlog;
use crate::connection::endpoint::Endpoint;
use crate::connection::line::Line;
use crate::connection::party::Party;
use crate::connection::server::Server;
use crate::connection::tie::Tie;
use crate::instance::Instance;

/// An intercommunicator with another program, and what keeps its peers.
pub type Connection = (Comm, Tie);

/// Takes clients for one process. They are connected in the background, so none waits for another.
pub struct Listener(Server<Connection>);

/// Takes clients for [`Instance::accept`], by any communicator that this process is the root of.
pub struct Port(Server<Line>);

impl Listener {
    /// The address that clients dial.
    pub fn address(&self) -> &str {
        self.0.address()
    }

    /// Waits for the next client.
    pub fn accept(&self, call: &Call) -> Result<Connection, Error> {
        self.0.backlog().take(call)
    }

    /// As [`Listener::accept`]. Dropping the future loses no client.
    pub async fn accept_async(&self) -> Result<Connection, Error> {
        self.0.backlog().take_async().await
    }

    /// Stops listening, and fails every accept.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Port {
    /// The address that clients dial.
    pub fn address(&self) -> &str {
        self.0.address()
    }

    /// Stops listening, and fails every accept.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Instance {
    /// Listens for clients of this process alone.
    pub fn listen(&self, endpoint: &Endpoint) -> Result<Listener, Error> {
        let gateway = Arc::clone(self.gateway());
        let server = Server::open(endpoint, Backlog::new(self.worker())?, move |line, place| {
            let gateway = Arc::clone(&gateway);
            let meet = move || {
                let (party, deadline) = (Party::alone(&gateway.worker, Ok(line)), Instant::now() + PATIENCE);
                if let Ok(connection) =
                    gateway.meet(party, true, &Call::named("accept").until(Some(deadline)))
                {
                    place.fill(connection);
                }
            };
            // With no thread to spare the line closes, and the client reports that.
            let _ = thread::Builder::new().name("rankwire-meet".into()).spawn(meet);
        })?;
        self.gateway().modules(true)?;
        Ok(Listener(server))
    }

    /// Listens for clients that a whole communicator will accept.
    pub fn open_port(&self, endpoint: &Endpoint) -> Result<Port, Error> {
        Server::open(endpoint, Backlog::new(self.worker())?, |line, place| place.fill(line)).map(Port)
    }

    /// Connects this process alone to a server. Any number of threads may do so at once.
    pub fn connect(&self, endpoint: &Endpoint, call: &Call) -> Result<Connection, Error> {
        let _outside = self.worker().open_to_outside();
        self.gateway().meet(Party::alone(self.worker(), Line::dial(endpoint, call.deadline)), false, call)
    }

    /// Connects all ranks of `comm` to a server. Only `root` calls `endpoint`, and its error reaches all.
    pub fn connect_all(
        &self,
        (comm, root): (&Comm, i32),
        endpoint: impl FnOnce() -> Result<Endpoint, Error>,
        call: &Call,
    ) -> Result<Connection, Error> {
        let _outside = self.worker().open_to_outside();
        let dial = || Line::dial(&endpoint()?, call.deadline);
        self.gateway().meet(Party::of(comm, root, dial, call)?, false, call)
    }

    /// Waits with all ranks of `comm` for a client. Only `root` calls `port`, and its error reaches all.
    /// A client that fails on the way in is passed over.
    pub fn accept(
        &self,
        (comm, root): (&Comm, i32),
        port: impl Fn() -> Result<Arc<Port>, Error>,
        call: &Call,
    ) -> Result<Connection, Error> {
        loop {
            let party = Party::of(comm, root, || port()?.0.backlog().take(call), call)?;
            match self.gateway().meet(party, true, call) {
                Err(error) if is_the_others_fault(&error) => {}
                outcome => return outcome,
            }
        }
    }
}

fn is_the_others_fault(error: &Error) -> bool {
    error.kind() == ErrorKind::PeerLost && !error.is_failure()
}
