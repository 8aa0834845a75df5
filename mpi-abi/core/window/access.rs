//! Puts, gets and accumulates.
//!
//! Each first tries the quick path, for one predefined type on all sides and a target that is mapped here. What that
//! declines gets the full checks.

use rankwire_datatype::Element;
use rankwire_rma::{Access, Action, Operation, Spread, Update, Window};
use rankwire_runtime::{Buffer, Call, Request};

use crate::abi::*;
use crate::object::datatype::{self, DERIVED};
use crate::object::region::Region;
use crate::object::window::{WINDOWS, communicating};
use crate::object::{op, predefined, request};

/// A buffer, a count and a datatype.
type Items = (*mut u8, Number, MPI_Datatype);

/// The arguments that name the target's memory.
#[derive(Clone, Copy)]
struct Target {
    rank: c_int,
    displacement: isize,
    count: Number,
    datatype: MPI_Datatype,
    win: MPI_Win,
}

/// The buffers of a call, and its operation.
#[derive(Clone, Copy)]
enum Arguments {
    Put(Items),
    Get(Items),
    Accumulate(Items, Option<Items>, MPI_Op),
    CompareAndSwap([*mut u8; 3]),
}

#[inline(always)]
fn action(op: MPI_Op) -> Option<Action> {
    match op {
        MPI_REPLACE => Some(Action::Replace),
        MPI_NO_OP => Some(Action::Keep),
        _ => op::predefined(op).map(Action::Combine),
    }
}

impl Target {
    /// The bytes of a buffer that has the target's count of the target's predefined scalar type.
    #[inline(always)]
    fn plain(&self, (buf, count, datatype): Items) -> Option<usize> {
        let is_alike = count.value == self.count.value && datatype == self.datatype;
        Region::scalars(buf, count.value, datatype).filter(|_| is_alike).map(|region| region.len)
    }

    /// Does all of an access, or declines.
    #[inline(always)]
    unsafe fn try_quickly(&self, arguments: Arguments) -> Option<()> {
        let (window, rank, at) = (&WINDOWS.find(self.win)?.window, self.rank, self.displacement);
        let is_done = match arguments {
            Arguments::Put(origin) => window.try_put(rank, at, origin.0, self.plain(origin)?),
            Arguments::Get(origin) => window.try_get(rank, at, origin.0, self.plain(origin)?),
            Arguments::Accumulate(origin, result, op) => {
                let update = Update::new(action(op)?, Element::Scalar(predefined::scalar(self.datatype)?))?;
                let len = if op == MPI_NO_OP { self.plain(result?) } else { self.plain(origin) }?;
                let result =
                    result.map_or(Some(std::ptr::null_mut()), |it| self.plain(it).and(Some(it.0)))?;
                window.try_accumulate((rank, at), &update, (origin.0, result), len)
            }
            Arguments::CompareAndSwap([new, expected, result]) => {
                let plain = |buf| self.plain((buf, self.count, self.datatype));
                let len = plain(new).and(plain(expected)).and(plain(result))?;
                window.try_compare_and_swap((rank, at), (new, expected, result), len)
            }
        };
        is_done.then_some(())
    }

