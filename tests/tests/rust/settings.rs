use rankwire::ptl::{self, Component, Kind, Module, Parameter, Resource, Site, Values};
use rankwire::{Builder, ErrorKind, Result};

use crate::assert_fails;

fn start(builder: Builder) -> Result<Vec<()>> {
    builder.run_local(2, |world| world.barrier())
}

#[test]
fn a_mistake_in_the_settings_names_the_nearest_right_one() {
    assert_fails(start(Builder::new().set("tcp.sndbuff", 4096)), ErrorKind::Setting, "tcp.sndbuf");
    assert_fails(start(Builder::new().transports("smh")), ErrorKind::Setting, "shm");
}

/// A transport that refuses to open, with the value of its parameter.
struct Pigeon;

impl Component for Pigeon {
    fn name(&self) -> &'static str {
        "pigeon"
    }

    fn about(&self) -> &'static str {
        "A transport from another crate."
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[Parameter::new("load", Kind::Size(1, 1 << 20), "1", "What one bird carries.")] }
    }

    fn query(&self, _: &Values) -> Result<Vec<Resource>, ptl::Error> {
        Ok(Vec::new())
    }

    fn open(&self, values: &Values, _: &Site) -> Result<Vec<Box<dyn Module>>, ptl::Error> {
        Err(ptl::Error::new(format!("{} bytes are too heavy", values.number("load"))))
    }
}

#[test]
fn an_outside_component_is_chosen_and_set_like_a_built_in_one() {
    let builder = Builder::new().component(Pigeon);
    assert_eq!(start(builder.clone()).unwrap().len(), 2);
    let insisting = builder.transports("pigeon").set("pigeon.load", "2KiB");
    assert_fails(start(insisting), ErrorKind::Setting, "pigeon cannot be used: 2048 bytes are too heavy");
}
