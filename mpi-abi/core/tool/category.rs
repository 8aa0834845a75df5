//! Categories: one for each component, with no categories inside it.

use super::catalog::Catalog;
use super::state;
use super::text::{find, give, item};
use crate::abi::*;

/// The indexes of the variables in a category.
struct Members {
    name: &'static str,
    controls: Vec<c_int>,
    figures: Vec<c_int>,
}

fn members(index: c_int) -> Result<Members> {
    fn indexes<'a>(names: impl Iterator<Item = &'a String>, category: &str) -> Vec<c_int> {
        let is_member = |name: &str| name.split('.').next() == Some(category);
        names.zip(0..).filter(|(name, _)| is_member(name)).map(|(_, index)| index).collect()
    }
    state::with(|state| {
        let Catalog { categories, controls, .. } = &state.catalog;
        let name = *item(categories, index, "category")?;
        let controls = indexes(controls.iter().map(|control| &control.name), name);
        let figures = indexes(state.catalog.current_figures().iter().map(|figure| &figure.name), name);
        Ok(Members { name, controls, figures })
    })
}

pub fn t_category_get_num(count: Pointer<c_int>) -> Result {
    state::with(|state| count.set_exactly(state.catalog.categories.len()))
}

pub unsafe fn t_category_get_index(name: Pointer<c_char>, index: Pointer<c_int>) -> Result {
    state::with(|state| {
        index.set_exactly(find(name, state.catalog.categories.iter().copied().map(Some), "category")?)
    })
}

/// Nothing changes but that performance variables are added.
pub fn t_category_changed(update: Pointer<c_int>) -> Result {
    state::with(|state| update.set_exactly(state.catalog.current_figures().len()))
}

pub unsafe fn t_category_get_info(
    index: c_int,
    name: Pointer<c_char>,
    name_len: Pointer<c_int>,
    help: Pointer<c_char>,
    help_len: Pointer<c_int>,
    controls: Pointer<c_int>,
    figures: Pointer<c_int>,
    categories: Pointer<c_int>,
) -> Result {
    let members = members(index)?;
    controls.set_if_given(members.controls.len() as c_int);
    figures.set_if_given(members.figures.len() as c_int);
    categories.set_if_given(0);
    give(members.name, name, name_len)?;
    give(&format!("The parameters and figures of the component {}.", members.name), help, help_len)
}

unsafe fn list(members: Vec<c_int>, len: c_int, indexes: Pointer<c_int>) -> Result {
    indexes.fill(members.into_iter().take(Number::new(len, "len").size()?))
}

pub unsafe fn t_category_get_cvars(index: c_int, len: c_int, indexes: Pointer<c_int>) -> Result {
    list(members(index)?.controls, len, indexes)
}

pub unsafe fn t_category_get_pvars(index: c_int, len: c_int, indexes: Pointer<c_int>) -> Result {
    list(members(index)?.figures, len, indexes)
}

pub unsafe fn t_category_get_categories(index: c_int, len: c_int, indexes: Pointer<c_int>) -> Result {
    members(index).and_then(|_| list(Vec::new(), len, indexes))
}

pub use t_category_get_categories as t_category_get_events;

pub fn t_category_get_num_events(index: c_int, count: Pointer<c_int>) -> Result {
    members(index).and_then(|_| count.set(0))
}
