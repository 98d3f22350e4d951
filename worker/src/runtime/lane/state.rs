//! What a lane's driver and its runners share under one lock, and the decisions that follow from it. It does no I/O and
//! reads no clock, so a test can drive it step by step.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    breaker::{Breaker, ProbeChoice},
    crash_detector::CrashDetector,
    throttle::Throttle,
};
use crate::runtime::{
    BatchResult, BreakerPolicy, LaneOrders, Leave, Message, Policy,
    schedule::{CheckpointMode, LaneSchedule, Verdict},
};

/// How long a lane that should move to another worker goes on working, while it waits for a moment with no slow run.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct LaneState {
    policy: Policy,
    pub(super) schedule: LaneSchedule,
    /// Whether new runs may start. It is false while the lane is paused or is leaving its worker.
    pub(super) may_start_runs: bool,
    /// How many runs are under way.
    pub(super) runs: u32,
    pub(super) runs_finished: u64,
    /// Whether a batch's writes are waiting for their commit. No run starts meanwhile, since the next batch must see
    /// them.
    pub(super) awaiting_commit: bool,
    /// A replay starts no batch before this time, to leave room for live events.
    pub(super) resting_until: Option<Instant>,
    pub(super) crashes: CrashDetector,
    pub(super) throttle: Throttle,
    /// The circuit breaker. It hears of no outcome, and so stays closed, unless the policy asks for one.
    pub(super) breaker: Breaker,
}

impl LaneState {
    pub(super) fn new(policy: Policy, cursor: i64, crashes: CrashDetector) -> Self {
        Self {
            policy,
            schedule: LaneSchedule::new(cursor),
            may_start_runs: false,
            runs: 0,
            runs_finished: 0,
            awaiting_commit: false,
            resting_until: None,
            crashes,
            throttle: Throttle::default(),
            breaker: Breaker::default(),
        }
    }

    /// Whether the next checkpoint should come at once.
    pub(super) fn needs_checkpoint_now(&self) -> bool {
        self.awaiting_commit || self.schedule.has_much_unrecorded()
    }

    /// Whether no run is under way, and none is about to start.
    pub(super) fn is_idle(&self) -> bool {
        self.runs == 0
            && !(self.may_start_runs && self.schedule.has_ready() && self.breaker.next_probe().is_none())
    }

    /// Whether there is nothing in memory to run or to record, so that only the log or the queue can bring more work.
    pub(super) fn is_drained(&self) -> bool {
        self.runs == 0 && !self.schedule.has_ready() && self.schedule.unrecorded() == 0
    }

    /// Applies the worker's orders to pause or to leave, which decide whether new runs may start.
    pub(super) fn obey(&mut self, orders: LaneOrders, now: Instant) {
        if orders.paused {
            self.breaker.note_pause(now);
        }
        self.may_start_runs = !orders.paused
            && match orders.leave {
                None => true,
                Some(Leave::By(_)) => false,
                // If the lane stopped now, all of its keys would wait until the slow run ends.
                Some(Leave::WhenConvenient(asked)) => {
                    self.schedule.has_slow_run(now) && now - asked < HANDOVER_PATIENCE
                }
            };
    }

    /// Closes the breaker for a run that has succeeded inline. A sync handler may have no other runs.
    pub(super) fn note_inline_success(&mut self) {
        (self.breaker, self.schedule.is_parking) = (Breaker::default(), false);
    }

    /// Releases the queued messages that a pause or an open breaker keeps from running, so that an operator can
    /// discard them. Returns whether the lane is paused or its breaker is open.
    pub(super) fn give_back_if_stopped(&mut self, is_paused: bool, now: Instant) -> bool {
        let next_probe = self.breaker.next_probe();
        // If a probe is due and nothing is running, the messages stay, because a runner is about to send one of them.
        if is_paused || next_probe.is_some_and(|due| due > now || self.runs > 0) {
            self.schedule.give_back_queued();
        }
        is_paused || next_probe.is_some()
    }

    /// Starts a run of up to `most` events.
    ///
    /// If no run can start now, the error is the time at which to ask again. With no time, the runner waits to be
    /// woken.
    pub(super) fn start_run(
        &mut self,
        most: usize,
        now: Instant,
    ) -> Result<Vec<Arc<Message>>, Option<Instant>> {
        let runs_one_at_a_time = self.crashes.isolates() || self.breaker.next_probe().is_some();
        if !self.may_start_runs
            || self.awaiting_commit
            || runs_one_at_a_time && self.runs > 0
            || !self.schedule.has_ready()
        {
            return Err(None);
        }
        if let Some(later) =
            self.throttle.next().max(self.breaker.next_probe()).max(self.resting_until).filter(|at| *at > now)
        {
            return Err(Some(later));
        }
        let batch = if self.breaker.probe_choice() == Some(ProbeChoice::Newest) {
            self.schedule.take_newest(now)
        } else if runs_one_at_a_time || self.policy.retries_alone && self.schedule.next_is_retry() {
            self.schedule.take(1, now)
        } else {
            self.schedule.take(most.min(self.throttle.most()), now)
        };
        self.throttle.spend(batch.len(), now);
        self.runs += 1;
        Ok(batch)
    }

