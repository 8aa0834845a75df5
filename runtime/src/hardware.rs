//! Communicators of the ranks that share a part of a host.

use rankwire_bootstrap::{Place, Resource};
use rankwire_p2p::{Call, Error};

use crate::comm::Comm;

/// What a hardware split gives.
pub enum Part {
    /// The ranks of one host.
    Host(Comm),
    /// Those that run within one such resource.
    Within(Resource, Comm),
}

impl Comm {
    /// The ranks that run within the same `resource` as this one, ordered by `key`. There is none for a rank that may
    /// run in several. A rank that stays out calls [`Comm::split_shared`] with no key.
    pub fn split_by(&self, resource: Resource, key: i32, call: &Call) -> Result<Option<Self>, Error> {
        let Some(host) = self.split_shared(Some(key), call)? else { return Ok(None) };
        host.split(color(resource.place()), 0, call)
    }

    /// Splits by the largest part of the hardware that does not hold all ranks.
    pub fn split_further(&self, key: i32, call: &Call) -> Result<Option<Part>, Error> {
        let members = |comm: &Self| comm.size() + comm.remote_size().unwrap_or(0);
        let Some(host) = self.split_shared(Some(key), call)? else { return Ok(None) };
        if members(&host) < members(self) {
            return Ok(Some(Part::Host(host)));
        }
        for (resource, _) in Resource::ALL {
            // What the host lacks parts nobody.
            let place = Some(resource.place()).filter(|&place| place != Place::Unknown);
            // If one rank's part holds all, then so does every other's.
            match host.split(place.map_or(Some(0), color), 0, call)? {
                Some(part) if members(&part) == members(&host) => {}
                part => return Ok(part.map(|part| Part::Within(resource, part))),
            }
        }
        Ok(None)
    }
}

fn color(place: Place) -> Option<i32> {
    if let Place::Within(cpu) = place { Some(cpu as i32) } else { None }
}
