//! What the user wants of links between hosts, whichever transport makes them.

use crate::{Kind, Parameter, Values};

/// The parameters `link.*`. Transports over IP follow them, and those over shared memory and RDMA do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkPolicy {
    /// Whether traffic is encrypted and authenticated.
    pub encrypt: bool,
    /// Whether a broken connection is dialled again.
    pub heal: bool,
    /// Whether both also hold for a peer on this host.
    pub inside_host: bool,
    /// The bytes that a transport may keep, for all its links, in order to send them again.
    pub replay_budget: usize,
}

impl LinkPolicy {
    /// The parameters.
    pub const PARAMETERS: &[Parameter] = &[
        Parameter::new(
            "encrypt",
            Kind::Flag,
            "true",
            "Encrypt and authenticate what tcp, udp and ports carry between hosts. Both ends need the same value.",
        ),
        Parameter::new(
            "heal",
            Kind::Flag,
            "true",
            "When a connection of tcp or udp between hosts breaks, dial again and go on where it stopped.",
        ),
        Parameter::new(
            "inside_host",
            Kind::Flag,
            "false",
            "Also encrypt and heal what tcp and udp carry inside a host.",
        ),
    ];

    /// Reads the parameters. A quarter of the rank's memory `budget` is for replay.
    pub fn new(values: &Values, budget: usize) -> Self {
        Self {
            encrypt: values.flag("encrypt"),
            heal: values.flag("heal"),
            inside_host: values.flag("inside_host"),
            replay_budget: budget / 4,
        }
    }
}

impl Default for LinkPolicy {
    fn default() -> Self {
        Self { encrypt: true, heal: true, inside_host: false, replay_budget: 6 << 20 }
    }
}
