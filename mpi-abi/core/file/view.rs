//! Views, data representations and file pointers.

use rankwire_io::{View, Whence};

use crate::abi::*;
use crate::lock;
use crate::object::datatype::committed;
use crate::object::file::{GivenView, get, hints, together, unsigned};
use crate::object::representation::{Convert, Custom, Representation, register};

pub unsafe fn file_set_view(
    file: MPI_File,
    disp: i64,
    etype: MPI_Datatype,
    filetype: MPI_Datatype,
    datarep: Pointer<c_char>,
    info: MPI_Info,
) -> Result {
    let (open, call) = (get(file)?, call!("MPI_File_set_view"));
    let current =
        (open.amode & MPI_MODE_SEQUENTIAL != 0).then(|| open.file.shared_offset(call)).transpose()?;
    let arguments = || {
        let displacement = match (current, disp == MPI_DISPLACEMENT_CURRENT) {
            (Some(current), true) => current,
            (None, false) => unsigned(disp, "disp")?,
            _ => bail!(
                MPI_ERR_ARG,
                "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, the file is sequential"
            ),
        };
        let representation = Representation::named(datarep.text()?)?;
        let layout = |handle, name| {
            committed(handle).and_then(|_| representation.layout(handle)).map_err(|error| error.about(name))
        };
        let view = View::new(displacement, &*layout(etype, "etype")?, layout(filetype, "filetype")?)?;
        Ok((view, GivenView::new(etype, filetype, representation)?, hints(info)?))
    };
    together(arguments(), |arguments| {
        let borrowed = arguments
            .as_ref()
            .map(|(view, given, hints)| (view.clone(), &*given.representation.name, &hints[..]));
        open.file.set_view(borrowed.map_err(Clone::clone), call)?;
        *lock(&open.view) = arguments?.1;
        Ok(())
    })
}

pub unsafe fn file_get_view(
    file: MPI_File,
    disp: Pointer<i64>,
    etype: Pointer<MPI_Datatype>,
    filetype: Pointer<MPI_Datatype>,
    datarep: Pointer<c_char>,
) -> Result {
    let (open, types) = (get(file)?, [etype.check()?, filetype.check()?]);
    let given = lock(&open.view);
    disp.set_exactly(open.file.view().displacement())?;
    datarep.set_text(&given.representation.name, MPI_MAX_DATAREP_STRING)?;
    types
        .iter()
        .zip(&given.types.ingredients)
        .try_for_each(|(new, old)| new.set(given.types.handle_of(*old)?))
}

pub unsafe fn file_get_type_extent(
    file: MPI_File,
    datatype: MPI_Datatype,
    extent: Pointer<impl Integer>,
) -> Result {
    let representation = lock(&get(file)?.view).representation.clone();
    extent.set_exactly(representation.layout(datatype)?.bounds().extent)
}

pub unsafe fn file_get_byte_offset(file: MPI_File, offset: i64, disp: Pointer<i64>) -> Result {
    disp.set_exactly(get(file)?.file.view().byte_offset(unsigned(offset, "offset")?)?)
}

pub unsafe fn file_get_position(file: MPI_File, offset: Pointer<i64>) -> Result {
    offset.set_exactly(get(file)?.file.position()?)
}

pub unsafe fn file_get_position_shared(file: MPI_File, offset: Pointer<i64>) -> Result {
    offset.set_exactly(get(file)?.file.shared_position(call!("MPI_File_get_position_shared"))?)
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => bail!(MPI_ERR_ARG, "whence is {whence}, which is no MPI_SEEK constant"),
    }
}

pub unsafe fn file_seek(file: MPI_File, offset: i64, whence: c_int) -> Result {
    Ok(get(file)?.file.seek(offset, origin(whence)?)?)
}

pub unsafe fn file_seek_shared(file: MPI_File, offset: i64, whence: c_int) -> Result {
    let (open, arguments) = (get(file)?, origin(whence).map(|whence| (offset, whence)));
    together(arguments, |arguments| open.file.seek_shared(arguments, call!("MPI_File_seek_shared")))
}

/// A conversion function argument, which may be null. `N` is the type of its count.
pub struct Converter<N>(
    Option<unsafe extern "C-unwind" fn(*mut u8, MPI_Datatype, N, *mut u8, i64, *mut u8) -> c_int>,
);

impl<N: Integer + 'static> Converter<N> {
    pub unsafe fn new(function: *const ()) -> Self {
        Self(std::mem::transmute_copy(&function))
    }

    fn with(self, state: usize) -> Option<Convert> {
        let function = self.0?;
        Some(Box::new(move |buf, datatype, count, file, position| {
            let Ok(count) = N::try_from(count as i64) else { return MPI_ERR_VALUE_TOO_LARGE };
            // SAFETY: the program has registered the function for such arguments.
            unsafe { function(buf, datatype, count, file, position, state as *mut u8) }
        }))
    }
}

pub unsafe fn register_datarep<N: Integer + 'static>(
    datarep: Pointer<c_char>,
    read: Converter<N>,
    write: Converter<N>,
    extent: *const (),
    state: *mut u8,
) -> Result {
    type Extent = unsafe extern "C-unwind" fn(MPI_Datatype, *mut isize, *mut u8) -> c_int;
    let Some(function) = std::mem::transmute::<*const (), Option<Extent>>(extent) else {
        bail!(MPI_ERR_ARG, "the extent function is a null pointer");
    };
    let state = state as usize;
    let extent = Box::new(move |datatype, extent: &mut isize| function(datatype, extent, state as *mut u8));
    register(datarep.text()?, Custom { read: read.with(state), write: write.with(state), extent })
}
