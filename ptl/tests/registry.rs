//! A transport from another crate joins the registry like one of ours.

use std::sync::Arc;

use rankwire_ptl::{Component, Error, Kind, Module, Parameter, Registry, Resource, Settings, Site, Values};

struct Pigeon(&'static str);

impl Component for Pigeon {
    fn name(&self) -> &'static str {
        self.0
    }

    fn about(&self) -> &'static str {
        "Frames on paper."
    }

    fn parameters(&self) -> &'static [Parameter] {
        const TABLE: &[Parameter] = &[Parameter::new("loft", Kind::Text, "roof", "Where the birds live.")];
        TABLE
    }

    fn query(&self, values: &Values) -> Result<Vec<Resource>, Error> {
        Ok(vec![Resource::new(values.text("loft"), "no birds").reject("it is empty")])
    }

    fn open(&self, _: &Values, _: &Site) -> Result<Vec<Box<dyn Module>>, Error> {
        Ok(Vec::new())
    }
}

#[test]
fn an_outside_component_is_added_selected_and_set() {
    let mut registry = Registry::default();
    registry.add(Arc::new(Pigeon("pigeon"))).unwrap();
    registry.add(Arc::new(Pigeon("dove"))).unwrap();
    let [pigeon] = registry.select(" pigeon,pigeon").unwrap()[..] else { panic!("one was selected") };
    let mut settings = Settings::default();
    settings.declare(pigeon.name(), pigeon.parameters());
    settings.set("pigeon.loft", "barn").unwrap();
    assert_eq!(pigeon.query(settings.of("pigeon")).unwrap()[0].name, "barn");
    assert!(registry.select("pidgeon").err().unwrap().to_string().contains("the nearest is pigeon"));
}

#[test]
fn a_taken_or_malformed_name_is_refused() {
    let mut registry = Registry::default();
    registry.add(Arc::new(Pigeon("pigeon"))).unwrap();
    for name in ["pigeon", "", "Pigeon", "rock_dove"] {
        assert!(registry.add(Arc::new(Pigeon(name))).is_err(), "{name:?}");
    }
}
