//! Files whose data has another representation than it has in memory.

use std::sync::Arc;

use rankwire_datatype::Datatype;
use rankwire_runtime::Buffer;

use crate::error::Result;

/// The least amount of data that can be converted, by its packed size on each side. Neither is zero.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    /// The bytes in memory.
    pub memory: usize,
    /// The bytes in the file.
    pub file: usize,
}

/// Converts the data of one access, a few units at a time.
pub trait Conversion: Send + Sync {
    /// The access is a whole number of these.
    fn unit(&self) -> Unit;

    /// Whether it runs the program's code, which only the calling thread may.
    fn calls_program(&self) -> bool;

    /// Fills `file` with the units of `memory` from the index `first` on.
    ///
    /// # Safety
    /// `memory` is the buffer that this conversion was made for. It is readable, and has those units.
    unsafe fn encode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> Result;

    /// Stores the units in `file` as those of `memory` from the index `first` on.
    ///
    /// # Safety
    /// As for [`Conversion::encode`], and `memory` is writable.
    unsafe fn decode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> Result;
}

/// MPI's portable representation, for items of a type that is not empty.
pub struct External32 {
    datatype: Arc<Datatype>,
    unit: Unit,
}

impl External32 {
    /// For a buffer of this type.
    pub fn new(datatype: Arc<Datatype>) -> Self {
        let (memory, file) = datatype.external_period();
        Self { datatype, unit: Unit { memory, file } }
    }

    fn room_for(&self, file: &[u8]) -> Vec<u8> {
        vec![0; file.len() / self.unit.file * self.unit.memory]
    }
}

impl Conversion for External32 {
    fn unit(&self) -> Unit {
        self.unit
    }

    fn calls_program(&self) -> bool {
        false
    }

    unsafe fn encode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> Result {
        let mut packed = self.room_for(file);
        // SAFETY: the caller's promise.
        unsafe { memory.read(first * self.unit.memory, &mut packed) };
        self.datatype.to_external(&packed, file);
        Ok(())
    }

    unsafe fn decode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> Result {
        let mut packed = self.room_for(file);
        self.datatype.from_external(file, &mut packed);
        // SAFETY: the caller's promise.
        unsafe { memory.write(first * self.unit.memory, &packed) };
        Ok(())
    }
}
