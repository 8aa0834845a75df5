//! Opening a module for each interface.

use std::sync::Arc;

use rankwire_connect::{Host, PortRange, Rail, Selection};
use rankwire_ptl::{Component, Error, Module, Parameter, Profile, Resource, Site, Values};

use crate::config::{Config, NAME, PARAMETERS};
use crate::links::Links;
use crate::module::TcpModule;
use crate::replay::Budget;
use crate::stripe::Striper;

const PRIORITY: u32 = 40;
/// On loopback, asking takes as long as sending 64 KiB, so it costs a shorter message over 6%.
const LOOPBACK_EAGER_LIMIT: usize = (1 << 20) - 1;

/// The `tcp` component.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tcp;

impl Component for Tcp {
    fn name(&self) -> &'static str {
        NAME
    }

    fn about(&self) -> &'static str {
        "TCP over IPv4 and IPv6, with a module for each interface"
    }

    fn parameters(&self) -> &'static [Parameter] {
        PARAMETERS
    }

    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        selection(values).resources()
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        let mut config = Config::new(values)?;
        if site.one_host && site.job_size == 1 && !site.named {
            return Ok(Vec::new());
        }
        let host = Arc::new(Host::survey(&selection(values), PortRange::of(values), site)?);
        let striper = (host.rails.len() > 1).then(Striper::default);
        let heals = site.links.heal && (!site.one_host || site.links.inside_host);
        config.has_detours = heals && striper.is_some();
        let budget = Budget::new(site.links.replay_budget);
        let open = |(index, rail): (u16, &Rail)| {
            let mut profile = Profile::new(NAME, &rail.name, PRIORITY);
            // With no second rail to spread it over, a message of medium length gains nothing by asking.
            let scale = if striper.is_none() && !values.is_set("eager_limit") { 4 } else { 1 };
            profile.eager_limit = scale * values.number("eager_limit");
            if site.one_host && !values.is_set("eager_limit") {
                profile.eager_limit = LOOPBACK_EAGER_LIMIT;
            }
            // With no second rail to share a message with, longer writes are only cheaper.
            let scale = if striper.is_none() && !values.is_set("frag_size") { 4 } else { 1 };
            profile.frag_size = scale * values.number("frag_size");
            // The modules share it.
            profile.replay_budget = if heals && index == 0 { site.links.replay_budget } else { 0 };
            let striper = striper.as_ref().map(|striper| striper.for_module(index));
            let links = Links::new(&config, site.local_size, striper, budget.clone());
            let module = TcpModule::open(profile, &config, site, (&host, index.into()), links)?;
            Ok(Box::new(module) as Box<dyn Module>)
        };
        (0..).zip(&host.rails).map(open).collect()
    }
}

fn selection(values: &Values) -> Selection<'_> {
    Selection { limit: values.number("max_modules"), joined: false, ..Selection::of(values) }
}
