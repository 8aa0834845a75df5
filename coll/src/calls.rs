//! The blocking collectives on borrowed memory. Without `send`, or in a scatter without `recv`, a rank works in place.
//! In a collective that has a root, only the root's blocks are looked at.

use std::marker::PhantomData;

use rankwire_p2p::{Buffer, Call, Error, Request, Threads};

use crate::collective::Collective;
use crate::collectives::Collectives;
use crate::kind::Kind;
use crate::reduction::AnyReduction;

/// Memory that a collective reads: a slice, or a buffer with any layout.
#[derive(Clone)]
#[repr(transparent)]
pub struct Input<'a>(Buffer, PhantomData<&'a [u8]>);

/// Memory that a collective writes: a slice, or a buffer with any layout.
#[repr(transparent)]
pub struct Output<'a>(Buffer, PhantomData<&'a mut [u8]>);

impl Input<'_> {
    /// Lends a buffer.
    ///
    /// # Safety
    /// It stays readable and unchanged for as long as this value lives.
    pub unsafe fn from_buffer(buffer: Buffer) -> Self {
        Self(buffer, PhantomData)
    }
}

impl Output<'_> {
    /// Lends a buffer.
    ///
    /// # Safety
    /// It stays readable and writable, and nothing else touches it, for as long as this value lives.
    pub unsafe fn from_buffer(buffer: Buffer) -> Self {
        Self(buffer, PhantomData)
    }
}

impl<'a> From<&'a [u8]> for Input<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Buffer::of(bytes), PhantomData)
    }
}

impl<'a> From<&'a mut [u8]> for Output<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(Buffer::of_mut(bytes), PhantomData)
    }
}

impl Collectives {
    #[inline(always)]
    fn run_on(
        &self,
        collective: Collective<'_>,
        (send, recv): (&[Input<'_>], &mut [Output<'_>]),
        reduction: Option<&AnyReduction<'_>>,
        call: &Call,
    ) -> Result<(), Error> {
        // SAFETY: both types are transparent wrappers of a buffer, and vouch for it.
        unsafe {
            let send = std::slice::from_raw_parts(send.as_ptr().cast(), send.len());
            let recv = std::slice::from_raw_parts(recv.as_ptr().cast(), recv.len());
            self.run(&Collective { send, recv, ..collective }, reduction, call)
        }
    }

    #[inline(always)]
    fn between(
        &self,
        collective: Collective<'_>,
        (send, recv): (Option<&[u8]>, &mut [u8]),
        reduction: Option<&AnyReduction<'_>>,
        call: &Call,
    ) -> Result<(), Error> {
        self.run_on(collective, (send.map(Input::from).as_slice(), &mut [recv.into()]), reduction, call)
    }

    /// Returns when every rank has called it.
    pub fn barrier(&self, call: &Call) -> Result<(), Error> {
        self.run_on(Collective::new(Kind::Barrier), (&[], &mut []), None, call)
    }

    /// Starts a [`Collectives::barrier`].
    pub fn ibarrier(&self) -> Result<Request, Error> {
        // SAFETY: it has no buffers.
        unsafe { self.start(&Collective::new(Kind::Barrier), None, Threads::Any, "a non-blocking barrier") }
    }

    /// Gives every rank the root's `data`.
    pub fn broadcast(&self, data: &mut [u8], root: i32, call: &Call) -> Result<(), Error> {
        self.between(Collective::rooted(Kind::Broadcast, root), (None, data), None, call)
    }

    /// Gives the root the reduction of all ranks' data. Other ranks' `recv` is not touched.
    pub fn reduce(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        self.between(Collective::rooted(Kind::Reduce, root), (send, recv), Some(reduction), call)
    }

    /// Gives every rank the same bits: the reduction of all ranks' data, or of the other group's.
    pub fn allreduce(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        self.between(Collective::new(Kind::Allreduce), (send, recv), Some(reduction), call)
    }

    /// Reduces all ranks' data, and gives rank `i` of our group the next `lens[i]` bytes, at the start of `recv`.
    pub fn reduce_scatter(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        lens: &[usize],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        self.between(
            Collective { lens, ..Collective::new(Kind::ReduceScatter) },
            (send, recv),
            Some(reduction),
            call,
        )
    }

    /// Gives each rank the reduction of the ranks up to it, with its own.
    pub fn scan(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        self.between(Collective::new(Kind::Scan), (send, recv), Some(reduction), call)
    }

    /// Gives each rank the reduction of the ranks below it. Rank 0's `recv` is not touched.
    pub fn exscan(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        self.between(Collective::new(Kind::Exscan), (send, recv), Some(reduction), call)
    }

    /// Gives the root each rank's `send`, as equal blocks of `recv`.
    pub fn gather(&self, send: Option<&[u8]>, recv: &mut [u8], root: i32, call: &Call) -> Result<(), Error> {
        self.between(Collective::rooted(Kind::Gather, root), (send, recv), None, call)
    }

    /// Gives the root each rank's `send`, in that rank's block.
    pub fn gatherv(
        &self,
        send: Option<Input<'_>>,
        blocks: &mut [Output<'_>],
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        self.run_on(Collective::rooted(Kind::Gatherv, root), (send.as_slice(), blocks), None, call)
    }

    /// Gives each rank its equal block of the root's `send`.
    pub fn scatter(&self, send: &[u8], recv: Option<&mut [u8]>, root: i32, call: &Call) -> Result<(), Error> {
        self.run_on(
            Collective::rooted(Kind::Scatter, root),
            (&[send.into()], recv.map(Output::from).as_mut_slice()),
            None,
            call,
        )
    }

    /// Gives each rank its block of the root's.
    pub fn scatterv(
        &self,
        blocks: &[Input<'_>],
        mut recv: Option<Output<'_>>,
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        self.run_on(Collective::rooted(Kind::Scatterv, root), (blocks, recv.as_mut_slice()), None, call)
    }

    /// Gives every rank each rank's `send`, as equal blocks of `recv`.
    pub fn allgather(&self, send: Option<&[u8]>, recv: &mut [u8], call: &Call) -> Result<(), Error> {
        self.between(Collective::new(Kind::Allgather), (send, recv), None, call)
    }

    /// Gives every rank each rank's `send`, in that rank's block.
    pub fn allgatherv(
        &self,
        send: Option<Input<'_>>,
        blocks: &mut [Output<'_>],
        call: &Call,
    ) -> Result<(), Error> {
        self.run_on(Collective::new(Kind::Allgatherv), (send.as_slice(), blocks), None, call)
    }

    /// Gives each rank its equal block of every rank's `send`.
    pub fn alltoall(&self, send: Option<&[u8]>, recv: &mut [u8], call: &Call) -> Result<(), Error> {
        self.between(Collective::new(Kind::Alltoall), (send, recv), None, call)
    }

    /// Gives each rank its block of every rank's `send`. Blocks may have any lengths and layouts.
    pub fn alltoallv(
        &self,
        send: Option<&[Input<'_>]>,
        recv: &mut [Output<'_>],
        call: &Call,
    ) -> Result<(), Error> {
        self.run_on(Collective::new(Kind::Alltoallv), (send.unwrap_or_default(), recv), None, call)
    }
}
