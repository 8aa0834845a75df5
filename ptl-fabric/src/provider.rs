//! Which providers there are, which of them we can use, and which is best.

use std::net::IpAddr;

use rankwire_connect::adapter::{self, Adapter};
use rankwire_ptl::{Error, Resource, Values, nearest};

use crate::constants::MAX_MESSAGE;
use crate::ofi::{Hints, Info, sys};

/// Core providers that drive a network adapter. `verbs` and `psm3` also run without one.
const HARDWARE: &[&str] = &["verbs", "efa", "psm", "psm2", "psm3", "opx", "cxi", "gni", "usnic"];

/// One domain of a provider that meets our hints.
pub struct Provider {
    pub info: Info,
    /// With its layers, as in `tcp;ofi_rxm`.
    pub name: String,
    pub domain: String,
    pub hardware: bool,
}

impl Provider {
    /// The providers and domains that the settings allow, the best first. There is at least one.
    pub fn ranked(values: &Values, one_host: bool) -> Result<Vec<Self>, Error> {
        let wanted = values.text("provider");
        let found = Self::find(wanted, values)?;
        if found.is_empty() {
            return Err(why_not(wanted, values, &Info::find(None)?));
        }
        let domains = distinct(found.iter().map(|provider| provider.domain.clone())).join(", ");
        let domain = values.text("domain");
        let mut allowed: Vec<_> =
            found.into_iter().filter(|it| domain.is_empty() || it.domain == domain).collect();
        if allowed.is_empty() {
            return Err(Error::new(format!(
                "libfabric has no usable domain {domain:?}; set fabric.domain to one of {domains}"
            )));
        }
        // libfabric puts an adapter's own provider before the general ones, but its domains in no useful order.
        let (names, adapters) = (distinct(allowed.iter().map(|it| it.name.clone())), adapter::active());
        allowed.sort_by_cached_key(|it| {
            let adapter = position(&adapters, &it.domain).unwrap_or(usize::MAX);
            (!it.hardware, it.drawbacks(one_host), names.iter().position(|name| *name == it.name), adapter)
        });
        Ok(allowed)
    }

    /// Whether it reaches only processes on this host.
    pub fn is_local(&self) -> bool {
        matches!(core_of(&self.name), "shm" | "sm2") || self.info.ip().is_some_and(|ip| ip.is_loopback())
    }

    fn find(name: &str, values: &Values) -> Result<Vec<Self>, Error> {
        let hints = Hints { provider: name, connected: values.text("endpoint") == "msg", rma: false };
        let mut infos =
            if values.flag("rma") { Info::find(Some(Hints { rma: true, ..hints }))? } else { Vec::new() };
        if infos.is_empty() || name.is_empty() {
            infos.extend(Info::find(Some(hints))?);
        }
        let adapters = adapter::active();
        let provider = |info: Info| {
            let (name, domain) = (info.provider_name(), info.domain_name());
            let hardware = match core_of(&name) {
                "verbs" | "psm3" => position(&adapters, &domain).is_some(),
                core => HARDWARE.contains(&core) && !adapters.is_empty(),
            };
            Self { info, name, domain, hardware }
        };
        let usable = |provider: &Self| {
            provider.info.endpoint().max_msg_size >= MAX_MESSAGE && provider.name != "sockets"
        };
        Ok(infos.into_iter().map(provider).filter(usable).collect())
    }

    /// What speaks against it, the gravest first.
    fn drawbacks(&self, one_host: bool) -> [bool; 4] {
        let ip = self.info.ip();
        let link_local = matches!(ip, Some(IpAddr::V6(ip)) if ip.is_unicast_link_local());
        let experimental = core_of(&self.name) == "net";
        [self.is_local() != one_host, link_local, experimental, ip.is_some_and(|ip| ip.is_ipv6())]
    }
}

