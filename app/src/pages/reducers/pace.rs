//! A replay's speed, worked out from successive statuses.

/// Long enough to smooth over checkpoints, short enough to show a stall.
const WINDOW_MILLIS: i64 = 5000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sample {
    pub millis: i64,
    pub cursor: i64,
    pub head: i64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pace(Vec<Sample>);

impl Pace {
    pub(super) fn with(mut self, sample: Sample) -> Self {
        self.0.retain(|earlier| (1..=WINDOW_MILLIS).contains(&(sample.millis - earlier.millis)));
        self.0.push(sample);
        self
    }

    pub(super) fn events_per_second(&self) -> Option<u64> {
        let [first, .., last] = self.0[..] else { return None };
        ((last.cursor - first.cursor) * 1000 / (last.millis - first.millis)).try_into().ok()
    }

    /// Goes by how fast the gap closes, since the log grows during a replay. `None` unless it is closing.
    pub(super) fn seconds_left(&self) -> Option<u64> {
        let [first, .., last] = self.0[..] else { return None };
        let gap = |sample: Sample| sample.head - sample.cursor;
        let closed = Some(gap(first) - gap(last)).filter(|closed| *closed > 0)?;
        let millis = u64::try_from(gap(last) * (last.millis - first.millis) / closed).ok()?;
        Some(millis.div_ceil(1000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlook(samples: &[(i64, i64, i64)]) -> (Option<u64>, Option<u64>) {
        let samples = samples.iter().map(|&(millis, cursor, head)| Sample { millis, cursor, head });
        let pace = samples.fold(Pace::default(), Pace::with);
        (pace.events_per_second(), pace.seconds_left())
    }

    #[test]
    fn one_moment_gives_no_pace() {
        assert_eq!(outlook(&[(0, 10, 100), (0, 20, 100)]), (None, None));
    }

    #[test]
    fn time_left_allows_for_a_growing_log() {
        assert_eq!(outlook(&[(0, 0, 1000), (2000, 200, 1100)]), (Some(100), Some(18)));
    }

    #[test]
    fn a_stall_shows_once_the_window_has_passed() {
        assert_eq!(outlook(&[(0, 0, 1000), (1000, 500, 1000), (6000, 500, 1000)]), (Some(0), None));
    }
}
