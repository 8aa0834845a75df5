//! The variables and categories that there are. Each keeps its index.

use rankwire_runtime::ptl::{Parameter, Settings};

use super::figure::{self, Figure};
use crate::abi::*;
use crate::library;
use crate::object::setting;

pub struct Control {
    /// `component.name`.
    pub name: String,
    pub component: &'static str,
    pub parameter: Parameter,
}

pub struct Catalog {
    /// The components. Each is the category of the variables whose names begin with its own.
    pub categories: Vec<&'static str>,
    pub controls: Vec<Control>,
    /// A transport's are added once it is open. The values are those of that moment.
    pub figures: Vec<Figure>,
}

/// The parameters in force, or those that the library would start with.
pub fn settings() -> Result<Settings> {
    match library::world() {
        Ok(world) => Ok(world.setup().settings.clone()),
        Err(_) => Ok(setting::options().resolve()?.settings),
    }
}

impl Catalog {
    pub fn new() -> Result<Self> {
        let refusal = |error: Error| {
            Error::new(MPI_T_ERR_CANNOT_INIT, format_args!("{}", error.into_failure().message))
        };
        let settings = settings().map_err(refusal)?;
        let controls = settings.iter().flat_map(|values| {
            let component = values.component();
            let control = move |&parameter: &Parameter| Control {
                name: format!("{component}.{}", parameter.name),
                component,
                parameter,
            };
            values.parameters().iter().map(control)
        });
        let categories = settings.iter().map(|values| values.component()).collect();
        Ok(Self { categories, controls: controls.collect(), figures: Vec::new() })
    }

    /// The performance variables, with any that have appeared.
    pub fn current_figures(&mut self) -> &[Figure] {
        for figure in figure::all() {
            if self.figures.iter().all(|known| known.name != figure.name) {
                self.figures.push(figure);
            }
        }
        &self.figures
    }
}
