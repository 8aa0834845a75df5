//! One copy of a read-only table for all ranks of a host.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;
use rankwire_runtime::{Call, Segment};

use crate::buffer::element_size;
use crate::{Communicator, Error, Result};

/// A slice that the ranks of a host share, and that none can change.
pub struct HostTable<T> {
    segment: Segment,
    len: usize,
    elements: PhantomData<T>,
}

impl Communicator {
    /// A table of `len` elements, of which each host keeps one copy. It is a collective.
    ///
    /// The first rank on each host runs `fill` on zeroed elements, and only its `len` counts. If that fails, the call
    /// fails on all ranks of the host.
    ///
    /// ```
    /// # rankwire::run_local(3, |world| {
    /// let squares = world.host_table(1000, |table: &mut [u64]| {
    ///     table.iter_mut().zip(0..).for_each(|(square, root)| *square = root * root);
    ///     Ok(())
    /// })?;
    /// assert_eq!(squares[12], 144);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn host_table<T: Pod>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<HostTable<T>> {
        const { assert!(align_of::<T>() <= 4096, "a table starts on a page") };
        self.raw.collectives().require_intra("a host's table")?;
        let (host, mut bytes) = (self.split_by_host()?, len.saturating_mul(element_size::<T>()));
        host.broadcast(0, &mut bytes)?;
        let segment = host.raw.collectives().share_memory(bytes.max(1), &Call::here("host_table"))?;
        let len = bytes / size_of::<T>();
        // SAFETY: the segment is aligned, and any bytes are elements. The others wait in the broadcast below, on a
        // communicator that nothing else has.
        let filled = (host.rank() == 0)
            .then(|| fill(unsafe { std::slice::from_raw_parts_mut(segment.as_ptr().cast(), len) }));
        let mut is_filled = u8::from(matches!(filled, Some(Ok(()))));
        host.broadcast(0, &mut is_filled)?;
        filled.unwrap_or(Ok(()))?;
        if is_filled == 0 {
            return Err(Error::other("the host's first rank could not fill the table"));
        }
        Ok(HostTable { segment, len, elements: PhantomData })
    }
}

impl<T: Pod> Deref for HostTable<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the segment holds so many elements, and no rank writes to it any more.
        unsafe { std::slice::from_raw_parts(self.segment.as_ptr().cast(), self.len) }
    }
}

impl<T> fmt::Debug for HostTable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostTable").field("len", &self.len).finish_non_exhaustive()
    }
}
