//! Makes a replay rest between batches while new events are being published. It would otherwise use all of a small
//! machine, and delay those events.

use std::time::{Duration, Instant};

/// The log counts as active for this long after its head has moved.
const ACTIVE_FOR: Duration = Duration::from_secs(1);
/// A rest lasts this many times as long as the batch before it. The factor is over one, so that most live events
/// arrive during a rest.
const REST_FACTOR: f64 = 1.5;
const LONGEST_REST: Duration = Duration::from_millis(250);
/// A replay rests only while its cursor moves this many times as fast as the log's head, so that it always catches
/// up.
const SPEED_FACTOR: i64 = 10;

#[derive(Default)]
pub(super) struct ReplayThrottle {
    last: Option<BatchStart>,
    /// When the log's head was last seen to move.
    moved_at: Option<Instant>,
}

/// When a batch was allowed to start, and where the cursor and the log's head were then.
struct BatchStart {
    began: Instant,
    cursor: i64,
    head: i64,
}

impl ReplayThrottle {
    /// Takes account of a committed batch, and returns when the next may start.
    pub(super) fn after_batch(&mut self, now: Instant, cursor: i64, head: i64) -> Instant {
        let mut rest = Duration::ZERO;
        if let Some(last) = &self.last {
            self.moved_at = (head != last.head).then_some(now).or(self.moved_at);
            if self.moved_at.is_some_and(|at| now - at < ACTIVE_FOR)
                && cursor - last.cursor >= (head - last.head) * SPEED_FACTOR
            {
                rest = (now - last.began).mul_f64(REST_FACTOR).min(LONGEST_REST);
            }
        }
        self.last = Some(BatchStart { began: now + rest, cursor, head });
        now + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_rests_only_while_the_log_moves_slowly() {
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
