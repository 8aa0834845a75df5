//! Performance variables. Each handle of a counter counts from zero while it is started. Levels are only read.

use std::collections::BTreeMap;

use super::figure;
use super::state::{self, Meter, State, invalid_handle};
use super::text::{find, give, item};
use crate::abi::*;

const NOUN: &str = "performance variable";

impl Meter {
    fn read(&self) -> Result<u64> {
        match self.since {
            _ if !self.is_counter => figure::value(&self.name),
            Some(since) => Ok(self.count.wrapping_add(figure::value(&self.name)?.saturating_sub(since))),
            None => Ok(self.count),
        }
    }

    /// Goes on from `count`, or else from its value, which it gives.
    fn restart(&mut self, count: Option<u64>, runs: bool) -> Result<u64> {
        let now = (runs || self.since.is_some()).then(|| figure::value(&self.name)).transpose()?;
        let counted = now.zip(self.since).map_or(0, |(now, since)| now.saturating_sub(since));
        let value = self.count.wrapping_add(counted);
        (self.count, self.since) = (count.unwrap_or(value), now.filter(|_| runs));
        Ok(value)
    }

    fn set(&mut self, count: u64) -> Result<u64> {
        self.restart(Some(count), self.since.is_some())
    }
}

pub fn t_pvar_get_num(count: Pointer<c_int>) -> Result {
    state::with(|state| count.set_exactly(state.catalog.current_figures().len()))
}

pub unsafe fn t_pvar_get_index(name: Pointer<c_char>, class: c_int, index: Pointer<c_int>) -> Result {
    state::with(|state| {
        let names = state.catalog.current_figures().iter().map(|it| (it.class == class).then_some(&*it.name));
        index.set_exactly(find(name, names, "performance variable of this class named")?)
    })
}

pub unsafe fn t_pvar_get_info(
    index: c_int,
    name: Pointer<c_char>,
    name_len: Pointer<c_int>,
    verbosity: Pointer<c_int>,
    class: Pointer<c_int>,
    datatype: Pointer<MPI_Datatype>,
    enumeration: Pointer<usize>,
    help: Pointer<c_char>,
    help_len: Pointer<c_int>,
    bind: Pointer<c_int>,
    is_read_only: Pointer<c_int>,
    is_continuous: Pointer<c_int>,
    is_atomic: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let figure = item(state.catalog.current_figures(), index, NOUN)?;
        let is_counter = figure.class == MPI_T_PVAR_CLASS_COUNTER;
        verbosity.set_if_given(MPI_T_VERBOSITY_USER_BASIC);
        class.set_if_given(figure.class);
        datatype.set_if_given(MPI_UNSIGNED_LONG_LONG);
        enumeration.set_if_given(MPI_T_ENUM_NULL);
        bind.set_if_given(MPI_T_BIND_NO_OBJECT);
        is_read_only.set_if_given((!is_counter).into());
        is_continuous.set_if_given((!is_counter).into());
        is_atomic.set_if_given(is_counter.into());
        give(&figure.name, name, name_len)?;
        give(&figure.help, help, help_len)
    })
}

fn meters(state: &mut State, session: usize) -> Result<&mut BTreeMap<usize, Meter>> {
    state.sessions.get_mut(&session).ok_or_else(|| {
        Error::new(MPI_T_ERR_INVALID_SESSION, format_args!("session {session:#x} was freed or never created"))
    })
}

pub fn t_pvar_session_create(new: Pointer<usize>) -> Result {
    state::with(|state| {
        let session = state.new_handle();
        new.set(session)?;
        state.sessions.insert(session, BTreeMap::new());
        Ok(())
    })
}

pub fn t_pvar_session_free(session: Pointer<usize>) -> Result {
    state::with(|state| {
        meters(state, session.get()?)?;
        state.sessions.remove(&session.get()?);
        session.set(MPI_T_PVAR_SESSION_NULL)
    })
}

pub fn t_pvar_handle_alloc(
    session: usize,
    index: c_int,
    _object: *mut u8,
    new: Pointer<usize>,
    count: Pointer<c_int>,
) -> Result {
    state::with(|state| {
        let figure = item(state.catalog.current_figures(), index, NOUN)?.clone();
        let (handle, meters) = (state.new_handle(), meters(state, session)?);
        count.set(1).and_then(|()| new.set(handle))?;
        let is_counter = figure.class == MPI_T_PVAR_CLASS_COUNTER;
        meters.insert(handle, Meter { name: figure.name, is_counter, count: 0, since: None });
        Ok(())
    })
}

pub fn t_pvar_handle_free(session: usize, handle: Pointer<usize>) -> Result {
    state::with(|state| {
        let old = handle.get()?;
        meters(state, session)?.remove(&old).ok_or_else(|| invalid_handle(old))?;
        handle.set(MPI_T_PVAR_HANDLE_NULL)
    })
}

fn with_meter(session: usize, handle: usize, act: impl FnOnce(&mut Meter) -> Result) -> Result {
    state::with(|state| {
        act(meters(state, session)?.get_mut(&handle).ok_or_else(|| invalid_handle(handle))?)
    })
}

/// For any other variable it fails with the code `refusal`.
fn with_counter(
    session: usize,
    handle: usize,
    refusal: c_int,
    act: impl FnOnce(&mut Meter) -> Result,
) -> Result {
    with_meter(session, handle, |meter| match meter.is_counter {
        true => act(meter),
        false => bail!(refusal, "{} is no counter, and can only be read", meter.name),
    })
}

/// As [`with_counter`], and the handle may stand for all counters of the session.
fn with_counters(
    session: usize,
    handle: usize,
    refusal: c_int,
    act: fn(&mut Meter) -> Result<u64>,
) -> Result {
    let act = |meter: &mut Meter| act(meter).map(drop);
    if handle != MPI_T_PVAR_ALL_HANDLES {
        return with_counter(session, handle, refusal, act);
    }
    state::with(|state| {
        meters(state, session)?.values_mut().filter(|meter| meter.is_counter).try_for_each(act)
    })
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result {
    with_counters(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| meter.restart(None, true))
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result {
    with_counters(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| meter.restart(None, false))
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result {
    with_counters(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| meter.set(0))
}

unsafe fn value(buf: *mut u8) -> Result<Pointer<u64>> {
    Pointer::new(buf.cast(), "buf").check()
}

pub unsafe fn t_pvar_read(session: usize, handle: usize, buf: *mut u8) -> Result {
    with_meter(session, handle, |meter| value(buf)?.set(meter.read()?))
}

pub unsafe fn t_pvar_readreset(session: usize, handle: usize, buf: *mut u8) -> Result {
    with_counter(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| value(buf)?.set(meter.set(0)?))
}

pub unsafe fn t_pvar_write(session: usize, handle: usize, buf: *mut u8) -> Result {
    with_counter(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| meter.set(value(buf)?.get()?).map(drop))
}
