//! The figures that `rankwire status` shows of a rank, as performance variables.

use crate::abi::*;
use crate::library;

#[derive(Clone)]
pub struct Figure {
    /// `component.name`.
    pub name: String,
    /// An `MPI_T_PVAR_CLASS` constant.
    pub class: c_int,
    pub help: String,
    pub value: u64,
}

/// The figures of the queues, and then those of the transports that are open.
pub fn all() -> Vec<Figure> {
    let ([posted, unexpected], counters) = library::worker().map_or_else(
        |_| Default::default(),
        |worker| {
            worker.with(|pml| {
                let modules =
                    pml.modules().iter().map(|module| (module.profile().component, module.counters()));
                let (depths, counters): (_, Vec<_>) = (pml.depths(), modules.collect());
                ([(depths.posted, depths.posted_peak), (depths.unexpected, depths.unexpected_peak)], counters)
            })
        },
    );
    let mut figures = Vec::new();
    for (name, what, (depth, peak)) in [
        ("posted", "receives that wait for a message", posted),
        ("unexpected", "messages that wait for a receive", unexpected),
    ] {
        let figure = |name, class, help, value: usize| Figure { name, class, help, value: value as u64 };
        figures.extend([
            figure(format!("pml.{name}"), MPI_T_PVAR_CLASS_LEVEL, format!("The {what}."), depth),
            figure(
                format!("pml.{name}_peak"),
                MPI_T_PVAR_CLASS_HIGHWATERMARK,
                format!("The most {what}."),
                peak,
            ),
        ]);
    }
    for (component, counters) in counters {
        for counter in counters {
            let name = format!("{component}.{}", counter.name);
            if let Some(figure) = figures.iter_mut().find(|figure| figure.name == name) {
                figure.value += counter.value;
            } else {
                let class = if counter.is_level { MPI_T_PVAR_CLASS_LEVEL } else { MPI_T_PVAR_CLASS_COUNTER };
                let help = format!(
                    "The figure {} of the transport {component}, over all its modules.",
                    counter.name
                );
                figures.push(Figure { name, class, help, value: counter.value });
            }
        }
    }
    figures
}

/// The value of one of them now.
pub fn value(name: &str) -> Result<u64> {
    let found = all().into_iter().find(|figure| figure.name == name).map(|figure| figure.value);
    found.ok_or_else(|| {
        Error::new(MPI_T_ERR_NOT_ACCESSIBLE, format_args!("the transport of {name} is closed"))
    })
}
