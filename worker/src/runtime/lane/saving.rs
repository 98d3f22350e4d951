//! Writes a lane's checkpoints. A checkpoint that fails is kept, and is written again until it has been committed.

use std::{sync::atomic::Ordering, time::Instant};

use super::{crash_detector::CrashDetector, driver::LaneDriver};
use crate::{
    Result,
    runtime::{
        queue::checkpoint::{self, Checkpoint},
        registry::observers,
        schedule::CheckpointMode,
        tracks::TrackRole,
    },
};

impl LaneDriver {
    /// When the next checkpoint is due, if there is anything to record.
    pub(super) fn next_checkpoint(&self, nothing_to_read: bool) -> Option<Instant> {
        let state = self.shared.state.lock();
        self.cadence.next(&state, nothing_to_read, || {
            let is_out_of_work = nothing_to_read && state.schedule.is_empty() && state.may_start_runs;
            state.schedule.cursor() != self.lane.cursor
                || self.lane.caught_up != self.has_caught_up(self.lane.cursor)
                || state.crashes.has_crashes() && is_out_of_work
        })
    }

    fn has_caught_up(&self, cursor: i64) -> bool {
        self.lane.caught_up || self.first_end.is_some_and(|end| cursor >= end)
    }

    /// Takes a checkpoint from the schedule, and commits it unless it would change nothing.
    pub(super) async fn save(&mut self, mode: CheckpointMode, at_end: bool) -> Result<()> {
        let checkpoint = {
            let mut state = self.shared.state.lock();
            let mut checkpoint = state.schedule.checkpoint(mode);
            self.intake.update_claims(&mut checkpoint, state.schedule.queued_positions());
            checkpoint.caught_up = self.has_caught_up(checkpoint.cursor);
            let out_of_work = at_end
                && state.schedule.is_empty()
                && self.intake.queue_timer.due.is_none_or(|due| due > Instant::now());
            // The crashes are not cleared during a slow run, since that run may still kill the process.
            checkpoint.clears_crashes =
                state.crashes.may_clear(state.runs_finished, out_of_work, Instant::now())
                    && !state.schedule.has_slow_run(Instant::now());
            checkpoint
        };
        let now = Instant::now();
        self.cadence.note_begun(now);
        self.unsaved = checkpoint
            .changes(&self.lane)
            .then(|| Checkpoint { pace: self.pace.record(now, checkpoint.cursor), ..checkpoint });
        self.save_unsaved().await
    }

    /// Commits the checkpoint in `unsaved`, if there is one, and then updates what the lane knows of the database.
    pub(super) async fn save_unsaved(&mut self) -> Result<()> {
        let Some(checkpoint) = &self.unsaved else { return Ok(()) };
        let mut transaction = self.shared.context.engine.store.begin_under_lease(self.lane.lease).await?;
        // A swap may be waiting for this generation to catch up, and a new revision makes the workers check.
        if checkpoint.caught_up && !self.lane.caught_up && self.shared.context.track.role != TrackRole::Live {
            observers::raise_revision(&mut transaction).await?;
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
        self.intake.queue_timer.note_checkpoint(checkpoint, Instant::now());
        self.must_resume |= self.shared.wanted().is_outdated_in(checkpoint);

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
        self.shared.wake_runner.notify_one();
        self.unsaved = None;
        Ok(())
    }
}
