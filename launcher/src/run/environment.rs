//! The variables that ranks get.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::cli::JobArgs;
use crate::failure::Failure;

pub type Variables = Vec<(OsString, OsString)>;

/// What belongs to one host or one login. A `*` stands for any ending.
const STAYS_BEHIND: &str = "_ DBUS_SESSION_BUS_ADDRESS DISPLAY HOME HOST HOSTNAME KRB5CCNAME LOGNAME MAIL OLDPWD PMI_* \
    PMIX_* PWD SHELL SHLVL SLURMD_NODENAME SLURM_LOCALID SLURM_NODEID SLURM_PROCID SSH_* STY TMPDIR TMUX TMUX_PANE USER \
    WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SEAT XDG_SESSION_* XDG_VTNR";

/// The launcher's variables that make sense on another host.
pub fn portable() -> Variables {
    let stays_behind = |name: &OsStr| {
        STAYS_BEHIND.split(' ').any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.as_bytes().starts_with(prefix.as_bytes()),
            None => name == pattern,
        })
    };
    env::vars_os().filter(|(name, _)| !stays_behind(name)).collect()
}

/// The variables that the options set for the whole job.
pub fn requested(job: &JobArgs) -> Result<Variables, Failure> {
    let mut variables = exported(&job.borrowed.genv)?;
    variables.extend(exported(&job.first.export)?);
    let settings = crate::settings::variables(job.ptl.as_deref(), &job.set)?;
    variables.extend(settings.into_iter().map(|(name, value)| (name.into(), value.into())));
    let flags = [("RANKWIRE_PML_STRICT", job.strict), ("RANKWIRE_TRACE_RECORD", job.trace.is_some())];
    variables.extend(flags.into_iter().filter(|flag| flag.1).map(|(name, _)| (name.into(), "true".into())));
    Ok(variables)
}

/// Reads what `-x`, `-env` and `-genv` collect.
pub fn exported(exports: &[OsString]) -> Result<Variables, Failure> {
    let mut variables = Variables::new();
    for export in exports {
        let mut parts = export.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = checked(parts.next().unwrap_or_default())?;
        // Scripts export variables such as LD_LIBRARY_PATH whether or not they are set.
        let value = parts.next().map(OsStr::to_owned).or_else(|| env::var_os(&name));
        variables.extend(value.map(|value| (name, value)));
    }
    Ok(variables)
}

fn checked(name: &OsStr) -> Result<OsString, Failure> {
    if name.is_empty() || name.as_bytes().contains(&b'=') {
        return Err(Failure::usage(format!("{name:?} is not the name of a variable")));
    }
    Ok(name.into())
}
