//! Reduction operations: the predefined ones and the program's own.

use std::mem::transmute;
use std::sync::{Arc, Mutex};

use rankwire_datatype::Datatype;
use rankwire_datatype::op::{Kernels, Op};
use rankwire_runtime::Combine;

use super::datatype;
use super::region::zeroed;
use crate::abi::*;
use crate::lock;

type Callback<N> = unsafe extern "C" fn(*mut u8, *mut u8, *mut N, *mut MPI_Datatype);

/// An `MPI_User_function` or an `MPI_User_function_c`.
#[derive(Clone, Copy)]
pub enum UserFunction {
    Plain(Callback<c_int>),
    Large(Callback<i64>),
}

impl UserFunction {
    pub unsafe fn plain(pointer: *const ()) -> Option<Self> {
        transmute::<*const (), Option<Callback<c_int>>>(pointer).map(Self::Plain)
    }

    pub unsafe fn large(pointer: *const ()) -> Option<Self> {
        transmute::<*const (), Option<Callback<i64>>>(pointer).map(Self::Large)
    }

    unsafe fn call(self, input: *mut u8, inout: *mut u8, count: c_int, mut datatype: MPI_Datatype) {
        match self {
            Self::Plain(callback) => callback(input, inout, &mut { count }, &mut datatype),
            Self::Large(callback) => callback(input, inout, &mut count.into(), &mut datatype),
        }
    }
}

pub struct Custom {
    pub function: UserFunction,
    pub commutative: bool,
}

pub static OPS: Table<Custom, MPI_Op> = Table::new();

#[inline(always)]
pub fn predefined(handle: MPI_Op) -> Option<Op> {
    Some(match handle {
        MPI_SUM => Op::Sum,
        MPI_PROD => Op::Product,
        MPI_MIN => Op::Min,
        MPI_MAX => Op::Max,
        MPI_BAND => Op::BitAnd,
        MPI_BOR => Op::BitOr,
        MPI_BXOR => Op::BitXor,
        MPI_LAND => Op::LogicalAnd,
        MPI_LOR => Op::LogicalOr,
        MPI_LXOR => Op::LogicalXor,
        MPI_MINLOC => Op::MinLoc,
        MPI_MAXLOC => Op::MaxLoc,
        _ => return None,
    })
}

pub fn is_predefined(handle: MPI_Op) -> bool {
    predefined(handle).is_some()
}

pub fn is_one_sided(handle: MPI_Op) -> bool {
    matches!(handle, MPI_REPLACE | MPI_NO_OP)
}

/// An operation bound to a datatype. It combines packed items.
pub struct Reducer {
    /// The packed size of an item, at least 1.
    pub unit: usize,
    pub commutative: bool,
    method: Method,
}

enum Method {
    Predefined(Op, Kernels),
    /// The program's function, on items whose packed form is their form in memory.
    Direct(UserFunction, MPI_Datatype),
    Staged(Box<Stage>),
}

/// Memory in which the program's function sees packed items laid out as their datatype says.
struct Stage {
    function: UserFunction,
    handle: MPI_Datatype,
    layout: Arc<Datatype>,
    /// How many items fit, and where the first one's origin is.
    items: usize,
    origin: isize,
    areas: Mutex<[Vec<u128>; 2]>,
}

impl Stage {
    const BYTES: usize = 64 << 10;

    fn new(
        function: UserFunction,
        handle: MPI_Datatype,
        layout: &Arc<Datatype>,
        count: usize,
    ) -> Result<Self> {
        let (bounds, data) = (layout.bounds(), layout.true_bounds());
        let items =
            if bounds.extent > 0 { (Self::BYTES / bounds.extent as usize).clamp(1, count.max(1)) } else { 1 };
        // A function may assign whole structs, padding included. With absolute addresses and a resize the
        // two ranges are far apart, and only the data can be meant.
        let (mut low, mut high) = (data.lower, data.lower + data.extent);
        if bounds.lower <= high && low <= bounds.lower + bounds.extent {
            (low, high) = (low.min(bounds.lower), high.max(bounds.lower + bounds.extent));
        }
        let low = low & !(size_of::<u128>() as isize - 1);
        let words =
            (high.abs_diff(low) + (items - 1) * bounds.extent.unsigned_abs()).div_ceil(size_of::<u128>());
        let areas = Mutex::new([zeroed(words)?, zeroed(words)?]);
        Ok(Self { function, handle, layout: layout.clone(), items, origin: low.wrapping_neg(), areas })
    }

