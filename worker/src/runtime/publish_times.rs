use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;

/// Few enough that a switch of mode shows at once.
const KEPT: usize = 9;

/// How long the latest publishes took.
#[derive(Default)]
pub(crate) struct PublishTimes(Mutex<VecDeque<Duration>>);

impl PublishTimes {
    pub(crate) fn record(&self, took: Duration) {
        let mut times = self.0.lock();
        times.truncate(KEPT - 1);
        times.push_front(took);
    }

    pub(crate) fn median(&self) -> Option<Duration> {
        let mut times = Vec::from(self.0.lock().clone());
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }
}
