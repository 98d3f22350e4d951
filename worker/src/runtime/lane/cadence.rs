//! Decides when a lane writes its next checkpoint.
//!
//! A checkpoint that comes late costs little: a crash repeats more runs, and a caller who waits for the event waits
//! longer. Checkpoints that come too often keep the database busy. So a lane writes one at once only if it cannot go
//! on otherwise.

use std::time::{Duration, Instant};

use crate::runtime::{lane::state::LaneState, signals::Clock};

/// How often a busy lane records its progress.
const BUSY_INTERVAL: Duration = Duration::from_millis(50);
/// How often a lane records a cursor that has passed only events which its observer does not follow.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
/// A lane rests for this many times as long as its last checkpoint took, so that a steady trickle of events does not keep
/// the database busy with checkpoints.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// When a lane's last checkpoint began, and how long it took.
pub(super) struct Cadence {
    clock: Clock,
    last_began: Instant,
    last_took: Duration,
}

impl Cadence {
    pub(super) fn new(clock: Clock, now: Instant) -> Self {
        Self { clock, last_began: now, last_took: Duration::ZERO }
    }

    pub(super) fn note_begun(&mut self, now: Instant) {
        self.last_began = now;
    }

    pub(super) fn note_committed(&mut self, now: Instant) {
        self.last_took = now - self.last_began;
    }

    /// When the next checkpoint is due, if there is anything to record.
    ///
    /// `is_row_outdated` says whether the lane's row is out of date although no event has finished. It is called only for
    /// an idle lane, since it looks at the whole window.
    pub(super) fn next(
        &self,
        state: &LaneState,
        nothing_to_read: bool,
        is_row_outdated: impl FnOnce() -> bool,
    ) -> Option<Instant> {
        let (is_idle, has_unrecorded) = (state.is_idle(), state.schedule.unrecorded() > 0);
        let rest = (self.last_took * REST_FACTOR).min(LONGEST_REST);

        let pause = if state.needs_checkpoint_now() || is_idle && has_unrecorded && !state.schedule.has_room()
        {
            // The next batch waits for this commit, or the window cannot take more events until the cursor moves.
            Duration::ZERO
        } else if is_idle && has_unrecorded && nothing_to_read {
            // The lane has just run out of work, and a caller may be waiting for its last event to be recorded.
            rest
        } else if !is_idle || has_unrecorded {
            rest.max(BUSY_INTERVAL)
        } else {
            is_row_outdated().then_some(IDLE_INTERVAL)?
        };
        // A test's clock runs fast only while the lane has nothing else to do, so a busy lane records as often as in production.
        Some(self.last_began + if is_idle && nothing_to_read { self.clock.real(pause) } else { pause })
    }
}
