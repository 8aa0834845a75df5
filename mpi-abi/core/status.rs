//! The accessors of `MPI_Status`.

use crate::abi::*;
use crate::object::datatype;

pub unsafe fn get_count(
    status: Pointer<Status>,
    datatype: MPI_Datatype,
    count: Pointer<impl Integer>,
) -> Result {
    let (len, size) = (status.get()?.len(), datatype::get(datatype)?.layout.size());
    count.set_or_undefined(if size == 0 { Some(0) } else { (len % size == 0).then_some(len / size) })
}

pub unsafe fn get_elements(
    status: Pointer<Status>,
    datatype: MPI_Datatype,
    count: Pointer<impl Integer>,
) -> Result {
    count.set_or_undefined(datatype::get(datatype)?.layout.scalars_in(status.get()?.len()))
}

pub unsafe fn status_set_elements(status: Pointer<Status>, datatype: MPI_Datatype, count: Number) -> Result {
    let Some(len) = datatype::get(datatype)?.layout.bytes_of(count.count()?) else {
        bail!(MPI_ERR_COUNT, "count is {}, more than memory can hold", count.value);
    };
    (*status.check()?.raw).set_outcome(len, status.get()?.is_cancelled());
    Ok(())
}

pub use {get_elements as get_elements_x, status_set_elements as status_set_elements_x};

macro_rules! accessors {
    ($($field:ident $get:ident $set:ident,)*) => {$(
        pub unsafe fn $get(status: Pointer<Status>, value: Pointer<c_int>) -> Result {
            value.set((*status.check()?.raw).$field)
        }

        pub unsafe fn $set(status: Pointer<Status>, value: c_int) -> Result {
            (*status.check()?.raw).$field = value;
            Ok(())
        }
    )*};
}
accessors! {
    source status_get_source status_set_source,
    tag status_get_tag status_set_tag,
    error status_get_error status_set_error,
}

pub fn test_cancelled(status: Pointer<Status>, flag: Pointer<c_int>) -> Result {
    flag.set(status.get()?.is_cancelled().into())
}

pub unsafe fn status_set_cancelled(status: Pointer<Status>, flag: c_int) -> Result {
    (*status.check()?.raw).set_outcome(status.get()?.len(), flag != 0);
    Ok(())
}
