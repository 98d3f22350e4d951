//! Writes a lane's checkpoints, and writes one again until it has gone through.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use super::{crash_detector::CrashDetector, driver::LaneDriver};
use crate::{
    Result,
    runtime::{
        queue::{
            RowState,
            checkpoint::{self, Checkpoint},
        },
        registry::observers,
        schedule::CheckpointMode,
        tracks::Role,
    },
};

impl LaneDriver {
    pub(super) fn checkpoint_due(&self, nothing_to_read: bool) -> Option<Instant> {
        let state = self.shared.state.lock();
        self.cadence.next(&state, nothing_to_read, || {
            let is_out_of_work = nothing_to_read && state.schedule.is_empty() && state.open;
            state.schedule.cursor() != self.lane.cursor
                || self.lane.caught_up != self.has_caught_up(self.lane.cursor)
                || state.crashes.has_crashes() && is_out_of_work
        })
    }

    fn has_caught_up(&self, cursor: i64) -> bool {
        self.lane.caught_up || self.first_end.is_some_and(|end| cursor >= end)
    }

    pub(super) async fn save(&mut self, mode: CheckpointMode, at_end: bool) -> Result<()> {
        let checkpoint = {
            let mut state = self.shared.state.lock();
            let mut checkpoint = state.schedule.checkpoint(mode);
            self.intake.update_claims(&mut checkpoint, state.schedule.queued_positions());
            checkpoint.caught_up = self.has_caught_up(checkpoint.cursor);
            let out_of_work = at_end
                && state.schedule.is_empty()
                && self.intake.queue_due.is_none_or(|due| due > Instant::now());
            // A slow run may yet be the one that kills the process.
            checkpoint.clears_crashes =
                state.crashes.may_clear(state.runs_finished, out_of_work, Instant::now())
                    && !state.schedule.has_slow_run(Instant::now());
            checkpoint
        };
        let now = Instant::now();
        self.cadence.note_begun(now);
        self.unsaved = checkpoint
            .has_news_for(&self.lane)
            .then(|| Checkpoint { pace: self.pace.reach(now, checkpoint.cursor), ..checkpoint });
        self.save_unsaved().await
    }

    pub(super) async fn save_unsaved(&mut self) -> Result<()> {
        let Some(checkpoint) = &self.unsaved else { return Ok(()) };
        let mut transaction = self.shared.context.engine.store.begin_under_lease(self.lane.lease).await?;
        // A swap may be waiting for just this.
        if checkpoint.caught_up && !self.lane.caught_up && self.shared.context.track.role != Role::Live {
            observers::revise(&mut transaction).await?;
        }
        checkpoint::write(&mut transaction, &self.lane, checkpoint, self.is_in_doubt).await?;
        self.is_in_doubt = true;
        transaction.commit().await?;
        self.is_in_doubt = false;

        self.cadence.note_committed(Instant::now());
        self.lane.checkpoints += 1;
        self.signals.checkpoints.store(self.lane.checkpoints, Ordering::Relaxed);
        self.lane.cursor = checkpoint.cursor;
        self.lane.caught_up = checkpoint.caught_up;
        self.intake.has_rows |= !checkpoint.rows.is_empty();
        for row in checkpoint.rows.values() {
            match row.state {
                RowState::Waiting => self.intake.expect_queue_in(Duration::ZERO),
                RowState::Retrying(wait) => self.intake.expect_queue_in(wait),
                RowState::Running | RowState::Held | RowState::Failed => {}
            }
        }
        self.must_resume |= self.shared.wanted().is_outdated_in(checkpoint);
        if !checkpoint.freed_keys.is_empty() || !checkpoint.finished_rows.is_empty() {
            self.intake.expect_queue_in(Duration::ZERO);
        }

        let head =
            self.signals.heads.borrow().by_sequence.get(&self.shared.observer.options.sequence).copied();
        let mut state = self.shared.state.lock();
        if checkpoint.writes.is_some() {
            state.awaiting_commit = false;
            state.resting_until = head
                .filter(|_| self.is_replaying())
                .map(|head| self.replay_throttle.after_batch(Instant::now(), checkpoint.cursor, head));
        }
        if checkpoint.clears_crashes {
            state.crashes = CrashDetector::Clear;
        }
        drop(state);
        self.shared.work_ready.notify_one();
        self.unsaved = None;
        Ok(())
    }
}
