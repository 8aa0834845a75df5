//! An active port, the GID to use on it, and the addresses of others.

use std::fmt;
use std::mem::zeroed;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use super::sys::*;
use rankwire_ptl::{Error, Values};
use serde::{Deserialize, Serialize};

use super::device::Device;
use super::handle::check;
use crate::ud::partition::Pkey;

const LINK_LAYER_ETHERNET: u8 = 2;
const GRH_REQUIRED: u8 = 1;

/// What two ports must share in order to exchange packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Wire {
    InfiniBand,
    RoceV1,
    RoceV2Ipv4,
    RoceV2Ipv6,
}

impl fmt::Display for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV1 => "RoCE v1",
            Self::RoceV2Ipv4 => "RoCE v2 over IPv4",
            Self::RoceV2Ipv6 => "RoCE v2 over IPv6",
        })
    }
}

/// Where a port is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Location {
    pub wire: Wire,
    pub lid: u16,
    pub gid: Ipv6Addr,
    pub pkey: Pkey,
}

impl Location {
    /// Lower is better: routable before link-local, and IPv4 before IPv6.
    fn preference(&self) -> u8 {
        match (self.wire, self.gid.to_canonical()) {
            (Wire::InfiniBand, _) => 0,
            (Wire::RoceV2Ipv4, IpAddr::V4(ip)) if !ip.is_link_local() => 1,
            (Wire::RoceV2Ipv6, IpAddr::V6(ip)) if !ip.is_unicast_link_local() => 2,
            (Wire::RoceV2Ipv4 | Wire::RoceV2Ipv6, _) => 3,
            (Wire::RoceV1, _) => 4,
        }
    }

    /// Whether a LID alone leads from here to `other`.
    fn shares_subnet(&self, other: &Self) -> bool {
        self.wire == Wire::InfiniBand && self.gid.octets()[..8] == other.gid.octets()[..8]
    }
}

pub(super) struct Port {
    pub device: Arc<Device>,
    pub number: u8,
    pub mtu: usize,
    pub location: Location,
    pub gid_index: u8,
    pub pkey_index: u16,
    needs_grh: bool,
}

impl Port {
    /// The port with the GID and the P_Key that were asked for, or else with its best.
    pub fn query(device: &Arc<Device>, number: u8, values: &Values) -> Result<Self, Error> {
        if number > device.port_count {
            return Err(Error::new(format!(
                "there is no such port; ud.port goes up to {}",
                device.port_count
            )));
        }
        let context = device.context.as_ptr();
        // SAFETY: the attributes are plain numbers, and the context is open.
        let mut attributes: ibv_port_attr = unsafe { zeroed() };
        // SAFETY: the first call is told the structure's size, and the second fills its start.
        let status = unsafe {
            match device.extended().and_then(|table| table.query_port) {
                Some(query) => query(context, number, &mut attributes, size_of::<ibv_port_attr>()),
                None => ibv_query_port(context, number, &mut attributes),
            }
        };
        check(status).map_err(|cause| Error::during("cannot query the port", cause))?;
        if attributes.state != ibv_port_state::IBV_PORT_ACTIVE {
            return Err(Error::new("the port is not active; check its link and the subnet manager"));
        }
        let (pkey_index, pkey) = choose_partition(device, number, &attributes, values)?;
        let gid_index = values.text("gid_index").parse::<u8>().ok();
        let located = |index| Some((index, locate(device, number, &attributes, index, pkey)?));
        let gids: Vec<_> = (0..=u8::MAX).take(attributes.gid_tbl_len as usize).filter_map(located).collect();
        let allowed = gids.iter().filter(|(index, _)| gid_index.is_none_or(|wanted| wanted == *index));
        let Some(&(gid_index, location)) = allowed.min_by_key(|(_, location)| location.preference()) else {
            let list = gids.iter().map(|(index, at)| format!("{index} ({})", at.gid.to_canonical()));
            return Err(Error::new(match gid_index.filter(|_| !gids.is_empty()) {
                Some(index) => format!(
                    "the port has no GID {index}; set ud.gid_index to one of {}",
                    list.collect::<Vec<_>>().join(", ")
                ),
                None => "the port has no GID; give its interface an IP address".to_owned(),
            }));
        };
        let (mtu, needs_grh) =
            (128 << attributes.active_mtu.clamp(1, 5), attributes.flags & GRH_REQUIRED != 0);
        Ok(Self { device: device.clone(), number, mtu, location, gid_index, pkey_index, needs_grh })
    }

