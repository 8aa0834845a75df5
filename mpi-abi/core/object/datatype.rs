//! Datatypes, and the records of how they were made.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use rankwire_datatype::Datatype;

use super::attribute::Attributes;
use super::predefined::{ALL, RANGE, index};
use crate::abi::*;

pub struct Type {
    pub layout: Arc<Datatype>,
    /// `None` for a predefined type.
    pub recipe: Option<Arc<Recipe>>,
    pub committed: AtomicBool,
    pub name: Mutex<Vec<u8>>,
    pub attributes: Attributes,
}

pub static DERIVED: Table<Type, MPI_Datatype, 0x10_0000> = Table::new();

impl Type {
    fn predefined(name: &str, layout: Datatype) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::new(Arc::new(layout), None, true) }
    }

    fn new(layout: Arc<Datatype>, recipe: Option<Arc<Recipe>>, committed: bool) -> Self {
        Self {
            layout,
            recipe,
            committed: committed.into(),
            name: Mutex::default(),
            attributes: Attributes::default(),
        }
    }
}

/// A type that the library makes for one call, and that the program never sees.
pub fn temporary(layout: Datatype) -> Result<MPI_Datatype> {
    DERIVED.insert(Type::new(Arc::new(layout), Some(Arc::default()), true))
}

fn of_predefined(handle: MPI_Datatype) -> Option<&'static Type> {
    static TYPES: LazyLock<[Option<(MPI_Datatype, Type)>; RANGE]> = LazyLock::new(|| {
        let mut types = [const { None }; RANGE];
        for (handle, name, element) in ALL {
            types[index(*handle)] = Some((*handle, Type::predefined(name, Datatype::of(*element))));
        }
        types
    });
    TYPES[index(handle)].as_ref().filter(|(known, _)| *known == handle).map(|(_, datatype)| datatype)
}

pub unsafe fn get(handle: MPI_Datatype) -> Result<&'static Type> {
    of_predefined(handle).map_or_else(|| DERIVED.get(handle), Ok)
}

/// The layout of a type that is ready for communication.
pub unsafe fn committed(handle: MPI_Datatype) -> Result<&'static Arc<Datatype>> {
    let datatype = get(handle)?;
    if !datatype.committed.load(Relaxed) {
        bail!(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first");
    }
    Ok(&datatype.layout)
}

/// The type that stands for `handle` in a call on `count` items. With none, programs may leave it null.
pub fn unless_unused(handle: MPI_Datatype, count: usize) -> MPI_Datatype {
    if count == 0 && handle == MPI_DATATYPE_NULL { MPI_BYTE } else { handle }
}

/// As [`committed`], for a call on `count` items.
pub unsafe fn for_count(handle: MPI_Datatype, count: usize) -> Result<&'static Arc<Datatype>> {
    committed(unless_unused(handle, count))
}

/// How a derived type was made.
#[derive(Default)]
pub struct Recipe {
    pub combiner: c_int,
    /// Whether a large-count form made it. Then counts and addresses alike go in `large_counts`.
    large: bool,
    pub integers: Vec<c_int>,
    pub addresses: Vec<isize>,
    pub large_counts: Vec<i64>,
    /// The handles of the types that it was made from, as they were then.
    pub ingredients: Vec<u32>,
    /// The derived ones among them, which the program may have freed since.
    derived: BTreeMap<u32, (Arc<Datatype>, Arc<Recipe>)>,
}

impl Recipe {
    pub fn new(combiner: c_int, large: bool) -> Self {
        Self { combiner, large, ..Self::default() }
    }

    /// Whether it is for a kind of Fortran's. Such a type counts as predefined.
    pub fn is_f90(&self) -> bool {
        [MPI_COMBINER_F90_INTEGER, MPI_COMBINER_F90_REAL, MPI_COMBINER_F90_COMPLEX].contains(&self.combiner)
    }

    pub fn counts(&mut self, counts: &[impl Integer]) {
        if self.large {
            self.large_counts.extend(counts.iter().map(|count| count.widen()));
        } else {
            self.integers.extend(counts.iter().map(|count| count.widen() as c_int));
        }
    }

    pub fn addresses(&mut self, addresses: &[impl Integer]) {
        if self.large {
            self.counts(addresses);
        } else {
            self.addresses.extend(addresses.iter().map(|address| address.widen() as isize));
        }
    }

    #[inline]
    pub unsafe fn ingredient(&mut self, handle: MPI_Datatype) -> Result<&'static Datatype> {
        let old = get(handle)?;
        if let Some(recipe) = old.recipe.as_ref().filter(|recipe| !recipe.is_f90()) {
            self.derived.entry(handle.bits() as u32).or_insert_with(|| (old.layout.clone(), recipe.clone()));
        }
        self.ingredients.push(handle.bits() as u32);
        Ok(&old.layout)
    }

    /// The layout and the recipe of one of `ingredients`, unless it is predefined.
    pub fn derived(&self, ingredient: u32) -> Option<(&Datatype, &Recipe)> {
        self.derived.get(&ingredient).map(|(layout, recipe)| (&**layout, &**recipe))
    }

    /// A handle for one of `ingredients`. The program frees it, unless it is predefined.
    pub fn handle_of(&self, ingredient: u32) -> Result<MPI_Datatype> {
        match self.derived.get(&ingredient) {
            None => Ok(Handle::from_bits(ingredient as usize)),
            Some((layout, recipe)) => DERIVED.insert(Type::new(layout.clone(), Some(recipe.clone()), true)),
        }
    }

    pub fn finish(self, layout: Datatype, new: Pointer<MPI_Datatype>) -> Result {
        let committed = self.is_f90();
        new.check()?.set(DERIVED.insert(Type::new(Arc::new(layout), Some(Arc::new(self)), committed))?)
    }
}
