//! Opening a module for each interface.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;
use rankwire_ptl::{Component, Error, Module, Parameter, Profile, Resource, Site, Values};
use socket2::Socket;

use crate::config::{Config, PARAMETERS};
use crate::greeting::{Local, Terms};
use crate::interface::{self, Interface};
use crate::module::TcpModule;
use crate::route::{Host, MAX_ADDRESSES, Rail};
use crate::stripe::Striper;
use crate::{NAME, socket};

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
        Ok(choose(interface::all()?, values)?.iter().map(Interface::resource).collect())
    }

    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        let config = Config::new(values)?;
        if site.one_host && site.job_size == 1 && !site.named {
            return Ok(Vec::new());
        }
        let host = Arc::new(survey(values, site)?);
        let striper = (host.rails.len() > 1).then(Striper::default);
        let open = |(index, rail): (u16, &Rail)| {
            let mut profile = Profile::new(NAME, &rail.name, PRIORITY);
            // With no second rail to spread it over, a message of medium length gains nothing by asking.
            let scale = if striper.is_none() && !values.is_set("eager_limit") { 4 } else { 1 };
            profile.eager_limit = scale * values.number("eager_limit");
            if site.one_host && !values.is_set("eager_limit") {
                profile.eager_limit = LOOPBACK_EAGER_LIMIT;
            }
            // With no second rail to share a message with, longer writes are only cheaper.
            let scale = if site.one_host && !values.is_set("frag_size") { 4 } else { 1 };
            profile.frag_size = scale * values.number("frag_size");
            let terms = Terms { module: index, probe_seconds: config.probe_seconds() };
            let local = Local { site: site.clone(), config: config.clone(), terms };
            let striper = striper.as_ref().map(|striper| striper.for_module(index));
            let module = listen(rail, index == 0, &config)
                .and_then(|listeners| TcpModule::new(profile, local, host.clone(), striper, listeners));
            match module {
                Ok(module) => Ok(Box::new(module) as Box<dyn Module>),
                Err(error) => Err(Error::during(
                    format_args!("cannot listen on {}", rail.name),
                    socket::explain(&error, site.job_size),
                )),
            }
        };
        (0..).zip(&host.rails).map(open).collect()
    }
}

/// Applies the parameters to this host's interfaces.
fn choose(found: Vec<Interface>, values: &Values) -> Result<Vec<Interface>, Error> {
    let mut found = interface::choose(found, values.text("if_include"), values.text("if_exclude"))?;
    let outward = found.iter_mut().filter(|interface| interface.rejected.is_none() && !interface.loopback);
    for interface in outward.skip(values.number("max_modules")) {
        interface.rejected = Some("max_modules is reached".to_owned());
    }
    Ok(found)
}

/// Finds the interfaces to open modules on.
fn survey(values: &Values, site: &Site) -> Result<Host, Error> {
    let mut host = Host::default();
    // A job on one host needs no list, but a name that matches nothing is a mistake there too.
    if !site.one_host || !values.text("if_include").is_empty() {
        let found = interface::all()?;
        host.addresses = found.iter().flat_map(|interface| &interface.addresses).map(IpNet::addr).collect();
        let found = choose(found, values)?;
        if found.iter().all(|interface| interface.rejected.is_some()) {
            return Err(none_usable(&found, values));
        }
        let usable = found.into_iter().filter(|interface| !site.one_host && interface.rejected.is_none());
        host.rails = usable.filter_map(rail).collect();
    }
    if host.rails.is_empty() {
        host.rails.push(Rail { name: "lo".to_owned(), ..Rail::default() });
    }
    Ok(host)
}

/// The rail of an interface that may lead to other hosts.
fn rail(Interface { name, mut addresses, loopback, .. }: Interface) -> Option<Rail> {
    addresses.truncate(MAX_ADDRESSES);
    let scoped = addresses.iter().any(|net| interface::is_link_local(net.addr()));
    let scope = if scoped { nix::net::if_::if_nametoindex(name.as_str()).ok()? } else { 0 };
    (!loopback).then_some(Rail { name, addresses, scope })
}

fn none_usable(found: &[Interface], values: &Values) -> Error {
    let mut message = "no network interface is usable".to_owned();
    for name in ["if_include", "if_exclude"].into_iter().filter(|name| values.is_set(name)) {
        message += &format!(", with tcp.{name}={}", values.text(name));
    }
    for Resource { name, detail, rejected, .. } in found.iter().map(Interface::resource) {
        message += &format!("; {name} ({detail}): {}", rejected.unwrap_or_default());
    }
    Error::new(message)
}

/// Listens on each address of `rail`, and for the first module on loopback too.
fn listen(rail: &Rail, first: bool, config: &Config) -> io::Result<Vec<(Socket, SocketAddr)>> {
    let at = |ip: IpAddr| socket::listen(rail.scoped(SocketAddr::new(ip, 0)), config);
    let mut listeners = rail.addresses.iter().map(|net| at(net.addr())).collect::<io::Result<Vec<_>>>()?;
    if first {
        let absent = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT))
        };
        match at(Ipv4Addr::LOCALHOST.into())
            .or_else(|error| if absent(&error) { at(Ipv6Addr::LOCALHOST.into()) } else { Err(error) })
        {
            Ok(listener) => listeners.push(listener),
            Err(error) if absent(&error) && !listeners.is_empty() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(listeners)
}
