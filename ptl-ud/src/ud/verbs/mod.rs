//! The choice of an RDMA port, and a medium on it.

mod completions;
mod device;
mod handle;
mod pool;
mod port;
mod queue_pair;
mod queues;
mod sys;

use std::sync::Arc;

use rankwire_connect::{Host, PortRange, Selection, adapter};
use rankwire_ptl::{Error, Module, Profile, Resource, Site, Values};

use crate::endpoint::Endpoint;
use device::Device;
use port::Port;
use queue_pair::QueuePair;

const PRIORITY: u32 = 60;

/// A port or a device by name, and the port or why it cannot be used.
type Finding = (String, Result<Port, Error>);

pub(super) fn resources(values: &Values) -> Result<Vec<Resource>, Error> {
    let resource = |(name, port): Finding| match port {
        Ok(port) => Resource::new(name, port.to_string()),
        Err(cause) => Resource::new(name, "").reject(cause.to_string()),
    };
    Ok(survey(values)?.into_iter().map(resource).collect())
}

pub(super) fn open(values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
    let asked = site.named || !values.text("device").is_empty();
    if !asked && adapter::active().is_empty() {
        return Ok(Vec::new());
    }
    let mut causes = Vec::new();
    for (name, port) in survey(values)? {
        if !asked && port.as_ref().is_ok_and(|port| port.device.is_software) {
            continue;
        }
        match port.and_then(|port| QueuePair::open(port, values)) {
            Ok(medium) => {
                let host = Host::survey(&Selection::of(values), PortRange::of(values), site)?;
                let profile = Profile::new("ud", name, PRIORITY);
                return Ok(vec![Box::new(Endpoint::open(profile, medium, host, values, site)?)]);
            }
            Err(cause) => causes.push(format!("{name}: {cause}")),
        }
    }
    Err(Error::during("no RDMA port can be used", causes.join("; ")))
}

/// The ports that the parameters allow, the best first.
fn survey(values: &Values) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let mut devices = Device::open_all(values.text("device"))?;
    devices.sort_by_key(|(name, _)| (adapter::is_software(name), name.clone()));
    for (name, device) in devices {
        let device = match device {
            Ok(device) => Arc::new(device),
            Err(cause) => {
                findings.push((name, Err(cause)));
                continue;
            }
        };
        let numbers = match values.number("port") as u8 {
            0 => 1..=device.port_count,
            number => number..=number,
        };
        findings.extend(numbers.map(|at| (format!("{name}:{at}"), Port::query(&device, at, values))));
    }
    let active: Vec<_> = adapter::active().iter().map(ToString::to_string).collect();
    findings.sort_by_key(|(name, _)| active.iter().position(|port| port == name).unwrap_or(usize::MAX));
    Ok(findings)
}