    /// Checks all arguments, and lets `start` have the access unless the target is the null rank.
    unsafe fn check(
        &self,
        arguments: Arguments,
        start: impl FnOnce(&Window, &Access<'_>) -> Result<Request>,
    ) -> Result<Request> {
        let _held = DERIVED.hold(self.datatype);
        let window = communicating(self.win)?;
        if self.rank == MPI_PROC_NULL {
            return Ok(Request::DONE);
        }
        let count = self.count.count()?;
        let layout = datatype::for_count(self.datatype, count)?;
        let Some(room) = count.checked_mul(layout.size()).filter(|&len| len <= isize::MAX as usize) else {
            bail!(MPI_ERR_COUNT, "target_count is {count}, more than memory can hold");
        };
        let buffer = |(buf, count, datatype): Items| Region::new(buf, count, datatype).map(Region::buffer);
        // As with a message, the side that is written may have room for more.
        let fitting = |from: usize, to: usize| {
            if from > to {
                bail!(
                    MPI_ERR_TRUNCATE,
                    "{from} bytes do not fit into the {to} that the other count and datatype describe"
                );
            }
            Ok(from)
        };
        let (len, operation) = match arguments {
            Arguments::Put(origin) => {
                let data = buffer(origin)?;
                (fitting(data.len, room)?, Operation::Put(data))
            }
            Arguments::Get(origin) => {
                let into = buffer(origin)?;
                (fitting(room, into.len)?, Operation::Get(into.part(0, room)))
            }
            Arguments::Accumulate(origin, result, op) => {
                let update = self.update(op, origin, result)?;
                let (operand, result) = (
                    if op == MPI_NO_OP { Buffer::EMPTY } else { buffer(origin)? },
                    result.map(buffer).transpose()?,
                );
                let len = if op == MPI_NO_OP { room } else { fitting(operand.len, room)? };
                let result =
                    result.map(|into| fitting(len, into.len).map(|len| into.part(0, len))).transpose()?;
                let Some(update) = update else { return Ok(Request::DONE) };
                (len, Operation::Accumulate { update, operand, result })
            }
            Arguments::CompareAndSwap(buffers) => {
                if predefined::scalar(self.datatype).is_none() {
                    bail!(MPI_ERR_TYPE, "datatype must be a predefined type of one value");
                }
                let [new, expected, result] = buffers.map(|buf| buffer((buf, self.count, self.datatype)));
                (room, Operation::CompareAndSwap { new: new?, expected: expected?, result: result? })
            }
        };
        let spread = layout.contiguous_at(count).map_or(Spread::Items(layout), Spread::Run);
        start(window, &Access { rank: self.rank, displacement: self.displacement, spread, len, operation })
    }

    /// Checks that all sides of an accumulate have one kind of element, on which `op` is defined. It is `None` if the
    /// target has no bytes.
    unsafe fn update(&self, op: MPI_Op, origin: Items, result: Option<Items>) -> Result<Option<Update>> {
        let Some(action) = action(op) else { bail!(MPI_ERR_OP, "op must be a predefined operation") };
        let layout = datatype::for_count(self.datatype, self.count.count()?)?;
        if self.count.value == 0 || layout.size() == 0 {
            return Ok(None);
        }
        let Some(element) = layout.element() else {
            bail!(MPI_ERR_TYPE, "target_datatype must be made of one predefined type");
        };
        for (_, count, datatype) in Some(origin).filter(|_| op != MPI_NO_OP).into_iter().chain(result) {
            let other = datatype::for_count(datatype, count.count()?)?;
            if count.value != 0 && other.size() != 0 && !other.element().is_some_and(|it| it.is_like(element))
            {
                bail!(
                    MPI_ERR_TYPE,
                    "the datatypes of an accumulate must be made of the same predefined type"
                );
            }
        }
        let undefined = || Error::new(MPI_ERR_OP, format_args!("op is not defined on this datatype"));
        Update::new(action, element).map(Some).ok_or_else(undefined)
    }

    #[inline(never)]
    unsafe fn access(&self, arguments: Arguments, call: &Call) -> Result {
        self.check(arguments, |window, access| Ok(window.access(access, call).map(|()| Request::DONE)?))
            .map(drop)
    }

    #[inline(always)]
    unsafe fn request(self, arguments: Arguments, handle: Pointer<MPI_Request>, call: &Call) -> Result {
        let handle = handle.check()?;
        let started = match self.try_quickly(arguments) {
            Some(()) => Request::DONE,
            None => self.check(arguments, |window, access| Ok(window.request(access, call)?))?,
        };
        handle.set(request::plain(started, self.win))
    }
}

/// Does an access. The full path builds its own arguments, so that the quick one stores none of them.
macro_rules! access {
    ($target:expr, $arguments:expr, $text:literal) => {
        match $target.try_quickly($arguments) {
            Some(()) => Ok(()),
            None => $target.access($arguments, call!($text)),
        }
    };
}

/// Defines a call and its form with a request. The parameters are those before and after the target's.
macro_rules! accesses {
    ($($name:ident $text:literal $twin:ident $twin_text:literal
        ($($before:ident: $Before:ty),*) ($($after:ident: $After:ty)?) => $arguments:expr;)*) => {$(
        #[inline(always)]
        pub unsafe fn $name(
            $($before: $Before,)* rank: c_int, displacement: isize, count: Number, datatype: MPI_Datatype,
            $($after: $After,)? win: MPI_Win,
        ) -> Result {
            access!(Target { rank, displacement, count, datatype, win }, $arguments, $text)
        }

        pub unsafe fn $twin(
            $($before: $Before,)* rank: c_int, displacement: isize, count: Number, datatype: MPI_Datatype,
            $($after: $After,)? win: MPI_Win, request: Pointer<MPI_Request>,
        ) -> Result {
            Target { rank, displacement, count, datatype, win }.request($arguments, request, call!($twin_text))
        }
    )*};
}
accesses! {
    put "MPI_Put" rput "MPI_Rput" (buf: *mut u8, items: Number, kind: MPI_Datatype) ()
        => Arguments::Put((buf, items, kind));
    get "MPI_Get" rget "MPI_Rget" (buf: *mut u8, items: Number, kind: MPI_Datatype) ()
        => Arguments::Get((buf, items, kind));
    accumulate "MPI_Accumulate" raccumulate "MPI_Raccumulate"
        (buf: *mut u8, items: Number, kind: MPI_Datatype) (op: MPI_Op)
        => Arguments::Accumulate((buf, items, kind), None, op);
    get_accumulate "MPI_Get_accumulate" rget_accumulate "MPI_Rget_accumulate"
        (buf: *mut u8, items: Number, kind: MPI_Datatype, old: *mut u8, old_items: Number, old_kind: MPI_Datatype)
        (op: MPI_Op) => Arguments::Accumulate((buf, items, kind), Some((old, old_items, old_kind)), op);
}

const ONE: Number = Number { value: 1, large: false, name: "the count" };

#[inline(always)]
pub unsafe fn fetch_and_op(
    buf: *mut u8,
    old: *mut u8,
    datatype: MPI_Datatype,
    rank: c_int,
    displacement: isize,
    op: MPI_Op,
    win: MPI_Win,
) -> Result {
    access!(
        Target { rank, displacement, count: ONE, datatype, win },
        Arguments::Accumulate((buf, ONE, datatype), Some((old, ONE, datatype)), op),
        "MPI_Fetch_and_op"
    )
}

#[inline(always)]
pub unsafe fn compare_and_swap(
    new: *mut u8,
    expected: *mut u8,
    old: *mut u8,
    datatype: MPI_Datatype,
    rank: c_int,
    displacement: isize,
    win: MPI_Win,
) -> Result {
    access!(
        Target { rank, displacement, count: ONE, datatype, win },
        Arguments::CompareAndSwap([new, expected, old]),
        "MPI_Compare_and_swap"
    )
}
