use std::{
    future::pending,
    sync::{Arc, atomic::AtomicI64},
    time::Instant,
};

use tokio::sync::watch;

use crate::store::numbering::Pulse;

/// What a lane hears from its worker.
pub(crate) struct Signals {
    pub(crate) pulse: watch::Receiver<Pulse>,
    pub(crate) orders: watch::Receiver<Orders>,
    /// Whether even a cursor that passed nothing of concern must be recorded at once.
    pub(crate) eager: bool,
    /// Where an observer's lane tells its worker how many checkpoints it has committed.
    pub(crate) checkpoints: Arc<AtomicI64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Orders {
    pub(crate) paused: bool,
    /// Read no further than this.
    pub(crate) ceiling: Option<i64>,
    /// An operator's limit on a replay, in events a second.
    pub(crate) rate: Option<u32>,
    pub(crate) leave: Option<Leave>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    /// The lane has been wanted elsewhere since then. No run is cut short for it.
    WhenConvenient(Instant),
    /// The worker is stopping. Runs that are still going then are cut short.
    By(Instant),
}

impl Leave {
    pub(crate) fn deadline(self) -> Option<Instant> {
        match self {
            Self::WhenConvenient(_) => None,
            Self::By(deadline) => Some(deadline),
        }
    }
}

impl Signals {
    /// Waits for a signal, or until the given time.
    pub(crate) async fn changed(&mut self, until: Option<Instant>) {
        tokio::select! {
            Ok(()) = self.pulse.changed() => {}
            Ok(()) = self.orders.changed() => {}
            () = async {
                match until {
                    Some(until) => tokio::time::sleep_until(until.into()).await,
                    None => pending().await,
                }
            } => {}
        }
    }
}
