//! Functions and lines, from the files on the launcher's host.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use addr2line::Loader;
use elf::endian::AnyEndian;
use elf::segment::ProgramHeader;

use super::frame::Frame;

/// What is known of one function's part in a frame.
#[derive(Default)]
pub struct Symbol {
    pub function: Option<String>,
    /// `FILE:LINE`.
    pub location: Option<String>,
}

struct Object {
    loader: Loader,
    segments: Vec<ProgramHeader>,
}

/// The files that have been read, by path and length.
#[derive(Default)]
pub struct Symbols(HashMap<(Vec<u8>, u64), Option<Object>>);

impl Object {
    fn open(frame: &Frame) -> Option<Self> {
        let path = Path::new(OsStr::from_bytes(&frame.file));
        path.metadata().ok().filter(|file| file.is_file() && file.len() == frame.file_len)?;
        let segments =
            elf::ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?.segments().clone();
        Some(Self { loader: Loader::new(path).ok()?, segments })
    }

    fn address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.p_type == elf::abi::PT_LOAD).find_map(|segment| {
            offset
                .checked_sub(segment.p_offset)
                .filter(|&it| it < segment.p_filesz)?
                .checked_add(segment.p_vaddr)
        })
    }
}

impl Symbols {
    /// At least one symbol. Functions that were inlined come before those that hold them.
    pub fn of(&mut self, frame: &Frame) -> Vec<Symbol> {
        let object =
            self.0.entry((frame.file.clone(), frame.file_len)).or_insert_with(|| Object::open(frame));
        let found = object.as_ref().and_then(|object| Some((&object.loader, object.address(frame.offset)?)));
        let Some((loader, address)) = found else { return vec![Symbol::default()] };
        let mut symbols = Vec::new();
        if let Ok(mut frames) = loader.find_frames(address) {
            while let Ok(Some(addr2line::Frame { function, location, .. })) = frames.next() {
                symbols.push(Symbol {
                    function: function.and_then(|name| Some(name.demangle().ok()?.into_owned())),
                    location: location.and_then(|it| Some(format!("{}:{}", it.file?, it.line?))),
                });
            }
        }
        let mut outermost = symbols.pop().unwrap_or_default();
        let listed =
            || Some(addr2line::demangle_auto(loader.find_symbol(address)?.into(), None).into_owned());
        outermost.function = outermost.function.or_else(listed);
        symbols.push(outermost);
        symbols
    }
}
