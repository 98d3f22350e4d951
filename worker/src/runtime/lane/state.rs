//! What a lane's driver and its runners share under one lock, and the decisions that follow from it. It does no I/O and
//! reads no clock, so a test can drive it step by step.

use std::{sync::Arc, time::Instant};

use super::{breaker::Breaker, crash_detector::CrashDetector, throttle::Throttle};
use crate::runtime::{
    BatchResult, Message, Policy,
    schedule::{CheckpointMode, Schedule, Verdict},
};

/// With this much to record, the window would fill before the next regular checkpoint.
const MUCH_NEWS: usize = 2500;

pub(super) struct LaneState {
    policy: Policy,
    pub(super) schedule: Schedule,
    /// Whether new runs may start.
    pub(super) open: bool,
    /// How many runs are under way.
    pub(super) runs: u32,
    pub(super) runs_finished: u64,
    /// This is set while a batch's writes wait for their commit, since the next batch must see them.
    pub(super) awaiting_commit: bool,
    /// A replay starts no batch before this time, to leave room for live events.
    pub(super) resting_until: Option<Instant>,
    pub(super) crashes: CrashDetector,
    pub(super) throttle: Throttle,
    /// It stays closed unless the policy has a breaker.
    pub(super) breaker: Breaker,
}

impl LaneState {
    pub(super) fn new(policy: Policy, cursor: i64, crashes: CrashDetector) -> Self {
        Self {
            policy,
            schedule: Schedule::new(cursor),
            open: false,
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
    pub(super) fn is_pressing(&self) -> bool {
        self.awaiting_commit || self.schedule.news() >= MUCH_NEWS
    }

    /// Whether no run is under way, and none is about to start.
    pub(super) fn is_idle(&self) -> bool {
        self.runs == 0 && !(self.open && self.schedule.has_ready() && self.breaker.next_probe().is_none())
    }

    /// Whether there is nothing in memory to run or to record, so that only the log or the queue can bring more work.
    pub(super) fn is_drained(&self) -> bool {
        self.runs == 0 && !self.schedule.has_ready() && self.schedule.news() == 0
    }

    /// Lets go of the queued messages that a pause or an open breaker keeps from running. Returns whether either holds.
    pub(super) fn give_back_if_stopped(&mut self, is_paused: bool, now: Instant) -> bool {
        let next_probe = self.breaker.next_probe();
        // When a probe is due, a runner is about to take one of them.
        if is_paused || next_probe.is_some_and(|due| due > now || self.runs > 0) {
            self.schedule.give_back_queued();
        }
        is_paused || next_probe.is_some()
    }

    /// Starts a run of up to `most` events. If none can start now, the error may say when one can.
    pub(super) fn start_run(
        &mut self,
        most: usize,
        now: Instant,
    ) -> Result<Vec<Arc<Message>>, Option<Instant>> {
        let is_alone = self.crashes.isolates() || self.breaker.next_probe().is_some();
        if !self.open || self.awaiting_commit || is_alone && self.runs > 0 || !self.schedule.has_ready() {
            return Err(None);
        }
        if let Some(later) =
            self.throttle.next().max(self.breaker.next_probe()).max(self.resting_until).filter(|at| *at > now)
        {
            return Err(Some(later));
        }
        let batch = if self.breaker.probes_newest() {
            self.schedule.take_newest(now)
        } else if is_alone || self.policy.retries_alone && self.schedule.next_is_retry() {
            self.schedule.take(1, now)
        } else {
            self.schedule.take(most.min(self.throttle.most()), now)
        };
        self.throttle.spend(batch.len(), now);
        self.runs += 1;
        Ok(batch)
    }

    /// Takes in a run that began at `began`. Returns whether the driver should look at the state now.
    pub(super) fn finish_run(
        &mut self,
        batch: &[Arc<Message>],
        result: BatchResult,
        verdicts: Vec<Verdict>,
        began: Instant,
        now: Instant,
    ) -> bool {
        self.schedule.count_run(&verdicts, now - began);
        let suspected_outage = self.breaker.suspects();
        if self.policy.has_breaker {
            batch
                .iter()
                .zip(&result.outcomes)
                .for_each(|(message, outcome)| self.breaker.note(message, outcome, now));
            self.schedule.parks = self.breaker.suspects();
        }
        if result.repeats > 0 {
            self.throttle.spend(result.repeats, now);
        }
        self.runs -= 1;
        self.runs_finished += 1;
        self.awaiting_commit |= result.writes.is_some();
        self.schedule.finish(batch, verdicts, result.writes);
        self.is_idle() || self.is_pressing() || suspected_outage
    }

    /// When to read the queue, given when its next message is due. While the breaker is open, the queue gives a probe
    /// only if the log has no untried key for one.
    pub(super) fn queue_due(&self, next_message: Option<Instant>) -> Option<Instant> {
        match self.breaker.next_probe() {
            None => next_message,
            Some(_) if self.runs > 0 || self.schedule.has_ready() => None,
            Some(probe) => next_message.map(|due| due.max(probe)),
        }
    }

    /// Whether to admit the parked events now.
    ///
    /// After a failure the lane cannot tell an outage from a few bad messages. It parks the events behind each failure, in
    /// memory, so that an outage costs no queue rows. But parked events fill the window, and a full window stops the
    /// lane from reading on to keys that might succeed. To unpark is to give them rows, which frees the window. So the
    /// lane unparks in three cases:
    ///
    /// 1. The receiver has accepted something since the last failure, so there is no outage.
    /// 2. The lane has nothing else to do, and no message in its queue will become due. No later run would then end the
    ///    suspicion, and the cursor would wait for ever.
    /// 3. The lane has nothing else to do, and the failures may be those of single keys. It then needs other keys to
    ///    find out. See [`may_hide_other_keys`](Self::may_hide_other_keys).
    pub(super) fn should_unpark(&self, expects_queued_message: bool, now: Instant) -> bool {
        self.schedule.has_parked()
            && (!self.breaker.suspects()
                || self.is_drained() && (!expects_queued_message || self.may_hide_other_keys(now)))
    }

    /// Whether the parked events may be all that keeps the lane from a key that would succeed.
    fn may_hide_other_keys(&self, now: Instant) -> bool {
        let (breaker, is_full) = (&self.breaker, !self.schedule.has_room());
        match breaker.next_probe() {
            // Too few keys have failed to open the breaker. A failure such as a 500 may be the message's own, so the events
            // behind it are held as usual. A refused connection is surely the receiver's, so they stay parked. A 429 or a
            // 503 is most likely the receiver's, so they stay parked until they fill the window.
            None => !breaker.is_general() || !breaker.is_certain() && is_full,
            // The breaker is open, but many bad messages in a row would have opened it too. Each probe may then cost one
            // window of rows, so that the lane gets past them at the pace of its probes.
            Some(probe) => !breaker.is_general() && is_full && probe <= now,
        }
    }

    /// What a regular checkpoint should do about slow runs.
    pub(super) fn checkpoint_mode(&self, concurrency: u32, now: Instant) -> CheckpointMode {
        let spare_runner = self.runs < concurrency;
        // If every run is slow, or the breaker is open, the receiver may have fallen silent. The cursor is then to wait.
        let may_be_outage = self.policy.has_breaker && (!spare_runner || self.breaker.next_probe().is_some());
        match self.policy.queues_slow_runs && !may_be_outage {
            true => CheckpointMode::Unblock { now, spare_runner },
            false => CheckpointMode::Record,
        }
    }
}
