//! Listening for other programs, connecting to them, and spawning them.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use rankwire_bootstrap::{Job, NameRequest, Program, Request};
use rankwire_connect::port::PATIENCE;
use rankwire_p2p::{Call, Error, ErrorKind};

use crate::comm::Comm;
use crate::connection::backlog::Backlog;
use crate::connection::endpoint::Endpoint;
use crate::connection::line::Line;
use crate::connection::meeting::Role;
use crate::connection::party::Party;
use crate::connection::server::Server;
use crate::connection::tie::Connection;
use crate::instance::Instance;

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
        let server = Server::open(
            (endpoint, self.setup().link_policy()),
            Backlog::new(self.worker())?,
            move |line, place| {
                let gateway = Arc::clone(&gateway);
                let meet = move || {
                    let (party, deadline) =
                        (Party::alone(&gateway.worker, Ok(line)), Instant::now() + PATIENCE);
                    if let Ok(connection) =
                        gateway.meet(party, Role::Server, &Call::named("accept").until(Some(deadline)))
                    {
                        place.fill(connection);
                    }
                };
                // With no thread to spare the line closes, and the client reports that.
                let _ = thread::Builder::new().name("rankwire-meet".into()).spawn(meet);
            },
        )?;
        self.gateway().modules(true)?;
        Ok(Listener(server))
    }

    /// Listens for clients that a whole communicator will accept.
    pub fn open_port(&self, endpoint: &Endpoint) -> Result<Port, Error> {
        let backlog = Backlog::new(self.worker())?;
        Server::open((endpoint, self.setup().link_policy()), backlog, |line, place| place.fill(line))
            .map(Port)
    }

    /// Connects this process alone to a server. Any number of threads may do so at once.
    pub fn connect(&self, endpoint: &Endpoint, call: &Call) -> Result<Connection, Error> {
        let _outside = self.worker().open_to_outside();
        self.gateway().meet(
            Party::alone(self.worker(), Line::dial(endpoint, self.setup().link_policy(), call.deadline)),
            Role::Client,
            call,
        )
    }

    /// Connects all ranks of `comm` to a server. Only `root` calls `endpoint`, and its error reaches all.
    pub fn connect_all(
        &self,
        (comm, root): (&Comm, i32),
        endpoint: impl FnOnce() -> Result<Endpoint, Error>,
        call: &Call,
    ) -> Result<Connection, Error> {
        let _outside = self.worker().open_to_outside();
        let dial = || Line::dial(&endpoint()?, self.setup().link_policy(), call.deadline);
        self.gateway().meet(Party::of(comm, root, dial, call)?, Role::Client, call)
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
            match self.gateway().meet(party, Role::Server, call) {
                Err(error) if is_the_others_fault(&error) => {}
                outcome => return outcome,
            }
        }
    }

    /// Connects this process alone to the one at the other end of a stream socket, which does the same.
    pub fn join_socket(&self, socket: OwnedFd, call: &Call) -> Result<Connection, Error> {
        let _outside = self.worker().open_to_outside();
        let (line, serves) = Line::joined(socket.into())?;
        let role = if serves { Role::Server } else { Role::Client };
        self.gateway().meet(Party::alone(self.worker(), Ok(line)), role, call)
    }

    /// Starts programs as one new world, and connects all ranks of `comm` to it. Only `root` calls `programs`, and
    /// its error reaches all. If any process fails before it is connected, all are ended, and the job goes on.
    pub fn spawn(
        &self,
        parents: (&Comm, i32),
        programs: impl FnOnce() -> Result<Vec<Program>, Error>,
        call: &Call,
    ) -> Result<Connection, Error> {
        self.gateway().spawn(parents, programs, call)
    }

    /// Publishes a name, takes it back or looks it up. `rankwire run` does that for the ranks that it has started.
    pub fn serve_name(&self, request: NameRequest) -> Result<Vec<u8>, Error> {
        if self.worker().roster.membership.job().is_some_and(Job::is_launched) {
            return self.worker().ask_launcher(Request::Name(request));
        }
        self.names().answer(request).map_err(|cause| Error::new(ErrorKind::InvalidArgument, cause))
    }
}

fn is_the_others_fault(error: &Error) -> bool {
    error.kind() == ErrorKind::PeerLost && !error.is_failure()
}
