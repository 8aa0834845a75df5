//! `rankwire info`: the transports of this host, and every parameter.

use std::fmt;
use std::process::ExitCode;

use rankwire_diagnose::text::counted;
use rankwire_runtime::ptl::{Component, Settings, Values};
use serde::Serialize;

use crate::cli::InfoArgs;
use crate::failure::Failure;
use crate::{report, settings};

#[derive(Serialize)]
struct Info {
    version: &'static str,
    host: String,
    cores: u32,
    components: Vec<Transport>,
    parameters: Vec<Parameter>,
}

#[derive(Serialize)]
struct Transport {
    name: &'static str,
    about: &'static str,
    usable: bool,
    /// Why it is not usable.
    reason: Option<String>,
    resources: Vec<Resource>,
}

#[derive(Serialize)]
struct Resource {
    name: String,
    detail: String,
    /// Why it is not used.
    rejected: Option<String>,
}

#[derive(Serialize)]
struct Parameter {
    name: String,
    variable: String,
    kind: &'static str,
    value: String,
    default: &'static str,
    help: &'static str,
}

pub fn show(args: &InfoArgs) -> Result<ExitCode, Failure> {
    let setup = settings::resolve(&args.set)?;
    let info = Info {
        version: env!("CARGO_PKG_VERSION"),
        host: rankwire_bootstrap::host_name(),
        cores: rankwire_bootstrap::cores(),
        components: setup.registry.iter().map(|it| transport(it, setup.settings.of(it.name()))).collect(),
        parameters: setup.settings.iter().flat_map(parameters).collect(),
    };
    report::print(&info, args.json)
}

fn transport(component: &dyn Component, values: &Values) -> Transport {
    let (found, reason) = match component.query(values) {
        Ok(found) if found.iter().any(|resource| resource.rejected.is_none()) => (found, None),
        Ok(found) => (found, Some("it has no usable resource".into())),
        Err(cause) => (Vec::new(), Some(cause.to_string())),
    };
    let resources =
        found.into_iter().map(|it| Resource { name: it.name, detail: it.detail, rejected: it.rejected });
    let (name, about) = (component.name(), component.about());
    Transport { name, about, usable: reason.is_none(), reason, resources: resources.collect() }
}

fn parameters(values: &Values) -> impl Iterator<Item = Parameter> {
    values.parameters().iter().map(|row| {
        let name = format!("{}.{}", values.component(), row.name);
        let (variable, value) = (Settings::variable(&name), values.text(row.name).into());
        Parameter { name, variable, kind: row.kind.name(), value, default: row.default, help: row.help }
    })
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "rankwire {} on {}, {}\n\nTransports",
            self.version,
            self.host,
            counted(self.cores, "core")
        )?;
        for Transport { name, about, reason, resources, .. } in &self.components {
            writeln!(f, "  {name:<8}{about}")?;
            if let Some(reason) = reason {
                writeln!(f, "          unusable: {reason}")?;
            }
            for Resource { name, detail, rejected } in resources {
                let rejected = rejected.as_ref().map(|why| format!(" (not used: {why})")).unwrap_or_default();
                writeln!(f, "          {name}: {detail}{rejected}")?;
            }
        }
        writeln!(f, "\nParameters (--set COMPONENT.NAME=VALUE, or the variable RANKWIRE_COMPONENT_NAME)")?;
        let shown = |value: &str| if value.is_empty() { "\"\"".to_owned() } else { value.to_owned() };
        for Parameter { name, value, default, help, .. } in &self.parameters {
            let changed =
                if value == default { String::new() } else { format!(" (default {})", shown(default)) };
            writeln!(f, "  {name} = {}{changed}\n      {help}", shown(value))?;
        }
        Ok(())
    }
}
