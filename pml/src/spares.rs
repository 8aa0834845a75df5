//! Byte buffers kept for reuse, so that a warm path does not allocate.

const SMALLEST: usize = 64;
const LARGEST: usize = 1 << 20;
/// The most bytes that are kept.
const LIMIT: usize = 4 << 20;
/// Each doubling of size has this many classes, which wastes at most a quarter.
const STEPS: usize = 4;

#[derive(Default)]
pub(crate) struct Spares {
    classes: Vec<Vec<Vec<u8>>>,
    bytes: usize,
}

/// The class that holds `len` bytes, and its capacity.
fn class(len: usize) -> (usize, usize) {
    let len = len.max(SMALLEST);
    let step = len.next_power_of_two() / (2 * STEPS);
    let capacity = len.next_multiple_of(step);
    (step.ilog2() as usize * STEPS + capacity / step, capacity)
}

impl Spares {
    /// An empty buffer with room for `len` bytes.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        if len > LARGEST {
            return Vec::with_capacity(len);
        }
        let (class, capacity) = class(len);
        let spare = self.classes.get_mut(class).and_then(Vec::pop);
        spare.inspect(|_| self.bytes -= capacity).unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    pub fn copy_of(&mut self, bytes: &[u8]) -> Vec<u8> {
        if bytes.is_empty() {
            return Vec::new();
        }
        let mut copy = self.take(bytes.len());
        copy.extend_from_slice(bytes);
        copy
    }

    pub fn give(&mut self, mut buffer: Vec<u8>) {
        let (class, capacity) = class(buffer.capacity().min(LARGEST));
        if capacity == buffer.capacity() && self.bytes + capacity <= LIMIT {
            buffer.clear();
            self.bytes += capacity;
            crate::list::slot_in(&mut self.classes, class as u32).push(buffer);
        }
    }
}
