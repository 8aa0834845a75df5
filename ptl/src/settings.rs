//! The values of all components, from flags, the environment or code.

use crate::{Error, Parameter, Values};

const PREFIX: &str = "RANKWIRE_";

/// The candidate that is fewest edits from `name`.
pub fn nearest<T: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let name: String = name.chars().take(100).collect();
    candidates.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(&name, candidate.as_ref()))
}

/// Every component's table, with the values that were set.
#[derive(Clone, Debug, Default)]
pub struct Settings(Vec<Values>);

impl Settings {
    /// Adds a component's table, at its defaults.
    pub fn declare(&mut self, component: &'static str, table: &'static [Parameter]) {
        self.0.push(Values::new(component, table));
    }

    /// The values of each component, in the order they were declared.
    pub fn iter(&self) -> impl Iterator<Item = &Values> {
        self.0.iter()
    }

    /// The values of one component. It panics unless that was declared.
    pub fn of(&self, component: &str) -> &Values {
        self.iter().find(|values| values.component == component).expect("the component was declared")
    }

    /// The environment variable that stands for `component.name`.
    pub fn variable(name: &str) -> String {
        format!("{PREFIX}{}", name.replace('.', "_").to_ascii_uppercase())
    }

    /// Sets `component.name`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (component, parameter) = name.split_once('.').unwrap_or_default();
        let has_it = |values: &&mut Values| {
            values.component == component && values.table.iter().any(|row| row.name == parameter)
        };
        match self.0.iter_mut().find(has_it) {
            Some(values) => values.set(parameter, value),
            None => Err(unknown(name, &nearest(name, self.names()).unwrap_or_default())),
        }
    }

    /// Sets what the `RANKWIRE_COMPONENT_NAME` variables among `environment` say.
    ///
    /// Programs have variables of their own with this prefix. So an unknown one is an error only
    /// if it starts with a component's name, or is two edits or fewer from a parameter's.
    pub fn read_environment(
        &mut self,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(), Error> {
        for (variable, value) in environment.into_iter().filter(|(variable, _)| variable.starts_with(PREFIX))
        {
            let name = variable[PREFIX.len()..].to_ascii_lowercase().replacen('_', ".", 1);
            let Some((component, _)) = name.split_once('.') else { continue };
            let is_near = |known: String| {
                known.len().abs_diff(name.len()) <= 2 && strsim::osa_distance(&name, &known) <= 2
            };
            if self.names().any(|known| known == name) {
                self.set(&name, &value).map_err(|cause| Error::during(&variable, cause))?;
            } else if self.iter().any(|values| values.component == component) || self.names().any(is_near) {
                let guess = nearest(&name, self.names()).unwrap_or_default();
                return Err(unknown(&variable, &Self::variable(&guess)));
            }
        }
        Ok(())
    }

    fn names(&self) -> impl Iterator<Item = String> {
        self.iter()
            .flat_map(|values| values.table.iter().map(|row| format!("{}.{}", values.component, row.name)))
    }
}

fn unknown(name: &str, guess: &str) -> Error {
    Error::new(format!("unknown parameter {name:?}; the nearest is {guess} (`rankwire info` lists them all)"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    const TABLE: &[Parameter] = &[
        Parameter::new("sndbuf", Kind::Size(0, 1 << 30), "0", "The send buffer."),
        Parameter::new("free_list_max", Kind::Count(1, 99), "8", "The most fragments."),
    ];

    fn from_environment(variable: &str, value: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        settings.declare("tcp", TABLE);
        settings.read_environment([(variable.into(), value.into())]).map_err(|error| error.to_string())?;
        Ok(settings)
    }

    #[test]
    fn code_overrides_the_environment_which_overrides_defaults() {
        let mut settings = from_environment("RANKWIRE_TCP_FREE_LIST_MAX", "5").unwrap();
        assert_eq!((settings.of("tcp").number("free_list_max"), settings.of("tcp").number("sndbuf")), (5, 0));
        settings.set("tcp.free_list_max", "6").unwrap();
        assert_eq!(settings.of("tcp").number("free_list_max"), 6);
    }

    #[test]
    fn errors_name_the_mistake_and_the_nearest_right_thing() {
        let error = from_environment("RANKWIRE_TCP_SNDBUF", "4 pages").unwrap_err();
        assert!(error.contains("\"4 pages\" for tcp.sndbuf") && error.contains("0 to 1GiB"), "{error}");
        for variable in ["RANKWIRE_TCP_SENDBUFFER", "RANKWIRE_TPC_SNDBUF"] {
            assert!(from_environment(variable, "1").unwrap_err().contains("nearest is RANKWIRE_TCP_SNDBUF"));
        }
        let mut settings = from_environment("RANKWIRE_LOCAL_RANK", "1").unwrap();
        assert!(settings.set("sndbuf", "1").unwrap_err().to_string().contains("nearest is tcp.sndbuf"));
    }
}
