//! One step of a lane: which reads and writes are due, in which order, and how long the lane may then sleep.
//!
//! The step reaches the database and the clock only through [`LaneIo`], so the simulation in the tests runs this same
//! code.

use std::time::Instant;

use parking_lot::MutexGuard;

use super::{queue_timer::QueueTimer, state::LaneState};
use crate::{Result, runtime::schedule::CheckpointMode};

/// What a step needs from its lane. Runners go on working, and changing the state, during each `async` call.
pub(super) trait LaneIo {
    fn now(&self) -> Instant;

    fn state(&self) -> MutexGuard<'_, LaneState>;

    fn queue_timer(&self) -> &QueueTimer;

    /// When the next checkpoint is due, if there is anything to record.
    fn checkpoint_due(&self, nothing_to_read: bool) -> Option<Instant>;

    /// Takes a checkpoint from the schedule and commits it. `at_end` says that the lane has read the whole log.
    async fn write_checkpoint(&mut self, mode: CheckpointMode, at_end: bool) -> Result<()>;

    /// Admits the parked events to the schedule.
    async fn unpark(&mut self) -> Result<()>;

    /// Gives the schedule the queued messages that are due. If there are none, it resets the queue's timer.
    async fn read_queue(&mut self) -> Result<()>;

    /// Gives the schedule only the messages that an operator has discarded, so that it removes their rows.
    async fn read_discards(&mut self) -> Result<()>;

    /// Admits the next page of the log, up to `end` at most. Returns false if that page is still being read.
    async fn read_log(&mut self, end: i64) -> Result<bool>;
}

/// What the driver has found out before a step.
#[derive(Clone, Copy)]
pub(super) struct StepInput {
    pub(super) began: Instant,
    /// The last position of the log that the lane may read.
    pub(super) end: i64,
    pub(super) is_paused: bool,
    pub(super) concurrency: u32,
}

/// What a step leaves for the driver to do.
pub(super) struct StepResult {
    /// Whether the step read or wrote anything. If so, the next step should follow at once.
    pub(super) did_work: bool,
    /// Whether the lane asked for a page of the log that has not arrived yet.
    pub(super) awaits_page: bool,
    /// When a lane that did no work must take its next step, unless a runner or a signal wakes it earlier.
    pub(super) wake_at: Option<Instant>,
}

/// Does whichever of these are due, in this order: write a checkpoint, unpark, read the queue, and read the log.
///
/// The queue is read only after a checkpoint. Otherwise the row of a message that has just failed could still look due,
/// and the message would run again without its wait.
///
/// Unparking comes before the queue, because a lane that has taken a retry from the queue is no longer drained. If a bad
/// message's retry were due at every probe, the lane would never unpark, and would never reach the keys further on.
pub(super) async fn take_step(io: &mut impl LaneIo, input: StepInput) -> Result<StepResult> {
    let is_stopped = io.state().give_back_if_stopped(input.is_paused, io.now());
    let (is_active, at_end, queue_due) = {
        let state = io.state();
        let may_read_queue = state.may_start_runs && state.schedule.has_room_for_queued();
        let queue_due = state.queue_due(io.queue_timer().due).filter(|_| may_read_queue);
        (state.may_start_runs, state.schedule.read_position() >= input.end, queue_due)
    };
    let reads_queue = queue_due.is_some_and(|due| due <= io.now());
    let reads_discards = is_stopped && io.queue_timer().may_have_discards && !reads_queue;
    let checkpoint_due = io.checkpoint_due(at_end || !is_active);

    let saves = reads_queue || reads_discards || checkpoint_due.is_some_and(|due| due <= io.now());
    if saves {
        let mode = io.state().checkpoint_mode(input.concurrency, io.now());
        io.write_checkpoint(mode, at_end).await?;
    }
    let unparks = is_active && io.state().should_unpark(io.queue_timer().due.is_some(), io.now());
    if unparks {
        io.unpark().await?;
    }
    if reads_queue {
        io.read_queue().await?;
    } else if reads_discards {
        io.read_discards().await?;
    }
    let wants_page = is_active && !at_end && io.state().schedule.has_room();
    let got_page = wants_page && io.read_log(input.end).await?;

    // A probe that was already due when this step began has no message to send. Waking for it would be a busy loop.
    let probe_due = io.state().breaker.next_probe().filter(|due| *due > input.began);
    Ok(StepResult {
        did_work: saves || unparks || got_page,
        awaits_page: wants_page && !got_page,
        wake_at: [queue_due, checkpoint_due, probe_due].into_iter().flatten().min(),
    })
}
