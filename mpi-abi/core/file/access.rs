//! Reads and writes. Each function is a direction, a position and a manner.

use std::sync::{Arc, OnceLock};

use rankwire_io::Direction::{self, Read, Write};
use rankwire_io::{Access, Pending, Position};
use rankwire_runtime::{Call, Completion};

use crate::abi::*;
use crate::lock;
use crate::object::file::{OpenFile, get, together, unsigned};
use crate::object::region::Region;
use crate::object::request::{Operation, started};

/// The arguments of a read or a write.
struct Arguments {
    file: MPI_File,
    direction: Direction,
    position: Position,
    /// As the program gave it, if the position is an explicit one.
    offset: i64,
    data: (*mut u8, Number, MPI_Datatype),
    call: &'static Call,
}

unsafe fn report(len: usize, status: *mut Status) -> Result {
    Status::report(Completion { len, ..Completion::NULL }, status);
    Ok(())
}

/// A non-blocking access, from the moment that it has started.
#[derive(Default)]
struct Background(OnceLock<Pending>);

impl Operation for Background {
    unsafe fn conclude(&self, status: *mut Status) -> Result {
        report(self.0.get().and_then(Pending::outcome).transpose()?.unwrap_or(0), status)
    }
}

impl Arguments {
    unsafe fn access(&self, open: &OpenFile) -> Result<Access> {
        unsigned(self.offset, "offset")?;
        let (buf, count, datatype) = self.data;
        let (region, representation) =
            (Region::new(buf, count, datatype)?, lock(&open.view).representation.clone());
        let conversion = if region.len == 0 { None } else { representation.conversion(buf, datatype)? };
        Ok(Access { buffer: region.buffer(), conversion })
    }

    unsafe fn alone(self, status: Pointer<Status>) -> Result {
        let open = get(self.file)?;
        report(open.file.access(self.direction, self.position, self.access(&open)?, self.call)?, status.raw)
    }

    unsafe fn move_all(&self, open: &OpenFile, access: Result<Access>) -> Result<usize> {
        together(access, |access| open.file.access_all(self.direction, self.position, access, self.call))
    }

    unsafe fn all(self, status: Pointer<Status>) -> Result {
        let open = get(self.file)?;
        report(self.move_all(&open, self.access(&open))?, status.raw)
    }

    /// It does all the work, and leaves the count for the call that `ends` it.
    unsafe fn begin(self, ends: &'static str) -> Result {
        let open = get(self.file)?;
        let unfinished = lock(&open.split).map(|(ends, _)| {
            Error::new(MPI_ERR_IO, format_args!("another split access has begun; call {ends} first"))
        });
        let len = self.move_all(&open, unfinished.map_or_else(|| self.access(&open), Err))?;
        *lock(&open.split) = Some((ends, len));
        Ok(())
    }

    unsafe fn start(self, request: Pointer<MPI_Request>) -> Result {
        let open = get(self.file)?;
        let access = request.check().and_then(|_| self.access(&open))?;
        self.give(request, || Ok(open.file.start(self.direction, self.position, access, self.call)?))
    }

    unsafe fn start_all(self, request: Pointer<MPI_Request>) -> Result {
        let open = get(self.file)?;
        let access = request.check().and_then(|_| self.access(&open));
        let start = |access| open.file.start_all(self.direction, self.position, access, self.call);
        self.give(request, || together(access, start))
    }

    fn give(&self, request: Pointer<MPI_Request>, start: impl FnOnce() -> Result<Pending>) -> Result {
        let background = Arc::new(Background::default());
        let start = || start().map(|pending| background.0.get_or_init(|| pending).request.into());
        request.set(started(Some(background.clone()), self.file, start)?)
    }
}

unsafe fn end(file: MPI_File, name: &str, status: Pointer<Status>) -> Result {
    let open = get(file)?;
    let mut split = lock(&open.split);
    match split.take_if(|(ends, _)| *ends == name) {
        Some((_, len)) => report(len, status.raw),
        None => match *split {
            Some((ends, _)) => bail!(MPI_ERR_IO, "the split access that has begun must be ended by {ends}"),
            None => bail!(MPI_ERR_IO, "no split access has begun"),
        },
    }
}

