//! `--ptl` and `--set`, checked before any rank starts.

use rankwire_runtime::ptl::Settings;
use rankwire_runtime::{Options, PTL_VARIABLE, Setup};

use crate::failure::Failure;

/// The transports and parameters that the environment and these `--set` options give.
pub fn resolve(set: &[String]) -> Result<Setup, Failure> {
    let values = set.iter().map(|setting| split(setting)).collect::<Result<_, _>>()?;
    check(Options { values, ..Options::default() })
}

/// The variables that carry the options to the ranks.
///
/// A program may bring a transport of its own, so a name in `--ptl` that is unlike all of ours is
/// left for the ranks to judge, and so are its parameters.
pub fn variables(ptl: Option<&str>, set: &[String]) -> Result<Vec<(String, String)>, Failure> {
    let values: Vec<_> = set.iter().map(|setting| split(setting)).collect::<Result<_, _>>()?;
    // Any list will do to keep the one in the environment out of the check.
    let base = Options { transports: Some("tcp".into()), ..Options::default() };
    let known = check(base.clone())?.settings;
    let is_ours = |name: &str| {
        let name = name.trim().to_lowercase();
        known.iter().any(|values| strsim::damerau_levenshtein(&name, values.component()) <= 1)
    };
    let own_transports: Vec<_> =
        ptl.iter().flat_map(|list| list.split(',')).filter(|name| is_ours(name)).collect();
    let transports = match ptl {
        Some(list) if list.trim_matches([',', ' ']).is_empty() => Some(list.into()),
        _ if own_transports.is_empty() => base.transports.clone(),
        _ => Some(own_transports.join(",")),
    };
    let is_listed = |name: &str| ptl.is_some_and(|list| list.split(',').any(|listed| listed.trim() == name));
    let is_checked = |(name, _): &&(String, String)| {
        name.split_once('.').is_none_or(|(owner, _)| is_ours(owner) || !is_listed(owner))
    };
    check(Options { transports, values: values.iter().filter(is_checked).cloned().collect(), ..base })?;
    let variables = values.into_iter().map(|(name, value)| (Settings::variable(&name), value));
    Ok(variables.chain(ptl.map(|list| (PTL_VARIABLE.into(), list.into()))).collect())
}

fn check(options: Options) -> Result<Setup, Failure> {
    options.resolve().map_err(|error| Failure::usage(error.to_string()))
}

fn split(setting: &str) -> Result<(String, String), Failure> {
    let malformed =
        || Failure::usage(format!("--set {setting:?} has no value; write it as in --set tcp.sndbuf=4MiB"));
    setting.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or_else(malformed)
}
