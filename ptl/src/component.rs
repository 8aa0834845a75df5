//! Kinds of transport, and the list of those that a program knows.

use std::sync::Arc;

use crate::{Directory, Error, LinkPolicy, Module, Parameter, Profile, Values};

/// Where modules are being opened.
#[derive(Clone)]
#[non_exhaustive]
pub struct Site {
    /// Finds peers, those that dial us included.
    pub directory: Arc<dyn Directory>,
    /// Whether every peer is on this host, so that a module listens on loopback only.
    pub one_host: bool,
    /// The number of ranks in the job.
    pub job_size: u32,
    /// The number of those that are on this host.
    pub local_size: u32,
    /// Whether ranks outnumber cores here, so that a peer is often not running.
    pub crowded: bool,
    /// Whether the user asked for this component by name.
    pub named: bool,
    /// The process that all of the job's ranks on this host descend from, if known.
    pub agent_pid: Option<u32>,
    /// What the user wants of links between hosts.
    pub links: LinkPolicy,
}

impl Site {
    /// A site for a job of `size` ranks on one host.
    pub fn new(directory: Arc<dyn Directory>, size: u32) -> Self {
        Self {
            directory,
            one_host: true,
            job_size: size,
            local_size: size,
            crowded: false,
            named: false,
            agent_pid: None,
            links: LinkPolicy::default(),
        }
    }

    /// Tells the user that a module on an RDMA adapter cannot make a link, which a slower transport will now carry.
    pub fn mention_fallback(&self, module: &Profile, cause: &Error) {
        if !self.named {
            let Profile { component, resource, .. } = module;
            self.directory
                .mention_idle_adapter(&format!("{component} on {resource} does not reach a peer: {cause}"));
        }
    }
}

/// An interface, port or provider that a component found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// Its name.
    pub name: String,
    /// Its addresses or limits, for people.
    pub detail: String,
    /// Why it will not be used, if so.
    pub rejected: Option<String>,
}

impl Resource {
    /// A resource that can be used.
    pub fn new(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), detail: detail.into(), rejected: None }
    }

    /// The same resource, with the reason why it will not be used.
    pub fn reject(self, reason: impl Into<String>) -> Self {
        Self { rejected: Some(reason.into()), ..self }
    }
}

/// A kind of transport.
pub trait Component: Send + Sync {
    /// Its name in `--ptl` and before its parameters: lower-case letters and digits.
    fn name(&self) -> &'static str;

    /// One line on what it is.
    fn about(&self) -> &'static str;

    /// Its parameters.
    fn parameters(&self) -> &'static [Parameter];

    /// Lists its resources, or says why it has none.
    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error>;

    /// Opens a module for each usable resource.
    ///
    /// Every rank calls this at start-up, so unless [`Site::named`] is set, a component that would
    /// not be chosen at this site returns no module, at once. An error ends start-up if the
    /// component was named, or if one of its parameters was set.
    fn open(&self, values: &Values, site: &Site) -> Result<Vec<Box<dyn Module>>, Error>;
}

/// The components that a program knows.
#[derive(Clone, Default)]
pub struct Registry(Vec<Arc<dyn Component>>);

impl Registry {
    /// Adds a component, unless its name is malformed or taken.
    pub fn add(&mut self, component: Arc<dyn Component>) -> Result<(), Error> {
        let name = component.name();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
            return Err(Error::new(format!(
                "the transport name {name:?} is not lower-case letters and digits"
            )));
        }
        if self.iter().any(|known| known.name() == name) {
            return Err(Error::new(format!("there already is a transport named {name}")));
        }
        self.0.push(component);
        Ok(())
    }

    /// The components, in the order they were added.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Component> {
        self.0.iter().map(|component| &**component)
    }

    /// The components in a list such as `shm,tcp`, each once.
    pub fn select(&self, list: &str) -> Result<Vec<&dyn Component>, Error> {
        let names: Vec<_> = self.iter().map(Component::name).collect();
        let wanted: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        let known = names.join(", ");
        if wanted.is_empty() {
            return Err(Error::new(format!("the list of transports is empty; choose from {known}")));
        }
        if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
            let guess = crate::nearest(name, names.iter().copied()).unwrap_or_default();
            return Err(Error::new(format!(
                "unknown transport {name:?}; the nearest is {guess} (there are {known})"
            )));
        }
        Ok(self.iter().filter(|component| wanted.contains(&component.name())).collect())
    }
}
