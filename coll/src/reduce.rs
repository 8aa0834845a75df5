//! Reductions and scans. Without `send`, a rank works in place: its operand is in `recv`.

use rankwire_p2p::{Call, Error};

use crate::collectives::{Collectives, Role, invalid, not_in_place, require_blocks};
use crate::lengths::SAME;
use crate::memory::Scratch;
use crate::plan::{Merge, Taker};
use crate::reduction::AnyReduction;
use crate::run::{Loading, Run};
use crate::tag::Kind;

impl Collectives {
    /// Gives the root the reduction of all ranks' data. Other ranks' `recv` is not touched.
    pub fn reduce(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        let (mut run, seat) = (self.run(Kind::Reduce, call), self.seat());
        // A tree keeps the order of the ranks only if rank 0 is at its top.
        let (top, root) = match self.role(root)? {
            Role::Within(root) => (if reduction.commutative { root } else { 0 }, root),
            Role::Across(root) => (0, root),
            Role::Root(remote) => return run.receive(remote.first, recv.into()).and(run.finish()),
            Role::Idle => return Ok(()),
        };
        let is_root = root == seat.place(seat.rank);
        let operand = send.or(is_root.then_some(&*recv)).ok_or_else(|| not_in_place(call.name))?;
        let (tree, len) = (seat.tree(top), operand.len());
        require_elements(call.name, len, reduction.element)?;
        let (mut partial, mut scratch) = (Scratch::new(), Scratch::new());
        if is_root && tree.node == 0 {
            if tree.span == 1 {
                run.load(send, recv);
            }
            let (len, stepper) = (recv.len(), run.reducing(recv, Some(&mut scratch), reduction));
            tree.reduce(len, reduction.commutative, &mut Loading { stepper, operand: send })?;
            return run.finish();
        }
        if tree.span == 1 {
            run.send(tree.parent().unwrap_or(root), operand.into())?;
        } else {
            let partial = partial.bytes(len)?;
            let stepper = run.reducing(partial, Some(&mut scratch), reduction);
            tree.reduce(len, reduction.commutative, &mut Loading { stepper, operand: Some(operand) })?;
            if tree.node == 0 {
                run.send(root, (&*partial).into())?;
            }
        }
        if is_root {
            run.receive(seat.place(top), recv.into())?;
        }
        run.finish()
    }

    /// Gives every rank the same bits: the reduction of all ranks' data, or of the other group's.
    pub fn allreduce(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        let (mut run, seat, len) = (self.run(Kind::Allreduce, call), self.seat(), recv.len());
        require_elements(call.name, len, reduction.element)?;
        if self.is_inter() || seat.is_large_allreduce(len, reduction.element) {
            return self.longer_allreduce(run, send, recv, reduction);
        }
        run.load(send, recv);
        self.short_allreduce(&mut run, recv, reduction)?;
        run.finish()
    }

    #[inline(always)]
    fn short_allreduce(
        &self,
        run: &mut Run<'_>,
        data: &mut [u8],
        reduction: &AnyReduction<'_>,
    ) -> Result<(), Error> {
        if self.has_hub {
            return run.through_hub(self.seat(), data, reduction);
        }
        self.seat().allreduce(data.len(), &mut run.reducing(data, Some(&mut Scratch::new()), reduction))
    }

    #[inline(never)]
    fn longer_allreduce(
        &self,
        mut run: Run<'_>,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
    ) -> Result<(), Error> {
        let (seat, len, mut scratch) = (self.seat(), recv.len(), Scratch::new());
        if let Some(remote) = self.remote {
            run.load(send, recv);
            let mut stepper = run.reducing(recv, Some(&mut scratch), reduction);
            seat.allreduce_across(remote, len, reduction.commutative, &mut stepper)?;
            return run.finish();
        }
        // A rank that disagrees with itself must say so with its heading.
        run.require_len(send.map_or(len, <[u8]>::len), len);
        if run.agree(len, |run, heading| self.short_allreduce(run, heading, &SAME))? {
            let stepper = run.reducing(recv, Some(&mut scratch), reduction);
            seat.large_allreduce(len, reduction, &mut Loading { stepper, operand: send })?;
        }
        run.finish()
    }

    /// Reduces all ranks' data, and gives rank `i` of our group the next `lens[i]` bytes of the
    /// result, at the start of `recv`.
    pub fn reduce_scatter(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        lens: &[usize],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        require_blocks(call.name, lens.len(), self.local)?;
        lens.iter().try_for_each(|&len| require_elements(call.name, len, reduction.element))?;
        let (operand, rank) = (send.unwrap_or(recv), self.rank() as usize);
        let total = lens.iter().fold(0, |total: usize, &len| total.saturating_add(len));
        let (given, own, room) = (operand.len(), lens[rank], recv.len());
        if given != total || room < own {
            let total = rankwire_p2p::counted(total, "byte");
            let what = format_args!("it needs {total} and room for {own}, and has {given} and {room}");
            return Err(invalid(call.name, what));
        }
        let mut scratch = Scratch::new();
        let result = scratch.bytes(total)?;
        self.allreduce(Some(operand), result, reduction, call)?;
        recv[..own].copy_from_slice(&result[lens[..rank].iter().sum()..][..own]);
        Ok(())
    }

    /// Gives each rank the reduction of the ranks up to it, with its own.
    pub fn scan(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        let mut run = self.run(Kind::Scan, call);
        self.require_intra(call.name)?;
        require_elements(call.name, recv.len(), reduction.element)?;
        run.load(send, recv);
        self.seat().scan(recv.len(), &mut run.reducing(recv, Some(&mut Scratch::new()), reduction))?;
        run.finish()
    }

    /// Gives each rank the reduction of the ranks below it. Rank 0's `recv` is not touched.
    pub fn exscan(
        &self,
        send: Option<&[u8]>,
        recv: &mut [u8],
        reduction: &AnyReduction<'_>,
        call: &Call,
    ) -> Result<(), Error> {
        let (mut run, seat) = (self.run(Kind::Scan, call), self.seat());
        self.require_intra(call.name)?;
        let operand = send.unwrap_or(recv);
        let (len, mut partial, mut scratch) = (operand.len(), Scratch::new(), Scratch::new());
        require_elements(call.name, len, reduction.element)?;
        let partial = partial.bytes(len)?;
        partial.copy_from_slice(operand);
        let mut stepper = run.reducing(partial, Some(&mut scratch), reduction);
        seat.scan(len, &mut stepper)?;
        stepper.take(seat.pass_up(1, len, Merge::Replace))?;
        if seat.rank != 0 {
            run.load(Some(partial), recv);
        }
        run.finish()
    }
}

impl Run<'_> {
    /// Puts our operand into `recv`, unless it is there.
    #[inline(always)]
    fn load(&mut self, send: Option<&[u8]>, recv: &mut [u8]) {
        if let Some(send) = send.filter(|send| self.require_len(send.len(), recv.len())) {
            recv.copy_from_slice(send);
        }
    }
}

#[inline(always)]
pub(crate) fn require_elements(name: &str, len: usize, element: usize) -> Result<(), Error> {
    // The first test spares a single element the division.
    if len == element || len.is_multiple_of(element) {
        return Ok(());
    }
    let len = rankwire_p2p::counted(len, "byte");
    Err(invalid(name, format_args!("a buffer of {len} is not a whole number of elements of {element}")))
}