    /// What an address handle for `to` is made from.
    pub fn path_to(&self, to: &Location, service_level: u8, traffic_class: u8) -> ibv_ah_attr {
        ibv_ah_attr {
            grh: ibv_global_route {
                dgid: ibv_gid { raw: to.gid.octets() },
                flow_label: 0,
                sgid_index: self.gid_index,
                hop_limit: 64,
                traffic_class,
            },
            dlid: to.lid,
            sl: service_level,
            src_path_bits: 0,
            static_rate: 0,
            is_global: u8::from(self.needs_grh || !self.location.shares_subnet(to)),
            port_num: self.number,
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { wire, lid, gid, pkey } = self.location;
        write!(f, "{wire}, MTU {}, GID {} ({})", self.mtu, self.gid_index, gid.to_canonical())?;
        if wire == Wire::InfiniBand {
            write!(f, ", LID {lid}, P_Key {pkey}")?;
        }
        let clock = if self.device.clock().is_some() { "device" } else { "software" };
        write!(f, ", {clock} timestamps")?;
        if self.device.is_software {
            write!(f, "; a software device, used only when named")?;
        }
        Ok(())
    }
}

fn choose_partition(
    device: &Device,
    port: u8,
    attributes: &ibv_port_attr,
    values: &Values,
) -> Result<(u16, Pkey), Error> {
    let table = (0..attributes.pkey_tbl_len).filter_map(|index| {
        let mut key = 0;
        // SAFETY: the context is open.
        check(unsafe { ibv_query_pkey(device.context.as_ptr(), port, index.into(), &mut key) }).ok()?;
        Some((index, Pkey(u16::from_be(key))))
    });
    let wanted = Pkey::parse(values.text("pkey")).map_err(Error::new)?;
    Pkey::choose(table, wanted).ok_or_else(|| match wanted {
        Some(key) => Error::new(format!("the port is not in the partition {key}; check ud.pkey")),
        None => Error::new("the port is in no partition; check the subnet manager"),
    })
}

fn is_roce_v2(device: &str, port: u8, gid_index: u8) -> bool {
    let file = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/types/{gid_index}");
    std::fs::read_to_string(file).is_ok_and(|kind| kind.trim_end() == "RoCE v2")
}

/// The entry of a port's GID table, unless it is empty.
fn locate(device: &Device, port: u8, attributes: &ibv_port_attr, index: u8, pkey: Pkey) -> Option<Location> {
    let mut gid = ibv_gid { raw: [0; 16] };
    // SAFETY: the context is open, and any sixteen bytes are a GID.
    let gid = unsafe {
        check(ibv_query_gid(device.context.as_ptr(), port, index.into(), &mut gid)).ok()?;
        Ipv6Addr::from(gid.raw)
    };
    if gid.is_unspecified() || gid == Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0) {
        return None;
    }
    let wire = match gid.to_ipv4_mapped() {
        _ if attributes.link_layer != LINK_LAYER_ETHERNET => Wire::InfiniBand,
        _ if !is_roce_v2(&device.name, port, index) => Wire::RoceV1,
        Some(_) => Wire::RoceV2Ipv4,
        None => Wire::RoceV2Ipv6,
    };
    Some(Location { wire, lid: attributes.lid, gid, pkey })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(wire: Wire, gid: &str) -> Location {
        Location { wire, lid: 1, gid: gid.parse().unwrap(), pkey: Pkey(0xffff) }
    }

    #[test]
    fn routable_roce_v2_is_preferred() {
        let best_first = [
            at(Wire::RoceV2Ipv4, "::ffff:192.0.2.1"),
            at(Wire::RoceV2Ipv6, "2001:db8::1"),
            at(Wire::RoceV2Ipv6, "fe80::1"),
            at(Wire::RoceV1, "::ffff:192.0.2.1"),
        ];
        assert!(best_first.is_sorted_by(|better, worse| better.preference() < worse.preference()));
        assert!(at(Wire::RoceV2Ipv4, "::ffff:169.254.0.1").preference() > best_first[1].preference());
    }

    #[test]
    fn only_infiniband_within_a_subnet_goes_by_lid() {
        let here = at(Wire::InfiniBand, "fe80::1");
        assert!(here.shares_subnet(&at(Wire::InfiniBand, "fe80::2")));
        assert!(!here.shares_subnet(&at(Wire::InfiniBand, "fec0:0:0:1::2")));
        assert!(!at(Wire::RoceV1, "fe80::1").shares_subnet(&at(Wire::RoceV1, "fe80::2")));
    }
}
