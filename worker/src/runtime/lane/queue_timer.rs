//! Remembers when a lane should next read its queue, so that an idle lane does not have to poll it.

use std::time::{Duration, Instant};

use crate::runtime::queue::{RowState, checkpoint::Checkpoint};

/// A lane with a message that is due later than this reads its queue after this long, and then sets the timer again.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// What a lane expects of its queue. The timer may be early, which costs one query, but it must never be late.
pub(super) struct QueueTimer {
    /// When a message may next be due. With `None`, no message will become due unless an operator acts.
    pub(super) due: Option<Instant>,
    /// Whether an operator has acted since the lane last looked for discarded messages.
    pub(super) may_have_discards: bool,
}

impl QueueTimer {
    /// A lane that has just started knows nothing of its queue, so it reads it at once.
    pub(super) fn new(now: Instant) -> Self {
        Self { due: Some(now), may_have_discards: true }
    }

    /// Makes the timer due after `wait`, unless it is due earlier already.
    pub(super) fn expect_in(&mut self, wait: Duration, now: Instant) {
        let due = now + wait.min(LONGEST_WAIT);
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Sets the timer to what the database has just said of the next message.
    pub(super) fn reset(&mut self, next_due_in: Option<Duration>, now: Instant) {
        self.due = next_due_in.map(|wait| now + wait.min(LONGEST_WAIT));
    }

    /// Brings the timer forward for the messages that a committed checkpoint has made due, or has set a retry for.
    pub(super) fn note_checkpoint(&mut self, checkpoint: &Checkpoint, now: Instant) {
        for row in checkpoint.rows.values() {
            match row.state {
                RowState::Waiting => self.expect_in(Duration::ZERO, now),
                RowState::Retrying(wait) => self.expect_in(wait, now),
                RowState::Running | RowState::Held | RowState::Failed => {}
            }
        }
        if !checkpoint.freed_keys.is_empty() || !checkpoint.finished_rows.is_empty() {
            self.expect_in(Duration::ZERO, now);
        }
    }
}