/// Each row is a function, its name, its direction and position, and the method that does it.
macro_rules! accesses {
    ($($function:ident $name:literal $direction:ident $position:ident$(($offset:ident))?
        $method:ident($($last:ident: $Last:ty)? $(=> $end:ident $ends:literal)?),)*) => {$(
        pub unsafe fn $function(
            file: MPI_File,
            $($offset: i64,)?
            buf: *mut u8,
            count: Number,
            datatype: MPI_Datatype,
            $($last: Pointer<$Last>,)?
        ) -> Result {
            let (position, offset) = (Position::$position$(($offset as u64))?, 0 $(+ $offset)?);
            let (direction, data, call) = ($direction, (buf, count, datatype), call!($name));
            Arguments { file, direction, position, offset, data, call }.$method($($last)? $($ends)?)
        }

        $(pub unsafe fn $end(file: MPI_File, _buf: *mut u8, status: Pointer<Status>) -> Result {
            end(file, $ends, status)
        })?
    )*};
}
accesses! {
    file_read "MPI_File_read" Read Individual alone(status: Status),
    file_read_at "MPI_File_read_at" Read At(offset) alone(status: Status),
    file_read_shared "MPI_File_read_shared" Read Shared alone(status: Status),
    file_read_all "MPI_File_read_all" Read Individual all(status: Status),
    file_read_at_all "MPI_File_read_at_all" Read At(offset) all(status: Status),
    file_read_ordered "MPI_File_read_ordered" Read Shared all(status: Status),
    file_iread "MPI_File_iread" Read Individual start(request: MPI_Request),
    file_iread_at "MPI_File_iread_at" Read At(offset) start(request: MPI_Request),
    file_iread_shared "MPI_File_iread_shared" Read Shared start(request: MPI_Request),
    file_iread_all "MPI_File_iread_all" Read Individual start_all(request: MPI_Request),
    file_iread_at_all "MPI_File_iread_at_all" Read At(offset) start_all(request: MPI_Request),
    file_read_all_begin "MPI_File_read_all_begin" Read Individual
        begin(=> file_read_all_end "MPI_File_read_all_end"),
    file_read_at_all_begin "MPI_File_read_at_all_begin" Read At(offset)
        begin(=> file_read_at_all_end "MPI_File_read_at_all_end"),
    file_read_ordered_begin "MPI_File_read_ordered_begin" Read Shared
        begin(=> file_read_ordered_end "MPI_File_read_ordered_end"),
    file_write "MPI_File_write" Write Individual alone(status: Status),
    file_write_at "MPI_File_write_at" Write At(offset) alone(status: Status),
    file_write_shared "MPI_File_write_shared" Write Shared alone(status: Status),
    file_write_all "MPI_File_write_all" Write Individual all(status: Status),
    file_write_at_all "MPI_File_write_at_all" Write At(offset) all(status: Status),
    file_write_ordered "MPI_File_write_ordered" Write Shared all(status: Status),
    file_iwrite "MPI_File_iwrite" Write Individual start(request: MPI_Request),
    file_iwrite_at "MPI_File_iwrite_at" Write At(offset) start(request: MPI_Request),
    file_iwrite_shared "MPI_File_iwrite_shared" Write Shared start(request: MPI_Request),
    file_iwrite_all "MPI_File_iwrite_all" Write Individual start_all(request: MPI_Request),
    file_iwrite_at_all "MPI_File_iwrite_at_all" Write At(offset) start_all(request: MPI_Request),
    file_write_all_begin "MPI_File_write_all_begin" Write Individual
        begin(=> file_write_all_end "MPI_File_write_all_end"),
    file_write_at_all_begin "MPI_File_write_at_all_begin" Write At(offset)
        begin(=> file_write_at_all_end "MPI_File_write_at_all_end"),
    file_write_ordered_begin "MPI_File_write_ordered_begin" Write Shared
        begin(=> file_write_ordered_end "MPI_File_write_ordered_end"),
}