    unsafe fn apply(&self, input: &[u8], inout: &mut [u8], unit: usize) {
        let mut areas = lock(&self.areas);
        let [a, b] = areas.each_mut().map(|area| area.as_mut_ptr().cast::<u8>().wrapping_offset(self.origin));
        for (input, inout) in input.chunks(self.items * unit).zip(inout.chunks_mut(self.items * unit)) {
            self.layout.unpack(a, 0, input);
            self.layout.unpack(b, 0, inout);
            self.function.call(a, b, (input.len() / unit) as c_int, self.handle);
            self.layout.pack(b, 0, inout);
        }
    }
}

impl Reducer {
    /// Binds `op` to `datatype`, for a reduction of `count` items.
    pub unsafe fn new(op: MPI_Op, datatype: MPI_Datatype, count: usize) -> Result<Self> {
        let layout = datatype::for_count(datatype, count)?;
        let unit = layout.size().max(1);
        if let Some(op) = predefined(op) {
            // No items of the null type suit every operation.
            let op = if datatype == MPI_DATATYPE_NULL { Op::BitOr } else { op };
            let Some(kernels) = layout.element().and_then(|element| op.kernels(element)) else {
                bail!(MPI_ERR_OP, "op is not defined on this datatype; MPI_Op_create makes one that is");
            };
            return Ok(Self { unit, commutative: true, method: Method::Predefined(op, kernels) });
        }
        if is_one_sided(op) {
            bail!(MPI_ERR_OP, "MPI_REPLACE and MPI_NO_OP are only for one-sided communication");
        }
        let &Custom { function, commutative } = OPS.get(op)?;
        let method = match layout.contiguous_at(2) {
            Some(0) => Method::Direct(function, datatype),
            _ => Method::Staged(Box::new(Stage::new(function, datatype, layout, count)?)),
        };
        Ok(Self { unit, commutative, method })
    }

    /// For a rank that only gets a result, and so needs to know no more than the size of an item.
    pub unsafe fn idle(datatype: MPI_Datatype, count: usize) -> Result<Self> {
        Ok(Self {
            unit: datatype::for_count(datatype, count)?.size().max(1),
            ..Self::new(MPI_BOR, MPI_BYTE, 0)?
        })
    }

    /// Whether it calls a function of the program's.
    pub fn is_programs(&self) -> bool {
        !matches!(self.method, Method::Predefined(..))
    }
}

impl Combine for Reducer {
    fn combine_into(&self, left: &[u8], right: &[u8], result: &mut [u8]) {
        if let Method::Predefined(_, kernels) = &self.method {
            return (kernels.apart)(left, right, result);
        }
        result.copy_from_slice(right);
        self.combine(left, result);
    }

    fn name(&self) -> &'static str {
        let Method::Predefined(op, _) = self.method else { return "a user operation" };
        match op {
            Op::Sum => "MPI_SUM",
            Op::Product => "MPI_PROD",
            Op::Min => "MPI_MIN",
            Op::Max => "MPI_MAX",
            Op::BitAnd => "MPI_BAND",
            Op::BitOr => "MPI_BOR",
            Op::BitXor => "MPI_BXOR",
            Op::LogicalAnd => "MPI_LAND",
            Op::LogicalOr => "MPI_LOR",
            Op::LogicalXor => "MPI_LXOR",
            Op::MinLoc => "MPI_MINLOC",
            Op::MaxLoc => "MPI_MAXLOC",
        }
    }

    fn combine(&self, input: &[u8], inout: &mut [u8]) {
        match &self.method {
            Method::Predefined(_, kernels) => (kernels.in_place)(input, inout),
            Method::Direct(function, datatype) => {
                let most = self.unit.saturating_mul(c_int::MAX as usize);
                for (input, inout) in input.chunks(most).zip(inout.chunks_mut(most)) {
                    let count = (input.len() / self.unit) as c_int;
                    // SAFETY: the program vouched for its function, and both slices hold `count` items.
                    unsafe { function.call(input.as_ptr().cast_mut(), inout.as_mut_ptr(), count, *datatype) };
                }
            }
            // SAFETY: the program vouched for its function, and the stage was sized for this datatype.
            Method::Staged(stage) => unsafe { stage.apply(input, inout, self.unit) },
        }
    }
}
