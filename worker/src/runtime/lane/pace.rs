//! Measures how fast a lane's cursor moves, for its status.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The pace is an average over this period, which is long enough to span several checkpoints and short enough to
/// follow a change.
const PERIOD: Duration = Duration::from_secs(5);

/// The cursor's recent positions, each with the time at which it was reached.
#[derive(Default)]
pub(super) struct Pace(VecDeque<(Instant, i64)>);

impl Pace {
    /// Forgets the earlier positions, so that a pause does not count as slowness.
    pub(super) fn restart(&mut self, now: Instant, cursor: i64) {
        self.0 = [(now, cursor)].into();
    }

    /// Records that the cursor has reached a position, and returns its pace in positions a second.
    pub(super) fn record(&mut self, now: Instant, cursor: i64) -> u32 {
        while self.0.get(1).is_some_and(|(at, _)| now - *at >= PERIOD) {
            self.0.pop_front();
        }
        let (began, from) = self.0.front().copied().unwrap_or((now, cursor));
        self.0.push_back((now, cursor));
        ((cursor - from) as f64 / (now - began).as_secs_f64().max(0.001)).round() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_is_an_average_over_the_last_few_seconds() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut at = |seconds, cursor| pace.record(start + Duration::from_secs(seconds), cursor);
        assert_eq!([at(0, 0), at(2, 2000), at(4, 4000), at(9, 4050)], [0, 1000, 1000, 10]);
    }
}