    /// Records the result of a run that began at `began`.
    ///
    /// Returns whether to wake the driver: the lane has run out of work, needs a checkpoint, or may have events to
    /// unpark.
    pub(super) fn finish_run(
        &mut self,
        batch: &[Arc<Message>],
        result: BatchResult,
        verdicts: Vec<Verdict>,
        began: Instant,
        now: Instant,
    ) -> bool {
        self.schedule.count_run(&verdicts, now - began);
        let had_failures = self.breaker.has_failures();
        if self.policy.breaker != BreakerPolicy::Never {
            batch.iter().zip(&result.outcomes).for_each(|(message, outcome)| {
                self.breaker.note_under(self.policy.breaker, message, outcome, now)
            });
            self.schedule.is_parking = self.breaker.has_failures();
        }
        if result.repeats > 0 {
            self.throttle.spend(result.repeats, now);
        }
        self.runs -= 1;
        self.runs_finished += 1;
        self.awaiting_commit |= result.writes.is_some();
        self.schedule.finish(batch, verdicts, result.writes);
        self.is_idle() || self.needs_checkpoint_now() || had_failures
    }

    /// When to read the queue, given when its next message is due.
    ///
    /// While the breaker is open, the queue is read only to find a probe. That is needless while a run is under way,
    /// or while a message in memory is ready to be the probe.
    pub(super) fn queue_due(&self, next_message: Option<Instant>) -> Option<Instant> {
        match self.breaker.next_probe() {
            None => next_message,
            Some(_) if self.runs > 0 || self.schedule.has_ready() => None,
            Some(probe) => next_message.map(|due| due.max(probe)),
        }
    }

    /// Whether to admit the parked events now.
    ///
    /// After a failure, a lane with a breaker cannot tell an outage from a few bad messages. It parks the events
    /// behind each failure in memory, so that an outage costs no queue rows. But the cursor cannot pass a parked
    /// event, and once parked events fill the window, the lane cannot read on to keys that might succeed. Unparking
    /// gives a held row to each parked event whose key still has a row, and lets the others run. That frees the
    /// cursor and the window. The lane unparks in three cases:
    ///
    /// 1. The receiver has shown that it works since the last failure, by accepting a message or by refusing one for
    ///    a reason of the message's own. There is then no outage.
    /// 2. The lane is drained, and no message in its queue will become due, as when every failure has gone to the
    ///    journal. No later run could then succeed, so the cursor would wait for ever.
    /// 3. The lane is drained, and the failures may be those of single keys. See
    ///    [`may_be_bad_keys`](Self::may_be_bad_keys).
    ///
    /// The last two cases wait until the lane is drained, for two reasons. A run that is under way or ready may still
    /// show whether the receiver works. And a failure's retry is not in `expects_queued_message` until a checkpoint
    /// records it.
    pub(super) fn should_unpark(&self, expects_queued_message: bool, now: Instant) -> bool {
        self.schedule.has_parked()
            && (!self.breaker.has_failures()
                || self.is_drained() && (!expects_queued_message || self.may_be_bad_keys(now)))
    }

    /// Whether the failures are so likely to be those of single keys that the lane should pay rows to get past them.
    ///
    /// | The last failure | Breaker closed | Breaker open |
    /// |---|---|---|
    /// | Probably the receiver's: 429 or 503 | When the window is full | Never |
    /// | Certainly the receiver's, such as a refused connection | Never | Never |
    /// | Possibly the message's own, such as a 500 or a timeout | At once | When the window is full and a probe is due |
    ///
    /// The first row of the table has a price. If three or more keys always answer 429 or 503, with no success
    /// between, they open the breaker just as an outage does. Keys beyond a full window then wait until one of those
    /// messages succeeds, or until all of them have gone to the journal.
    fn may_be_bad_keys(&self, now: Instant) -> bool {
        let (breaker, is_full) = (&self.breaker, !self.schedule.has_room());
        match breaker.next_probe() {
            // Too few keys have failed to open the breaker, and it may never open. After a failure such as a 500, the
            // events get rows at once, as a handler's would, so that one bad message does not hold the cursor up.
            None => !breaker.is_general() || !breaker.is_certain() && is_full,
            // The breaker is open, but three bad keys in a row would have opened it too. So the lane reads one more
            // window whenever a probe is due. A probe that fails puts the next one off, and so costs one window of
            // rows at most. But if no message is due to be the probe, the probe stays due, and the lane reads window
            // after window until it finds an untried key, a retry becomes due, or the log ends.
            Some(probe) => !breaker.is_general() && is_full && probe <= now,
        }
    }

    /// Decides whether a regular checkpoint gives queue rows to slow runs, so that the cursor can pass them.
    pub(super) fn checkpoint_mode(&self, concurrency: u32, now: Instant) -> CheckpointMode {
        let spare_runner = self.runs < concurrency;
        // If every runner is busy, or the breaker is open, the receiver may have stopped answering. The cursor then
        // waits, so that the outage costs no rows.
        let may_be_outage = self.policy.breaker == BreakerPolicy::OnAnyFailure && !spare_runner
            || self.breaker.next_probe().is_some();
        match self.policy.queues_slow_runs && !may_be_outage {
            true => CheckpointMode::Unblock { now, spare_runner },
            false => CheckpointMode::Record,
        }
    }
}
