//! The one list of all features.

use crate::{
    alert::AlertEraser,
    destination::Destinations,
    erasing::{Erasable, Eraser},
    handler::Handlers,
    inbound::InboundSources,
    poller::Pollers,
    reducer::Reducers,
    runtime::Feature,
    schedule::Schedules,
    sink::Sinks,
    timer::Timers,
};

type Listed = (Box<dyn Feature>, Option<&'static dyn Eraser>);

/// Each feature adds to the status and erases in this order, so one that builds on another comes after it.
fn features() -> Vec<Listed> {
    vec![
        listed::<Handlers>(),
        listed::<Reducers>(),
        listed::<Destinations>(),
        listed::<InboundSources>(),
        listed::<Pollers>(),
        listed::<Sinks>(),
        listed::<Timers>(),
        listed::<Schedules>(),
    ]
}

fn listed<F: Erasable + Default>() -> Listed {
    (Box::<F>::default(), F::ERASER)
}

pub(super) fn all() -> Vec<Box<dyn Feature>> {
    features().into_iter().map(|(feature, _)| feature).collect()
}

/// Returns each feature's eraser. Alerts have one too, although they have no `Feature`.
pub(crate) fn erasers() -> Vec<&'static dyn Eraser> {
    features().into_iter().filter_map(|(_, eraser)| eraser).chain([&AlertEraser as _]).collect()
}
