//! Memory that peers can map, and our mappings of theirs.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{SysconfVar, sysconf};

use crate::area::{self, Area};

/// The most blocks of peers that stay mapped between transfers.
const MAX_MAPPINGS: usize = 64;

/// One allocation, as a peer finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// The heap's descriptor in its owner's process.
    fd: u64,
    inode: u64,
    offset: u64,
    len: u64,
    /// Its start in its owner's process.
    address: u64,
}

/// Memory in one process, described for another.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub address: u64,
    pub block: Option<Block>,
}

impl Place {
    /// Where `len` bytes from here lie in the block, if they do.
    pub fn offset_in_block(&self, len: usize) -> Option<usize> {
        self.block?.find(self.address, len)
    }

    /// Writes up to six words. Without a block it touches only the first two.
    pub fn store(&self, area: &Area, at: usize) {
        area.word(at).store(self.address, Relaxed);
        area.word(at + 8).store(self.block.map_or(0, |block| block.len), Relaxed);
        if let Some(block) = self.block {
            for (index, value) in [block.fd, block.inode, block.offset, block.address].into_iter().enumerate()
            {
                area.word(at + 16 + 8 * index).store(value, Relaxed);
            }
        }
    }

    pub fn load(area: &Area, at: usize) -> Self {
        let word = |index: usize| area.word(at + 8 * index).load(Relaxed);
        let len = word(1);
        let block =
            (len != 0).then(|| Block { len, fd: word(2), inode: word(3), offset: word(4), address: word(5) });
        Self { address: word(0), block }
    }
}

/// Blocks in one sparse file. No offset is used twice, so a peer's mapping never shows another block.
#[derive(Default)]
pub struct Heap {
    file: Option<(File, u64)>,
    end: u64,
    blocks: BTreeMap<u64, (Block, Area)>,
}

impl Heap {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn allocate(&mut self, len: usize) -> Option<NonNull<u8>> {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok()?? as usize;
        let len = len.max(1).checked_next_multiple_of(page)?;
        // The file takes memory only when touched, so it would not refuse what can never be had.
        if len / page > sysconf(SysconfVar::_PHYS_PAGES).ok()?? as usize {
            return None;
        }
        if self.file.is_none() {
            let file = area::create(0).ok()?;
            let inode = file.metadata().ok()?.ino();
            self.file = Some((file, inode));
        }
        let (file, inode) = self.file.as_ref()?;
        let offset = self.end;
        let end = offset.checked_add(len as u64)?;
        area::grow(file, end).ok()?;
        self.end = end;
        let area = Area::map(file, offset, len, false).ok()?;
        let start = area.at(0, len);
        let address = start.as_ptr() as u64;
        let block = Block { fd: file.as_raw_fd() as u64, inode: *inode, offset, len: len as u64, address };
        self.blocks.insert(address, (block, area));
        Some(start)
    }

    pub fn free(&mut self, start: NonNull<u8>) -> bool {
        let (Some((block, _)), Some((file, _))) = (self.blocks.remove(&(start.as_ptr() as u64)), &self.file)
        else {
            return false;
        };
        // This frees the pages even where a peer still maps them.
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let _ = fallocate(file, punch, block.offset as libc::off_t, block.len as libc::off_t);
        true
    }

    /// Describes any memory of ours.
    pub fn place(&self, start: *const u8, len: usize) -> Place {
        let address = start as u64;
        let before = self.blocks.range(..=address).next_back().map(|(_, (block, _))| *block);
        Place { address, block: before.filter(|block| block.find(address, len).is_some()) }
    }
}

impl Drop for Heap {
    /// The program may still be using what it has not freed.
    fn drop(&mut self) {
        std::mem::take(&mut self.blocks).into_values().for_each(std::mem::forget);
    }
}

impl Block {
    /// The offset of a range that lies wholly in the block.
    fn find(&self, address: u64, len: usize) -> Option<usize> {
        let offset = address.checked_sub(self.address)?;
        (offset.checked_add(len as u64)? <= self.len).then_some(offset as usize)
    }

    fn map(&self, pid: libc::pid_t) -> Option<Area> {
        // `/proc` may belong to another pid namespace, so nothing but the heap itself is opened.
        let path = format!("/proc/{pid}/fd/{}", self.fd);
        let is_heap =
            |found: fs::Metadata| found.is_file() && found.nlink() == 0 && found.ino() == self.inode;
        fs::metadata(&path).is_ok_and(is_heap).then_some(())?;
        let file = File::options().read(true).write(true).open(&path).ok()?;
        file.metadata().is_ok_and(is_heap).then_some(())?;
        Area::map(&file, self.offset, self.len.try_into().ok()?, false).ok()
    }
}

/// The peers' blocks that were used last, the latest first. A failure is remembered too.
#[derive(Default)]
pub struct Mappings(VecDeque<(libc::pid_t, Block, Option<Area>)>);

impl Mappings {
    /// The mapping that holds `len` bytes at `place` in a process, and their offset in it.
    pub fn find(&mut self, pid: libc::pid_t, place: &Place, len: usize) -> Option<(&Area, usize)> {
        let (block, offset) = (place.block?, place.offset_in_block(len)?);
        let known = self.0.iter().position(|(owner, known, _)| *owner == pid && *known == block);
        let entry =
            known.and_then(|index| self.0.remove(index)).unwrap_or_else(|| (pid, block, block.map(pid)));
        self.0.truncate(MAX_MAPPINGS - 1);
        self.0.push_front(entry);
        self.0[0].2.as_ref().map(|area| (area, offset))
    }

    pub fn forget(&mut self, pid: libc::pid_t) {
        self.0.retain(|(owner, ..)| *owner != pid);
    }

    pub fn len(&self) -> usize {
        self.0.iter().filter(|(.., area)| area.is_some()).count()
    }
}
