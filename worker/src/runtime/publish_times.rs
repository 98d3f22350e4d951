//! Keeps the durations of this process's latest publishes, for the status.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

/// How many durations are kept. They are few enough that a switch of mode shows in the median at once.
const DURATIONS_KEPT: usize = 9;

/// How long the latest publishes took.
#[derive(Default)]
pub(crate) struct PublishTimes(Mutex<VecDeque<Duration>>);

impl PublishTimes {
    pub(crate) fn record(&self, took: Duration) {
        let mut times = self.0.lock();
        times.truncate(DURATIONS_KEPT - 1);
        times.push_front(took);
    }

    pub(crate) fn median(&self) -> Option<Duration> {
        let mut times = Vec::from(self.0.lock().clone());
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }
}
