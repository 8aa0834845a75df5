//! The representations that data can have in a file: MPI's own, and those that the program registers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use rankwire_datatype::Datatype;
use rankwire_io::{Conversion, ErrorKind, External32, Unit};
use rankwire_runtime::Buffer;

use super::datatype::{Recipe, get};
use super::rebuild::rebuild;
use crate::abi::*;
use crate::lock;

/// The program's function that converts so many elements of its buffer, from a position in it, to or from a file's.
pub type Convert = Box<dyn Fn(*mut u8, MPI_Datatype, usize, *mut u8, i64) -> c_int + Send + Sync>;
/// The program's function that stores the size of a predefined type in the file.
pub type Measure = Box<dyn Fn(MPI_Datatype, &mut isize) -> c_int + Send + Sync>;

/// A representation of the program's. With no function for a direction, the bytes are copied.
pub struct Custom {
    pub read: Option<Convert>,
    pub write: Option<Convert>,
    pub extent: Measure,
}

#[derive(Clone)]
enum Kind {
    Native,
    External32,
    Custom(Arc<Custom>),
}

#[derive(Clone)]
pub struct Representation {
    pub name: Arc<[u8]>,
    kind: Kind,
}

static REGISTERED: Mutex<BTreeMap<Vec<u8>, Arc<Custom>>> = Mutex::new(BTreeMap::new());

fn predefined(name: &[u8]) -> Option<Kind> {
    match name {
        b"native" | b"internal" => Some(Kind::Native),
        b"external32" => Some(Kind::External32),
        _ => None,
    }
}

pub fn register(name: &[u8], custom: Custom) -> Result {
    if !(1..MPI_MAX_DATAREP_STRING as usize).contains(&name.len()) {
        bail!(
            MPI_ERR_ARG,
            "datarep has {} bytes, but must have 1 to {}",
            name.len(),
            MPI_MAX_DATAREP_STRING - 1
        );
    }
    let mut registered = lock(&REGISTERED);
    if predefined(name).is_some() || registered.contains_key(name) {
        bail!(MPI_ERR_DUP_DATAREP, "there is a data representation \"{}\" already", name.escape_ascii());
    }
    registered.insert(name.into(), Arc::new(custom));
    Ok(())
}

impl Representation {
    pub fn named(name: &[u8]) -> Result<Self> {
        let Some(kind) = predefined(name).or_else(|| lock(&REGISTERED).get(name).cloned().map(Kind::Custom))
        else {
            bail!(
                MPI_ERR_UNSUPPORTED_DATAREP,
                "datarep is \"{}\", but must be \"native\", \"internal\", \"external32\" or a registered one",
                name.escape_ascii()
            );
        };
        Ok(Self { name: name.into(), kind })
    }

    /// A type as it lies in the file.
    pub unsafe fn layout(&self, datatype: MPI_Datatype) -> Result<Arc<Datatype>> {
        match &self.kind {
            Kind::Native => Ok(get(datatype)?.layout.clone()),
            Kind::External32 => rebuild(datatype, &mut |_, layout| Ok(layout.external_size())).map(Arc::new),
            Kind::Custom(custom) => rebuild(datatype, &mut |handle, _| custom.size_of(handle)).map(Arc::new),
        }
    }

    /// What converts the items at `buf`, of a type that is not empty.
    pub unsafe fn conversion(
        &self,
        buf: *mut u8,
        datatype: MPI_Datatype,
    ) -> Result<Option<Arc<dyn Conversion>>> {
        Ok(match &self.kind {
            Kind::Native => None,
            Kind::External32 => Some(Arc::new(External32::new(get(datatype)?.layout.clone()))),
            Kind::Custom(custom) => Some(Arc::new(ByProgram::new(custom, buf, datatype)?)),
        })
    }
}

impl Custom {
    unsafe fn size_of(&self, datatype: MPI_Datatype) -> Result<usize> {
        // Only the type that stands for a Fortran array section has a recipe of no constructor.
        if get(datatype)?.recipe.as_ref().is_some_and(|recipe| recipe.combiner == Recipe::default().combiner)
        {
            bail!(MPI_ERR_BUFFER, "the program's representation cannot convert an array section with gaps");
        }
        let mut extent = 0;
        match (self.extent)(datatype, &mut extent) {
            MPI_SUCCESS if extent > 0 => Ok(extent as usize),
            MPI_SUCCESS if extent == MPI_UNDEFINED as isize => {
                bail!(MPI_ERR_VALUE_TOO_LARGE, "the representation's extent function gave MPI_UNDEFINED")
            }
            MPI_SUCCESS => {
                bail!(MPI_ERR_CONVERSION, "the representation's extent function gave {extent} bytes")
            }
            code => {
                bail!(MPI_ERR_CONVERSION, "the representation's extent function returned the error {code}")
            }
        }
    }
}

/// The conversion of one buffer by the program's functions.
struct ByProgram {
    custom: Arc<Custom>,
    /// As the program gave them.
    buf: usize,
    datatype: MPI_Datatype,
    /// One element if all are of one predefined type, and otherwise one item.
    unit: Unit,
    elements_in_unit: usize,
}

impl ByProgram {
    unsafe fn new(custom: &Arc<Custom>, buf: *mut u8, datatype: MPI_Datatype) -> Result<Self> {
        let mut kinds = BTreeSet::new();
        let in_file = rebuild(datatype, &mut |handle, _| {
            kinds.insert(handle.bits());
            custom.size_of(handle)
        });
        let (in_file, elements) = (in_file?.size(), rebuild(datatype, &mut |_, _| Ok(1))?.size());
        let units = if kinds.len() == 1 { elements } else { 1 };
        let unit = Unit { memory: get(datatype)?.layout.size() / units, file: in_file / units };
        Ok(Self {
            custom: custom.clone(),
            buf: buf as usize,
            datatype,
            unit,
            elements_in_unit: elements / units,
        })
    }

    /// Calls `convert` if there is one, and otherwise `copy` with the packed position in memory.
    fn run(
        &self,
        convert: &Option<Convert>,
        (first, file): (usize, &mut [u8]),
        copy: impl FnOnce(usize, &mut [u8]),
    ) -> rankwire_io::Result<()> {
        let Unit { memory, file: in_file } = self.unit;
        let fault = match convert {
            Some(convert) => {
                let (count, position) =
                    (file.len() / in_file * self.elements_in_unit, first * self.elements_in_unit);
                match convert(self.buf as *mut u8, self.datatype, count, file.as_mut_ptr(), position as i64) {
                    MPI_SUCCESS => return Ok(()),
                    code => format!("the representation's conversion function returned the error {code}"),
                }
            }
            None if memory == in_file => {
                copy(first * memory, file);
                return Ok(());
            }
            None => {
                format!("{memory} bytes take {in_file} in the file, but there is no function to convert them")
            }
        };
        Err(rankwire_io::Error::new(ErrorKind::Conversion, fault))
    }
}

impl Conversion for ByProgram {
    fn unit(&self) -> Unit {
        self.unit
    }

    fn calls_program(&self) -> bool {
        true
    }

    unsafe fn encode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> rankwire_io::Result<()> {
        self.run(&self.custom.write, (first, file), |at, file| memory.read(at, file))
    }

    unsafe fn decode(&self, memory: &Buffer, first: usize, file: &mut [u8]) -> rankwire_io::Result<()> {
        self.run(&self.custom.read, (first, file), |at, file| memory.write(at, file))
    }
}
