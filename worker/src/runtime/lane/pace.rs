use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Long enough to smooth over checkpoints, and short enough to follow a change.
const WINDOW: Duration = Duration::from_secs(5);

/// How fast a cursor moves.
#[derive(Default)]
pub(super) struct Pace(VecDeque<(Instant, i64)>);

impl Pace {
    /// Forgets the past, so that a pause does not count as slowness.
    pub(super) fn restart(&mut self, now: Instant, cursor: i64) {
        self.0 = [(now, cursor)].into();
    }

    /// Returns positions a second.
    pub(super) fn reach(&mut self, now: Instant, cursor: i64) -> u32 {
        while self.0.get(1).is_some_and(|(at, _)| now - *at >= WINDOW) {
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
    fn it_goes_by_the_last_few_seconds() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut at = |seconds, cursor| pace.reach(start + Duration::from_secs(seconds), cursor);
        assert_eq!([at(0, 0), at(2, 2000), at(4, 4000), at(9, 4050)], [0, 1000, 1000, 10]);
    }
}
