//! What a run of the suite tests.

use std::process::Command;
use std::sync::Arc;

use crate::{Component, Directory, LinkPolicy, Module, Site, Values};

/// A component with its settings. Rank 0 is on side 0, and every other rank on side 1.
#[derive(Clone)]
pub struct Setup {
    component: Arc<dyn Component>,
    sides: [Values; 2],
    links: [LinkPolicy; 2],
    pub(super) one_host: bool,
    pub(super) has_domain: bool,
    test: Option<&'static str>,
}

impl Setup {
    /// The component at its defaults, asked for by name, in a job on one host.
    pub fn new(component: impl Component + 'static) -> Self {
        let values = Values::new(component.name(), component.parameters());
        let sides = [values.clone(), values];
        let links = Default::default();
        Self { component: Arc::new(component), sides, links, one_host: true, has_domain: false, test: None }
    }

    /// Sets a parameter, named without its component, on both sides.
    pub fn set(self, name: &str, value: &str) -> Self {
        self.set_side(0, name, value).set_side(1, name, value)
    }

    /// Sets a parameter on side 0 or 1.
    pub fn set_side(mut self, side: usize, name: &str, value: &str) -> Self {
        self.sides[side].set(name, value).unwrap_or_else(|error| panic!("{error}"));
        self
    }

    /// Has links encrypt and heal although they stay inside the host, and then lets `edit` change each side's policy.
    pub fn with_links(mut self, edit: impl Fn(usize, &mut LinkPolicy)) -> Self {
        for (side, policy) in self.links.iter_mut().enumerate() {
            policy.inside_host = true;
            edit(side, policy);
        }
        self
    }

    /// Tells the modules that each rank has a host of its own.
    pub fn across_hosts(self) -> Self {
        Self { one_host: false, ..self }
    }

    /// Demands a memory domain that serves large messages. Otherwise one is tested if it is there.
    pub fn with_domain(self) -> Self {
        Self { has_domain: true, ..self }
    }

    /// Names the running test by its full path, so that a case can have a process to itself.
    #[doc(hidden)]
    pub fn in_test(self, path: &'static str) -> Self {
        Self { test: path.split_once("::").map(|(_, test)| test), ..self }
    }

    /// The first module that the component opens for a rank.
    pub(super) fn open(&self, rank: usize, size: usize, directory: Arc<dyn Directory>) -> Box<dyn Module> {
        let mut site = Site::new(directory, size as u32);
        site.named = true;
        site.links = self.links[rank.min(1)];
        site.one_host = self.one_host;
        site.local_size = if self.one_host { site.job_size } else { 1 };
        let modules = self.component.open(&self.sides[rank.min(1)], &site);
        let modules = modules.unwrap_or_else(|error| panic!("rank {rank} cannot open a module: {error}"));
        modules.into_iter().next().expect("a component that is named opens a module or fails")
    }

    /// Runs `case` in a process where no other test runs.
    pub(super) fn alone(&self, case: impl FnOnce()) {
        const MARK: &str = "PTL_CONFORMANCE_ALONE";
        let Some(test) = self.test.filter(|_| std::env::var_os(MARK).is_none()) else { return case() };
        let mut command = Command::new(std::env::current_exe().expect("the test has an executable"));
        let output = command.args([test, "--exact", "--include-ignored"]).env(MARK, "1").output();
        let output = output.expect("the test can start itself");
        let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && text.contains(" 1 passed"), "{}\n{text}", output.status);
    }
}
