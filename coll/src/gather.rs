//! Gather and scatter. Only the root's blocks are looked at, and only it can work in place, which
//! leaves its own block where it is.

use rankwire_p2p::{Call, Error};

use crate::collectives::{Collectives, Role, block_len, not_in_place, require_blocks};
use crate::memory::{Input, Output, Scratch, inputs, outputs};
use crate::plan::Merge;
use crate::run::Run;
use crate::tag::Kind;

/// Up to this many ranks, a tree saves the root too few messages to pay for its copies.
const FEW: usize = 6;

impl Collectives {
    /// Gives the root each rank's `send`, as equal blocks of `recv`.
    pub fn gather(&self, send: Option<&[u8]>, recv: &mut [u8], root: i32, call: &Call) -> Result<(), Error> {
        let (role, count) = (self.role(root)?, self.partners().size);
        let len = self.own_len(role, send.map(<[u8]>::len), recv.len(), call)?;
        let (Role::Within(top), true) = (role, count > FEW) else {
            let mut blocks = if self.is_root(role) { outputs(recv, count) } else { Vec::new() };
            return self.gatherv(send.map(Input::from), &mut blocks, root, call);
        };
        let (mut run, tree, mut scratch) =
            (self.run(Kind::Gather, call), self.seat().tree(top), Scratch::new());
        if let (Some(parent), Some(send), 1) = (tree.parent(), send, tree.span) {
            return run.send(parent, send.into());
        }
        let blocks = if tree.node == 0 { recv } else { scratch.bytes(tree.span * len)? };
        // The root keeps its blocks by rank, and so starts in their midst.
        let start = if tree.node == 0 { top * len } else { 0 };
        if let Some(send) = send {
            run.copy(&send.into(), (&mut blocks[start..][..len]).into());
        }
        blocks.copy_within(start..start + len, 0);
        let offset = |node| (node - tree.node) * len;
        tree.ascend(|nodes| offset(nodes.start)..offset(nodes.end), Merge::Land, &mut run.moving(blocks))?;
        blocks.rotate_right(start);
        run.finish()
    }

    /// Gives the root each rank's `send`, in that rank's block.
    pub fn gatherv(
        &self,
        send: Option<Input<'_>>,
        blocks: &mut [Output<'_>],
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        let mut run = self.run(Kind::Gather, call);
        match self.role(root)? {
            role if self.is_root(role) => {
                require_blocks(call.name, blocks.len(), self.partners())?;
                if let (Some(send), Role::Within(own)) = (send, role) {
                    run.copy(&send, blocks[own].reborrow());
                }
                run.transfer(Vec::new(), self.others(blocks.iter_mut().map(Output::reborrow)))?;
            }
            Role::Within(root) | Role::Across(root) => {
                run.send(root, send.ok_or_else(|| not_in_place(call.name))?)?;
            }
            Role::Root(_) | Role::Idle => {}
        }
        run.finish()
    }

    /// Gives each rank its equal block of the root's `send`.
    pub fn scatter(&self, send: &[u8], recv: Option<&mut [u8]>, root: i32, call: &Call) -> Result<(), Error> {
        let (role, count) = (self.role(root)?, self.partners().size);
        let len = self.own_len(role, recv.as_deref().map(<[u8]>::len), send.len(), call)?;
        let (Role::Within(top), true) = (role, count > FEW) else {
            let blocks = if self.is_root(role) { inputs(send, count) } else { Vec::new() };
            return self.scatterv(&blocks, recv.map(Output::from), root, call);
        };
        let (mut run, tree, mut scratch) =
            (self.run(Kind::Scatter, call), self.seat().tree(top), Scratch::new());
        let blocks = scratch.bytes(tree.span * len)?;
        if tree.node == 0 {
            let (below, rest) = send.split_at(top * len);
            blocks[..rest.len()].copy_from_slice(rest);
            blocks[rest.len()..].copy_from_slice(below);
        }
        let offset = |node| (node - tree.node) * len;
        tree.descend(|nodes| offset(nodes.start)..offset(nodes.end), &mut run.moving(blocks))?;
        run.deliver(blocks[..len].into(), recv.map(Output::from));
        run.finish()
    }

    /// Gives each rank its block of the root's.
    pub fn scatterv(
        &self,
        blocks: &[Input<'_>],
        recv: Option<Output<'_>>,
        root: i32,
        call: &Call,
    ) -> Result<(), Error> {
        let mut run = self.run(Kind::Scatter, call);
        match self.role(root)? {
            role if self.is_root(role) => {
                require_blocks(call.name, blocks.len(), self.partners())?;
                run.transfer(self.others(blocks.iter().cloned()), Vec::new())?;
                if let Role::Within(own) = role {
                    run.deliver(blocks[own].clone(), recv);
                }
            }
            Role::Within(root) | Role::Across(root) => {
                run.receive(root, recv.ok_or_else(|| not_in_place(call.name))?)?;
            }
            Role::Root(_) | Role::Idle => {}
        }
        run.finish()
    }

    fn is_root(&self, role: Role) -> bool {
        matches!(role, Role::Root(_)) || matches!(role, Role::Within(root) if root == self.rank() as usize)
    }

    /// The length of one block: by `all` of them at the root, and elsewhere by our `own`.
    fn own_len(&self, role: Role, own: Option<usize>, all: usize, call: &Call) -> Result<usize, Error> {
        match role {
            _ if self.is_root(role) => block_len(call.name, all, self.partners().size),
            Role::Idle => Ok(0),
            _ => own.ok_or_else(|| not_in_place(call.name)),
        }
    }

    /// Each partner's place with its block, but for our own. The list starts after our rank, so
    /// that not all ranks turn to the same one first.
    pub(crate) fn others<T>(&self, blocks: impl Iterator<Item = T>) -> Vec<(usize, T)> {
        let me = self.channel.rank() as usize;
        let mut others: Vec<_> =
            self.partners().places().zip(blocks).filter(|(place, _)| *place != me).collect();
        let start = (self.rank() as usize).checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(start);
        others
    }
}

impl Run<'_> {
    /// Copies our block to `recv`, unless we work in place or it is spoilt.
    fn deliver(&mut self, block: Input<'_>, recv: Option<Output<'_>>) {
        if let Some(recv) = recv.filter(|_| !self.fault.is_set()) {
            self.copy(&block, recv);
        }
    }
}
