//! A process's address: its host, and the addresses of its modules.

use rankwire_bootstrap::host_key;
use rankwire_ptl::{Error, Module, WIRE_VERSION, handshake};
use serde::{Deserialize, Serialize};

/// What a process tells its peers, after the wire version.
#[derive(Serialize, Deserialize)]
pub(crate) struct Address {
    pub host_key: [u8; 24],
    pub host: String,
    pub modules: Vec<(String, Vec<u8>)>,
}

impl Address {
    pub fn new(host: &str, modules: &[Box<dyn Module>]) -> Self {
        let modules =
            modules.iter().map(|module| (module.profile().component.into(), module.address())).collect();
        Self { host_key: host_key(), host: host.into(), modules }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, WIRE_VERSION.to_le_bytes().to_vec()).expect("a vector takes any address")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let damaged = || Error::new("its address is damaged");
        let (version, address) = bytes.split_first_chunk().ok_or_else(damaged)?;
        handshake::check_version(u32::from_le_bytes(*version))?;
        postcard::from_bytes(address).map_err(|_| damaged())
    }
}
