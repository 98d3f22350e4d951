//! The channels between a worker and what it runs.

use std::{
    collections::{HashMap, HashSet},
    future::pending,
    sync::{Arc, atomic::AtomicI64},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::log::numbering::LogHeads;

/// What a lane hears from its worker.
pub(crate) struct Signals {
    pub(crate) heads: watch::Receiver<LogHeads>,
    pub(crate) orders: watch::Receiver<LaneOrders>,
    pub(crate) clock: Clock,
    /// Where the lane reports to a test that waits for the worker. Nothing that a lane does depends on these reports.
    pub(super) reports: Option<watch::Sender<IdleReports>>,
    /// Where an observer's lane tells its worker how many checkpoints it has committed.
    pub(crate) checkpoints: Arc<AtomicI64>,
}

/// What a worker tells a feature's work that needs no lease.
pub(crate) struct WorkerSignals {
    pub(super) commits: watch::Receiver<()>,
    pub(crate) clock: Clock,
}

impl WorkerSignals {
    /// Makes [`committed`](Self::committed) pass over what has been committed so far.
    pub(crate) fn mark_seen(&mut self) {
        self.commits.mark_unchanged();
    }

    /// Waits until an operator has acted, or a transaction with a [hint](crate::log::numbering::hint) has committed. It
    /// also returns for no such reason, at least every few seconds.
    pub(crate) async fn committed(&mut self) {
        if self.commits.changed().await.is_err() {
            pending().await
        }
    }
}

/// What a worker currently asks of one of its lanes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LaneOrders {
    pub(crate) paused: bool,
    /// The position beyond which the lane must not read.
    pub(crate) ceiling: Option<i64>,
    /// An operator's limit on a replay, in events a second.
    pub(crate) rate: Option<u32>,
    pub(crate) leave: Option<Leave>,
}

/// An order to give up a lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    /// The lane has not been this worker's to run since this time. No run is cut short for the handover.
    WhenConvenient(Instant),
    /// The worker is stopping. Runs that are still going at this deadline are cut short.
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

/// Times the pauses that a lane takes to spare the database. The clock is all that differs between a test and
/// production.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    speed: u32,
}

impl Clock {
    pub(crate) const REAL: Self = Self { speed: 1 };
    pub(crate) const FAST: Self = Self { speed: 20 };

    /// Returns how long a pause on this clock lasts in real time.
    pub(crate) fn real(self, pause: Duration) -> Duration {
        pause / self.speed
    }
}

/// What a test needs to know of idle lanes, and cannot learn from the database.
#[derive(Default)]
pub(crate) struct IdleReports {
    /// The tracks that read something other than the log, and have been through all of it.
    pub(crate) finished_pass: HashSet<i64>,
    /// The lanes whose cursor waits before parked events, each with the position up to which it has nothing else to do.
    pub(crate) parked: HashMap<i64, i64>,
}

impl Signals {
    pub(crate) fn report_finished_pass(&self, track: i64) {
        self.reports
            .iter()
            .for_each(|reports| _ = reports.send_if_modified(|all| all.finished_pass.insert(track)));
    }

    pub(super) fn report_parked(&self, lane: i64, until: Option<i64>) {
        let update = |all: &mut IdleReports| match until {
            Some(position) => all.parked.insert(lane, position) != until,
            None => all.parked.remove(&lane).is_some(),
        };
        self.reports.iter().for_each(|reports| _ = reports.send_if_modified(update));
    }

    /// Waits for a signal, or until the given time.
    pub(crate) async fn changed(&mut self, until: Option<Instant>) {
        tokio::select! {
            Ok(()) = self.heads.changed() => {}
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
