//! Control variables, which are the parameters that `rankwire info` lists. A choice has an enumeration of its words.

use rankwire_runtime::ptl::Kind;

use super::catalog::{Control, settings};
use super::state::{self, ControlHandle, State, invalid_handle};
use super::text::{find, give, item};
use crate::abi::*;
use crate::object::setting;

const NOUN: &str = "control variable";
/// The least room that the handle of a text has.
const TEXT_LEN: usize = 1024;

pub fn t_cvar_get_num(count: Pointer<c_int>) -> Result {
    state::with(|state| count.set_exactly(state.catalog.controls.len()))
}

pub unsafe fn t_cvar_get_index(name: Pointer<c_char>, index: Pointer<c_int>) -> Result {
    state::with(|state| {
        index.set_exactly(find(name, state.catalog.controls.iter().map(|it| Some(&*it.name)), NOUN)?)
    })
}

pub unsafe fn t_cvar_get_info(
    index: c_int,
    name: Pointer<c_char>,
    name_len: Pointer<c_int>,
    verbosity: Pointer<c_int>,
    datatype: Pointer<MPI_Datatype>,
    enumeration: Pointer<usize>,
    help: Pointer<c_char>,
    help_len: Pointer<c_int>,
    bind: Pointer<c_int>,
    scope: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let control = item(&state.catalog.controls, index, NOUN)?;
        let kind = control.parameter.kind;
        datatype.set_if_given(match kind {
            Kind::Flag | Kind::Choice(_) => MPI_INT,
            Kind::Count(..) | Kind::Size(..) => MPI_UNSIGNED_LONG_LONG,
            Kind::Duration => MPI_DOUBLE,
            _ => MPI_CHAR,
        });
        enumeration.set_if_given(if matches!(kind, Kind::Choice(_)) {
            index as usize + 1
        } else {
            MPI_T_ENUM_NULL
        });
        verbosity.set_if_given(MPI_T_VERBOSITY_USER_BASIC);
        bind.set_if_given(MPI_T_BIND_NO_OBJECT);
        scope.set_if_given(MPI_T_SCOPE_ALL_EQ);
        give(&control.name, name, name_len)?;
        give(control.parameter.help, help, help_len)
    })
}

pub fn t_cvar_handle_alloc(
    index: c_int,
    _object: *mut u8,
    new: Pointer<usize>,
    count: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let Control { component, parameter, .. } = item(&state.catalog.controls, index, NOUN)?;
        let len = match parameter.kind {
            Kind::Flag | Kind::Choice(_) | Kind::Count(..) | Kind::Size(..) | Kind::Duration => 1,
            _ => TEXT_LEN.max(settings()?.of(component).text(parameter.name).len() + 1),
        };
        let handle = state.new_handle();
        count.set_exactly(len).and_then(|()| new.set(handle))?;
        state.controls.insert(handle, ControlHandle { index: index as usize, count: len as c_int });
        Ok(())
    })
}

pub fn t_cvar_handle_free(handle: Pointer<usize>) -> Result {
    state::with(|state| {
        let old = handle.get()?;
        state.controls.remove(&old).ok_or_else(|| invalid_handle(old))?;
        handle.set(MPI_T_CVAR_HANDLE_NULL)
    })
}

fn of_handle(state: &State, handle: usize) -> Result<(&Control, c_int)> {
    let ControlHandle { index, count } =
        *state.controls.get(&handle).ok_or_else(|| invalid_handle(handle))?;
    Ok((&state.catalog.controls[index], count))
}

unsafe fn typed<T: Copy>(buf: *mut u8) -> Pointer<T> {
    Pointer::new(buf.cast(), "buf")
}

pub unsafe fn t_cvar_read(handle: usize, buf: *mut u8) -> Result {
    state::with(|state| {
        let ((control, count), settings) = (of_handle(state, handle)?, settings()?);
        let (values, name) = (settings.of(control.component), control.parameter.name);
        match control.parameter.kind {
            Kind::Flag => typed::<c_int>(buf).set(values.flag(name).into()),
            Kind::Choice(words) => {
                typed::<c_int>(buf).set_or_undefined(words.iter().position(|word| *word == values.text(name)))
            }
            Kind::Count(..) | Kind::Size(..) => typed(buf).set(values.number(name) as u64),
            Kind::Duration => typed(buf).set(values.duration(name).as_secs_f64()),
            _ => typed::<c_char>(buf).set_text(values.text(name).as_bytes(), count).map(drop),
        }
    })
}

pub unsafe fn t_cvar_write(handle: usize, buf: *mut u8) -> Result {
    state::with(|state| {
        let (control, count) = of_handle(state, handle)?;
        let value = match control.parameter.kind {
            Kind::Flag => (typed::<c_int>(buf).get()? != 0).to_string(),
            Kind::Choice(words) => {
                let number = typed::<c_int>(buf).get()?;
                words.get(number as usize).map_or_else(|| number.to_string(), |word| word.to_string())
            }
            Kind::Count(..) | Kind::Size(..) => typed::<u64>(buf).get()?.to_string(),
            Kind::Duration => typed::<f64>(buf).get()?.to_string(),
            _ => match str::from_utf8(typed::<c_char>(buf).text()?) {
                Ok(text) if text.len() < count as usize => text.into(),
                _ => bail!(MPI_T_ERR_INVALID, "{} takes UTF-8 text of less than {count} bytes", control.name),
            },
        };
        setting::write(&control.name, &value)
    })
}

/// The name and the words of an enumeration.
fn words(state: &State, enumeration: usize) -> Result<(&str, &'static [&'static str])> {
    match state.catalog.controls.get(enumeration.wrapping_sub(1)).map(|it| (&it.name, it.parameter.kind)) {
        Some((name, Kind::Choice(words))) => Ok((name, words)),
        _ => Err(invalid_handle(enumeration)),
    }
}

pub unsafe fn t_enum_get_info(
    enumeration: usize,
    count: Pointer<c_int>,
    name: Pointer<c_char>,
    len: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let (text, words) = words(state, enumeration)?;
        count.set_if_given(words.len() as c_int);
        give(text, name, len)
    })
}

pub unsafe fn t_enum_get_item(
    enumeration: usize,
    index: c_int,
    value: Pointer<c_int>,
    name: Pointer<c_char>,
    len: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let word = item(words(state, enumeration)?.1, index, "item")?;
        value.set_if_given(index);
        give(word, name, len)
    })
}
