//! A replay would take all of a small machine, so it rests between batches while new events are coming in.

use std::time::{Duration, Instant};

/// For so long after an event, more are expected.
const LIVELY_FOR: Duration = Duration::from_secs(1);
/// As a multiple of the time that a batch took. Over one, so that most live events come during a rest.
const REST: f64 = 1.5;
const LONGEST_REST: Duration = Duration::from_millis(250);
/// It rests only while it gains on the log by this factor, so that it always catches up.
const LEAD: i64 = 10;

#[derive(Default)]
pub(super) struct ReplayThrottle {
    last: Option<Turn>,
    moved_at: Option<Instant>,
}

struct Turn {
    began: Instant,
    cursor: i64,
    head: i64,
}

impl ReplayThrottle {
    /// Is told of each committed batch, and returns when the next may start.
    pub(super) fn after_batch(&mut self, now: Instant, cursor: i64, head: i64) -> Instant {
        let mut rest = Duration::ZERO;
        if let Some(last) = &self.last {
            self.moved_at = (head != last.head).then_some(now).or(self.moved_at);
            if self.moved_at.is_some_and(|at| now - at < LIVELY_FOR)
                && cursor - last.cursor >= (head - last.head) * LEAD
            {
                rest = (now - last.began).mul_f64(REST).min(LONGEST_REST);
            }
        }
        self.last = Some(Turn { began: now + rest, cursor, head });
        now + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rests_only_while_the_log_moves_slowly() {
        let (mut throttle, start) = (ReplayThrottle::default(), Instant::now());
        let mut rest = |millis, cursor, head| {
            let now = start + Duration::from_millis(millis);
            (throttle.after_batch(now, cursor, head) - now).as_millis()
        };
        assert_eq!([rest(0, 0, 9000), rest(20, 1000, 9000)], [0, 0]);
        assert_eq!([rest(40, 2000, 9001), rest(90, 3000, 9001)], [30, 30]);
        assert_eq!(rest(140, 4000, 9500), 0);
        assert_eq!(rest(1200, 5000, 9500), 0);
    }
}
