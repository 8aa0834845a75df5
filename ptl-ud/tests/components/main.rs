//! Both components, as a program sees them.

mod udp;
#[cfg(feature = "verbs")]
mod verbs;

use std::sync::Arc;

use rankwire_ptl::conformance::{Frame, Rig, Setup};
use rankwire_ptl::{Clock, Component, Direction, Directory, Error, Identity, Peer, PeerId, Site, Values};

struct Nobody;

impl Directory for Nobody {
    fn peer(&self, _: PeerId) -> Result<Arc<Peer>, Error> {
        Err(Error::new("there is no such peer"))
    }

    fn identify(&self, _: Identity) -> Option<Arc<Peer>> {
        None
    }
}

/// The resources of the modules that a component opens. Unless named, it is in a job between hosts.
fn open(component: &dyn Component, named: bool, settings: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let mut values = Values::new(component.name(), component.parameters());
    settings.iter().for_each(|(name, value)| values.set(name, value).unwrap());
    let mut site = Site::new(Arc::new(Nobody), 2);
    (site.named, site.one_host) = (named, named);
    let modules = component.open(&values, &site).map_err(|error| error.to_string())?;
    Ok(modules.iter().map(|module| module.profile().resource.clone()).collect())
}

/// Each frame gets one stamp at each end, in order, whether it is whole, gathered or placed.
fn stamps_each_frame(setup: Setup) -> Rig {
    let mut rig = Rig::pair(&setup.set("timestamps", "true"));
    for placing in [false, true] {
        rig[1].sink.placing = placing;
        let frames = [0, 100, 200_000, 8, 9].map(|len| Frame::numbered(len, len));
        for frame in &frames {
            rig.send(0, 1, frame, frame.payload.len() < 9);
        }
        rig.expect(0, 1, &frames);
        rig.settle();
        let [sent, received] = [(0, Direction::Sent), (1, Direction::Received)].map(|(rank, direction)| {
            let stamps = rig[rank].module().take_timestamps();
            let seen: Vec<_> = stamps.iter().map(|at| (at.peer, at.header, at.direction, at.clock)).collect();
            let due = |frame: &Frame| (PeerId(1 - rank as u32), frame.header, direction, Clock::Software);
            assert_eq!(seen, frames.iter().map(due).collect::<Vec<_>>());
            stamps
        });
        assert!(
            [sent, received]
                .iter()
                .all(|stamps| stamps.is_sorted_by_key(|at| at.nanos) && stamps[0].nanos > 0)
        );
    }
    rig
}

#[test]
#[cfg(not(feature = "verbs"))]
fn without_its_feature_ud_says_how_to_build_it() {
    assert_eq!(open(&rankwire_ptl_ud::Ud, false, &[]), Ok(Vec::new()));
    assert!(open(&rankwire_ptl_ud::Ud, true, &[]).unwrap_err().contains("--features verbs"));
}
