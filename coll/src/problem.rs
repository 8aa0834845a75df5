//! Whether the arguments of a call fit together, and what they ask for.

use std::fmt::Arguments;

use rankwire_p2p::{Error, ErrorKind, NULL_RANK, counted};

use crate::collective::ROOT;
use crate::kind::Kind::{self, *};
use crate::schedule::{Area, Span};
use crate::shape::{Outline, Shape};
use crate::site::Site;

/// Our part in a collective. In one that has no root, rank 0 stands for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The root is in our group, and has this rank.
    Within(usize),
    /// We are the root, and serve the other group.
    Root,
    /// The root is in the other group, at this place.
    Across(usize),
    /// Another rank of our group serves the other group.
    Idle,
}

/// A call whose arguments fit, in the terms of the algorithms.
pub struct Problem<'a> {
    pub shape: &'a Shape,
    pub site: &'a Site,
    pub kind: Kind,
    pub role: Role,
    /// What we give: one span, or one for each block. In place, these are in the `recv` buffers.
    pub given: Blocks<'a>,
    /// What we get.
    pub wanted: Blocks<'a>,
    pub is_in_place: bool,
    /// In a reduce-scatter and an all-gather, where each rank's block begins among all, and where the last ends.
    pub offsets: Vec<usize>,
    /// See [`Terms::len`](crate::schedule::Terms::len).
    pub len: usize,
    /// See [`Schedule::misfit`](crate::schedule::Schedule::misfit).
    pub misfit: Option<(usize, usize)>,
}

/// One side of a call.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// The same bytes for everyone.
    One(Span),
    /// Blocks of this length, one after the other.
    Equal(Span, usize),
    /// A buffer each.
    Apart(fn(u32) -> Area, &'a [usize]),
}

impl Blocks<'_> {
    pub fn block(self, index: usize) -> Span {
        match self {
            Self::One(span) => span,
            Self::Equal(span, len) => span.blocks(index..index + 1, len),
            Self::Apart(area, lens) => Span { area: area(index as u32), start: 0, len: lens[index] },
        }
    }

    /// All of a side that is one buffer.
    pub fn whole(self) -> Span {
        match self {
            Self::One(span) | Self::Equal(span, _) => span,
            Self::Apart(..) => unreachable!("these blocks have no common buffer"),
        }
    }
}

#[cold]
pub fn invalid(name: &str, what: Arguments<'_>) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{name}: {what}"))
}

#[cold]
pub fn not_intra(name: &str) -> Error {
    let message = format!("{name} is not defined on an intercommunicator; merge its groups first");
    Error::new(ErrorKind::InvalidArgument, message)
}

fn role(shape: &Shape, site: &Site) -> Result<Role, Error> {
    let (Outline { kind, root, .. }, size) = (shape.outline, site.partners().size);
    match site.remote {
        _ if !kind.has_root() => Ok(Role::Within(0)),
        None if (root as usize) < size => Ok(Role::Within(root as usize)),
        Some(remote) if (root as usize) < size => Ok(Role::Across(remote.first + root as usize)),
        Some(_) if root == ROOT => Ok(Role::Root),
        Some(_) if root == NULL_RANK => Ok(Role::Idle),
        _ => Err(Error::new(
            ErrorKind::InvalidRank,
            format!("the root, rank {root}, is not in a communicator of size {size}"),
        )),
    }
}

/// Reads the two sides of a call.
struct Sides<'a> {
    shape: &'a Shape,
    name: &'a str,
}

impl Sides<'_> {
    fn one(&self, area: fn(u32) -> Area, lens: &[usize]) -> Result<Span, Error> {
        let &[len] = lens else {
            let what =
                format_args!("only a rank that both gives and gets data in its own group can work in place");
            return Err(invalid(self.name, what));
        };
        Ok(Span { area: area(0), start: 0, len })
    }

    fn many<'a>(&self, area: fn(u32) -> Area, lens: &'a [usize], count: usize) -> Result<Blocks<'a>, Error> {
        if self.shape.outline.kind.is_uneven() {
            return self.require_blocks(lens.len(), count).map(|()| Blocks::Apart(area, lens));
        }
        let span = self.one(area, lens)?;
        Ok(Blocks::Equal(span, self.block_len(span.len, count)?))
    }

    fn block_len(&self, len: usize, count: usize) -> Result<usize, Error> {
        if len.is_multiple_of(count) {
            return Ok(len / count.max(1));
        }
        let len = counted(len, "byte");
        Err(invalid(self.name, format_args!("a buffer of {len} does not divide evenly among {count} ranks")))
    }

    fn require_blocks(&self, given: usize, count: usize) -> Result<(), Error> {
        if given == count {
            return Ok(());
        }
        Err(invalid(self.name, format_args!("{count} ranks need a block each, and there are {given}")))
    }

    fn require_elements(&self, len: usize) -> Result<(), Error> {
        let element = self.shape.outline.element;
        if element != 0 && len.is_multiple_of(element) {
            return Ok(());
        }
        let len = counted(len, "byte");
        Err(invalid(
            self.name,
            format_args!("a buffer of {len} is not a whole number of elements of {element}"),
        ))
    }
}

