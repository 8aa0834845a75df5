//! The three forms of a collective: blocking, non-blocking and persistent.

use rankwire_runtime::{AnyReduction, Call, Collective, OwnedReduction, Persistent, Reduction, Threads};

use crate::abi::*;
use crate::object::comm::Communicator;
use crate::object::op::Reducer;
use crate::object::outgoing::Progress;
use crate::object::region::Region;
use crate::object::request::{self, Operation};

#[derive(Clone, Copy)]
pub enum Form {
    Blocking(&'static Call),
    NonBlocking(&'static str, Pointer<MPI_Request>),
    Persistent(&'static str, Pointer<MPI_Request>),
}

/// Defines the three functions of a collective. Its body has the communicator and the [`Form`].
macro_rules! forms {
    (
        $blocking:ident $name:literal, $non_blocking:ident $non_blocking_name:literal, $persistent:ident
        ($($argument:ident: $type:ty),* $(,)?) |$comm:ident, $form:ident| $body:block
    ) => {
        pub unsafe fn $blocking($($argument: $type,)* comm: MPI_Comm) -> Result {
            let ($comm, $form) = (communicating(comm)?, Form::Blocking(call!($name)));
            $body
        }

        pub unsafe fn $non_blocking($($argument: $type,)* comm: MPI_Comm, request: Pointer<MPI_Request>) -> Result {
            let ($comm, $form) = (communicating(comm)?, Form::NonBlocking($non_blocking_name, request.check()?));
            $body
        }

        pub unsafe fn $persistent(
            $($argument: $type,)*
            comm: MPI_Comm,
            info: MPI_Info,
            request: Pointer<MPI_Request>,
        ) -> Result {
            let ($comm, $form) = (communicating(comm)?, Form::Persistent(concat!($name, "_init"), request.check()?));
            crate::object::info::hints(info)?;
            $body
        }
    };
}
pub(super) use forms;

impl Operation for Persistent {
    unsafe fn start(&self) -> Result<Progress> {
        Ok(Progress { main: self.start(), sends: Vec::new() })
    }
}

impl Form {
    /// For a collective with at most one buffer on each side.
    #[inline(always)]
    pub unsafe fn between(
        self,
        comm: &Communicator,
        collective: Collective<'_>,
        [send, recv]: [Option<Region>; 2],
        reducer: Option<Reducer>,
    ) -> Result {
        let (send, recv) = (send.map(Region::buffer), recv.map(Region::buffer));
        self.run(comm, &Collective { send: send.as_slice(), recv: recv.as_slice(), ..collective }, reducer)
    }

    #[inline(always)]
    pub unsafe fn run(
        self,
        comm: &Communicator,
        collective: &Collective<'_>,
        reducer: Option<Reducer>,
    ) -> Result {
        let is_programs = reducer.as_ref().is_some_and(Reducer::is_programs);
        let threads = if is_programs { Threads::Program } else { Threads::Any };
        let reduction =
            reducer.map(|it| Reduction { element: it.unit, commutative: it.commutative, combine: it });
        let (collectives, own) = (comm.collectives(), |reduction| Box::new(reduction) as OwnedReduction);
        match self {
            Self::Blocking(call) => {
                Ok(collectives.run(collective, reduction.as_ref().map(|it| it as &AnyReduction), call)?)
            }
            Self::NonBlocking(name, request) => {
                comm.worker().make_room()?;
                let started = collectives.start(collective, reduction.map(own), threads, name)?;
                request.set(request::plain(started, comm.handle))
            }
            Self::Persistent(name, request) => {
                let prepared = collectives.prepare(collective, reduction.map(own), threads, name)?;
                request.set(request::persistent(prepared, comm.handle)?)
            }
        }
    }
}
