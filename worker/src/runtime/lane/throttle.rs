//! Limits the rate at which a lane runs events.

use std::time::{Duration, Instant};

/// Timers are coarse, so when a run starts late, the next may start up to this much earlier.
const SLACK: Duration = Duration::from_millis(10);

/// Spaces out the starts of runs, so that their events keep to a rate.
#[derive(Default)]
pub(super) struct Throttle {
    /// The limit in events a second, if there is one.
    rate: Option<f64>,
    next: Option<Instant>,
}

impl Throttle {
    pub(super) fn set(&mut self, rate: Option<f64>) {
        if rate != self.rate {
            *self = Self { rate, next: None };
        }
    }

    /// The earliest time at which the next run may start.
    pub(super) fn next(&self) -> Option<Instant> {
        self.next
    }

    /// The most events in a batch. That is a tenth of a second's worth, so that load and progress are even.
    pub(super) fn most(&self) -> usize {
        self.rate.map_or(usize::MAX, |rate| (rate / 10.0).ceil() as usize)
    }

    /// Counts events against the rate, which puts off the next run.
    pub(super) fn spend(&mut self, events: usize, now: Instant) {
        let from = self.next.map_or(now, |next| next.max(now.checked_sub(SLACK).unwrap_or(now)));
        self.next = self.rate.map(|rate| from + Duration::from_secs_f64(events as f64 / rate));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttle_keeps_to_its_rate_and_saves_up_no_burst() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        throttle.set(Some(4.0));
        let mut spend_at = |millis, events| {
            throttle.spend(events, start + Duration::from_millis(millis));
            (throttle.next().unwrap() - start).as_millis()
        };
        assert_eq!([spend_at(0, 1), spend_at(252, 2), spend_at(9000, 1)], [250, 750, 9240]);
    }
}