fn offsets(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lens.scan(0, |end: &mut usize, len| {
        *end = end.saturating_add(len);
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

impl<'a> Problem<'a> {
    pub fn new(shape: &'a Shape, site: &'a Site, name: &'a str) -> Result<Self, Error> {
        let (kind, role, sides) = (shape.outline.kind, role(shape, site)?, Sides { shape, name });
        let (is_inter, count, rank) = (site.remote.is_some(), site.partners().size, site.rank);
        if is_inter && (matches!(kind, Scan | Exscan) || kind.is_among_neighbors()) {
            return Err(not_intra(name));
        }
        let is_root = role == Role::Root || role == Role::Within(rank);
        let left_out = if matches!(kind, Scatter | Scatterv) { &shape.recv } else { &shape.send };
        let is_in_place =
            left_out.is_empty() && (!is_inter || kind == Allreduce) && (is_root || !kind.has_root());
        let send = || sides.one(Area::Send, &shape.send).map(Blocks::One);
        let recv = || sides.one(Area::Recv, &shape.recv).map(Blocks::One);
        let sends = |count| sides.many(Area::Send, &shape.send, count);
        let recvs = |count| sides.many(Area::Recv, &shape.recv, count);
        let (nothing, own) = (Blocks::One(Span::EMPTY), |all: Blocks| Blocks::One(all.block(rank)));

        let (mut given, wanted) = match kind {
            _ if role == Role::Idle => (nothing, nothing),
            Barrier => (nothing, nothing),
            Broadcast => (recv()?, recv()?),
            Reduce if role == Role::Root => (recv()?, recv()?),
            Reduce | Gather | Gatherv if !is_root => (send()?, nothing),
            Scatter | Scatterv if !is_root => (nothing, recv()?),
            Exscan if rank == 0 => (if is_in_place { recv()? } else { send()? }, nothing),
            Reduce | Allreduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan => {
                (if is_in_place { recv()? } else { send()? }, recv()?)
            }
            Gather | Gatherv if role == Role::Root => (nothing, recvs(count)?),
            Gather | Gatherv | Allgather | Allgatherv => {
                (if is_in_place { own(recvs(count)?) } else { send()? }, recvs(count)?)
            }
            Scatter | Scatterv if role == Role::Root => (sends(count)?, nothing),
            Scatter | Scatterv => (sends(count)?, if is_in_place { own(sends(count)?) } else { recv()? }),
            Alltoall | Alltoallv => (if is_in_place { recvs(count)? } else { sends(count)? }, recvs(count)?),
            NeighborAllgather | NeighborAllgatherv => (send()?, recvs(shape.sources.len())?),
            NeighborAlltoall | NeighborAlltoallv => {
                (sends(shape.destinations.len())?, recvs(shape.sources.len())?)
            }
        };
        let is_outside = |&&rank: &&i32| rank != NULL_RANK && rank as usize >= count;
        if let Some(rank) = shape.sources.iter().chain(&shape.destinations).find(is_outside) {
            let message = format!("{name}: neighbour {rank} is not in a communicator of size {count}");
            return Err(Error::new(ErrorKind::InvalidRank, message));
        }

        let mut offsets = Vec::new();
        let mut misfit = None;
        let len = match kind {
            ReduceScatter | ReduceScatterBlock => {
                offsets = sides.shares(site, given.whole().len, wanted.whole().len)?;
                given.whole().len
            }
            _ if kind.is_among_neighbors() => 0,
            Gather | Gatherv | Scatter | Scatterv | Allgather | Allgatherv | Alltoall | Alltoallv
                if is_inter =>
            {
                0
            }
            _ if kind.has_root() && !is_root || kind == Exscan && rank == 0 => {
                given.block(0).len.max(wanted.block(0).len)
            }
            _ => {
                let (gives, expects) = (given.block(rank).len, wanted.block(rank).len);
                misfit = (gives != expects).then_some((gives, expects));
                if matches!(kind, Scatter | Scatterv) { gives } else { expects }
            }
        };
        // Spans of what is given are then never read, and only have to be as long as the others.
        if let (Some(_), Blocks::One(span)) = (misfit, given) {
            given = Blocks::One(Span { len, ..span });
        } else if misfit.is_some() && kind == Alltoall {
            given = wanted;
        }
        if matches!(kind, Allgather | Allgatherv) && !is_inter {
            offsets = self::offsets((0..count).map(|rank| wanted.block(rank).len));
        }
        sides.require_elements(len)?;
        let len = if kind.is_uneven() { offsets.last().copied().unwrap_or(0) } else { len };
        Ok(Self { shape, site, kind, role, given, wanted, is_in_place, offsets, len, misfit })
    }
}

impl Sides<'_> {
    /// The offsets of a reduce-scatter, for an operand of `given` bytes and a result of at most `room`.
    fn shares(&self, site: &Site, given: usize, room: usize) -> Result<Vec<usize>, Error> {
        let size = site.local.size;
        let lens = match self.shape.outline.kind {
            ReduceScatterBlock => &vec![self.block_len(given, size)?; size],
            _ => &self.shape.lens,
        };
        self.require_blocks(lens.len(), size)?;
        lens.iter().try_for_each(|&len| self.require_elements(len))?;
        let (offsets, own) = (offsets(lens.iter().copied()), lens[site.rank]);
        if given != offsets[size] || room < own {
            let total = counted(offsets[size], "byte");
            let what = format_args!("it needs {total} and room for {own}, and has {given} and {room}");
            return Err(invalid(self.name, what));
        }
        Ok(offsets)
    }
}

impl Problem<'_> {
    /// An uneven all-to-all leaves its empty blocks out, and so opens no link for them. `--strict` sends them, to
    /// see that both ends agree.
    pub fn unless_skipped(&self, block: Span) -> Option<Span> {
        (block.len != 0 || self.kind != Alltoallv || self.site.is_strict).then_some(block)
    }
}
