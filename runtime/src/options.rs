//! The transports and parameters that a world starts with.

use std::sync::Arc;

use rankwire_connect::adapter;
use rankwire_p2p::{Error, ErrorKind};
use rankwire_ptl::{Component, LinkPolicy, Module, Registry, Settings, Site};

/// The variable that lists the transports to use.
pub const PTL_VARIABLE: &str = "RANKWIRE_PTL";

/// What a program asks for, on top of the environment. Mistakes show in [`Options::resolve`].
#[derive(Clone, Default)]
pub struct Options {
    /// Transports beside the built-in ones.
    pub components: Vec<Arc<dyn Component>>,
    /// A list such as `shm,tcp`, in place of `RANKWIRE_PTL`.
    pub transports: Option<String>,
    /// Values for parameters named `component.name`.
    pub values: Vec<(String, String)>,
    /// The cores that a job of threads chooses its collectives for, if not one for each rank.
    pub local_cores: Option<u32>,
}

/// Options that were checked.
#[derive(Clone)]
pub struct Setup {
    /// Every transport that is known.
    pub registry: Registry,
    /// Every parameter: the runtime's own first, then those of each transport.
    pub settings: Settings,
    /// The transports that were asked for by name, if any were.
    pub named: Option<Vec<&'static str>>,
}

fn bad_setting(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Setting, cause.to_string())
}

impl Options {
    /// Reads the environment, applies these options over it, and checks all of it.
    pub fn resolve(&self) -> Result<Setup, Error> {
        let built_in: [Arc<dyn Component>; 5] = [
            Arc::new(rankwire_ptl_shm::Shm),
            Arc::new(rankwire_ptl_tcp::Tcp),
            Arc::new(rankwire_ptl_ud::Udp),
            Arc::new(rankwire_ptl_ud::Ud),
            Arc::new(rankwire_ptl_fabric::Fabric),
        ];
        let (mut registry, mut settings) = (Registry::default(), Settings::default());
        rankwire_p2p::declare_parameters(&mut settings);
        settings.declare("coll", rankwire_coll::PARAMETERS);
        for component in built_in.into_iter().chain(self.components.iter().cloned()) {
            let (name, table) = (component.name(), component.parameters());
            registry.add(component).map_err(bad_setting)?;
            if settings.iter().any(|values| values.component() == name) {
                return Err(bad_setting(format!(
                    "a transport cannot be named {name}, as rankwire's own parameters are"
                )));
            }
            settings.declare(name, table);
        }
        let environment = std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RANKWIRE_"))
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
        settings.read_environment(environment).map_err(bad_setting)?;
        for (name, value) in &self.values {
            settings.set(name, value).map_err(bad_setting)?;
        }
        let from_environment = || std::env::var_os(PTL_VARIABLE).filter(|list| !list.is_empty());
        let list =
            self.transports.clone().or_else(|| Some(from_environment()?.to_string_lossy().into_owned()));
        let chosen = list.map(|list| registry.select(&list)).transpose().map_err(bad_setting)?;
        let named = chosen.map(|chosen| chosen.into_iter().map(Component::name).collect());
        Ok(Setup { registry, settings, named })
    }
}

impl Setup {
    /// What the parameters ask of links between hosts, and of ports.
    pub fn link_policy(&self) -> LinkPolicy {
        LinkPolicy::new(self.settings.of("link"), self.settings.of("pml").number("budget"))
    }

    /// Opens the modules of the transports that were named, or else of all that suit the site.
    pub(crate) fn open(&self, site: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        self.open_only(site, |_| true)
    }

    /// As [`Setup::open`], for the transports whose names are `wanted`.
    pub(crate) fn open_only(
        &self,
        site: &Site,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Box<dyn Module>>, Error> {
        let mut site = site.clone();
        (site.named, site.links) = (self.named.is_some(), self.link_policy());
        let (mut modules, mut causes) = (Vec::new(), Vec::new());
        for component in self.registry.iter() {
            let name = component.name();
            if self.named.as_ref().is_some_and(|named| !named.contains(&name)) {
                continue;
            }
            if !wanted(name) {
                causes.push(format!("{name}: it does not reach the peer"));
                continue;
            }
            let values = self.settings.of(name);
            let insisted = site.named || values.parameters().iter().any(|row| values.is_set(row.name));
            match component.open(values, &site) {
                Ok(opened) if opened.is_empty() && site.named => {
                    return Err(bad_setting(format!(
                        "transport {name} has no usable resource; see `rankwire info`"
                    )));
                }
                Ok(opened) => modules.extend(opened),
                Err(cause) if insisted => {
                    return Err(bad_setting(format!("transport {name} cannot be used: {cause}")));
                }
                Err(cause) => causes.push(format!("{name}: {cause}")),
            }
        }
        if modules.is_empty() {
            return Err(Error::new(
                ErrorKind::System,
                format!("no transport can be used: {}", causes.join("; ")),
            ));
        }
        if !site.named && !site.one_host {
            self.mention_idle_adapter(&site, &modules, &causes);
        }
        Ok(modules)
    }

    /// Says why TCP is the best that a rank has for other hosts, if it has an RDMA port.
    fn mention_idle_adapter(&self, site: &Site, modules: &[Box<dyn Module>], causes: &[String]) {
        let between_hosts = modules.iter().map(|module| module.profile()).filter(|it| it.component != "shm");
        if between_hosts.max_by_key(|it| it.priority).is_none_or(|best| best.component != "tcp") {
            return;
        }
        let Some(port) = adapter::active().into_iter().next() else { return };
        let reason = |component: &dyn Component| {
            let name = component.name();
            let failure = causes.iter().find(|cause| cause.starts_with(&format!("{name}:"))).cloned();
            failure.or_else(|| Some(format!("{name}: {}", component.query(self.settings.of(name)).err()?)))
        };
        let drivers = self.registry.iter().filter(|it| ["fabric", "ud"].contains(&it.name()));
        let reasons = drivers.filter_map(reason).collect::<Vec<_>>().join("; ");
        site.directory
            .mention_idle_adapter(&format!("it uses TCP although port {port} is active; {reasons}"));
    }
}