/// Each provider, with its limits or the reason why it cannot be used.
pub fn survey(values: &Values) -> Result<Vec<Resource>, Error> {
    let all = Info::find(None)?;
    let wanted = values.text("provider");
    let cores = distinct(all.iter().map(|info| core_of(&info.provider_name()).to_owned()));
    if cores.is_empty() || !wanted.is_empty() && !cores.iter().any(|core| core == core_of(wanted)) {
        return Err(why_not(wanted, values, &all));
    }
    let mut resources = Vec::new();
    for core in &cores {
        let found = Provider::find(core, values)?;
        if found.is_empty() {
            resources.push(Resource::new(core, "").reject(obstacle(core, values, &all)));
        }
        for name in distinct(found.iter().map(|provider| provider.name.clone())) {
            let same: Vec<_> = found.iter().filter(|provider| provider.name == name).collect();
            let resource = Resource::new(&name, describe(&same));
            let chosen = ["", core, &name].contains(&wanted);
            resources.push(if chosen {
                resource
            } else {
                resource.reject(format!("fabric.provider is {wanted}"))
            });
        }
    }
    Ok(resources)
}

fn describe(domains: &[&Provider]) -> String {
    let Provider { info, hardware, .. } = domains[0];
    format!(
        "{} on {}; {}; queues of {} and {}, inject {} bytes, {}",
        if info.is_connected() { "msg" } else { "rdm" },
        distinct(domains.iter().map(|provider| provider.domain.clone())).join(", "),
        if *hardware { "hardware" } else { "software, used only with --ptl fabric" },
        info.tx().size,
        info.rx().size,
        info.tx().inject_size,
        if info.has_rma() { "RMA" } else { "no RMA" },
    )
}

/// The error for a provider, or for any, that the hints did not find.
fn why_not(wanted: &str, values: &Values, all: &[Info]) -> Error {
    let names = distinct(all.iter().map(Info::provider_name));
    let Some(guess) = nearest(wanted, &names) else {
        return Error::new("libfabric finds no provider here; check FI_PROVIDER, and run `fi_info`");
    };
    Error::new(if wanted.is_empty() {
        format!(
            "no libfabric provider has usable {} endpoints; `rankwire info` says why",
            values.text("endpoint")
        )
    } else if names.iter().any(|name| core_of(name) == core_of(wanted)) {
        format!("the libfabric provider {wanted} cannot be used: {}", obstacle(wanted, values, all))
    } else {
        let names = names.join(", ");
        format!(
            "libfabric has no provider {wanted:?} with a device here; the nearest is {guess} (there are {names})"
        )
    })
}

/// Why a provider that exists did not meet the hints, judged from all that it offers.
fn obstacle(name: &str, values: &Values, all: &[Info]) -> String {
    let endpoint = values.text("endpoint");
    let kind = if endpoint == "msg" { sys::FI_EP_MSG } else { sys::FI_EP_RDM };
    let named = |info: &&Info| core_of(&info.provider_name()) == core_of(name);
    let Some(info) = all.iter().filter(named).find(|info| info.endpoint().type_ == kind) else {
        let other = if endpoint == "msg" { "rdm" } else { "msg" };
        return format!("it has no {endpoint} endpoints; try fabric.endpoint={other}");
    };
    let modes = info.general().mode & !Hints::MODES;
    let mr_modes = info.domain().mr_mode as u32 & !Hints::mr_modes(endpoint == "msg");
    if name == "sockets" {
        "libfabric has deprecated it; use tcp".to_owned()
    } else if name.contains(';') && !all.iter().any(|info| info.provider_name() == name) {
        format!("libfabric does not offer these layers; try fabric.provider={}", core_of(name))
    } else if info.endpoint().max_msg_size < MAX_MESSAGE {
        format!("its messages hold {} bytes, and {MAX_MESSAGE} are needed", info.endpoint().max_msg_size)
    } else if info.tx().msg_order & u64::from(sys::FI_ORDER_SAS) == 0 {
        "it does not keep sends in order".to_owned()
    } else if modes != 0 || mr_modes != 0 {
        format!(
            "it demands mode bits {modes:#x} and mr_mode bits {mr_modes:#x}, which rankwire does not obey"
        )
    } else {
        format!(
            "it has no {endpoint} endpoints with ordered sends and managed queues; FI_LOG_LEVEL=info says more"
        )
    }
}

/// The place of the adapter that a domain such as `mlx5_1-dgram` is on.
fn position(adapters: &[Adapter], domain: &str) -> Option<usize> {
    let is_on = |device: &str| {
        domain.strip_prefix(device).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    };
    adapters.iter().position(|adapter| is_on(&adapter.device))
}

fn core_of(name: &str) -> &str {
    name.split_once(';').map_or(name, |(core, _)| core)
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}
