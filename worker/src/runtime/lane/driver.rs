//! Runs one leased lane. The driver follows its worker's signals, and does all the reading and recording for the
//! lane's schedule, one step at a time, while the runners work.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::Notify, task::JoinSet};

use super::{
    LaneTrouble,
    cadence::Cadence,
    crash_detector::CrashDetector,
    intake::Intake,
    pace::Pace,
    queue_timer::QueueTimer,
    replay_throttle::ReplayThrottle,
    runner::LaneShared,
    state::LaneState,
    step::{LaneIo, StepInput, take_step},
    wanted::Wanted,
};
use crate::{
    Error, Result,
    runtime::{
        BreakerPolicy, LaneContext, LaneOrders, Leave, Signals, lanes::Lane, queue::checkpoint::Checkpoint,
        schedule::CheckpointMode, stalls::StallWatch, tracks::TrackRole,
    },
};

/// Runs a lane until its worker tells it to leave, and then records all that it has done.
pub(crate) async fn serve(context: LaneContext, lane: Lane, signals: Signals) -> Result<()> {
    let Some(observer) = context.engine.program.code_for(&context.track) else { return Ok(()) };
    let now = Instant::now();
    let state = LaneState::new(observer.policy, lane.cursor, CrashDetector::new(&lane, now));
    let (wake_runner, wake_driver) = (Notify::new(), Notify::new());
    let watch = |activity| context.engine.stalls.watch(Some(context.track.id), activity);
    let (steps, run_errors) = (watch("read the log or record its progress"), watch("run a batch"));
    let rewind_count = signals.heads.borrow().rewind_count;
    let shared = Arc::new(LaneShared {
        run_errors,
        runs: context.engine.runs.for_lane(context.track.id),
        wanted: Mutex::default(),
        observer,
        context,
        state: Mutex::new(state),
        wake_runner,
        wake_driver,
        trouble: LaneTrouble::default(),
    });
    let runners = (0..shared.observer.options.concurrency).map(|_| shared.clone().run()).collect();

    let mut driver = LaneDriver {
        intake: Intake::new(lane.share),
        cadence: Cadence::new(signals.clock, now),
        shared,
        runners,
        lane,
        signals,
        steps,
        rewind_count,
        revision: 0,
        must_load_wanted: true,
        must_resume: true,
        is_in_doubt: false,
        first_end: None,
        unsaved: None,
        pace: Pace::default(),
        replay_throttle: ReplayThrottle::default(),
    };
    loop {
        match driver.step().await {
            Ok(AfterStep::Step) => {}
            Ok(AfterStep::Wait(until)) => driver.wait(until).await?,
            Ok(AfterStep::Leave) => return Ok(()),
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(error) => {
                driver.steps.note(Some(&error));
                driver.shared.context.engine.errors.report(&driver.shared.observer.name, &error);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

pub(super) struct LaneDriver {
    pub(super) shared: Arc<LaneShared>,
    runners: JoinSet<()>,
    pub(super) intake: Intake,
    /// The lane's row, as of the last committed checkpoint.
    pub(super) lane: Lane,
    pub(super) signals: Signals,
    /// Reports the lane as stalled if its steps keep failing or do not end.
    steps: StallWatch,
    /// The era of the log's heads when the lane began. It changes if the database goes back in time, which ends the
    /// lease.
    rewind_count: u64,
    /// The last revision that the lane has seen. Each operator's action and each registration raises it.
    revision: i64,
    /// Whether to reload which events are wanted, because another release may have registered.
    must_load_wanted: bool,
    /// Whether to check again the messages that wait for another release, even if the same events are wanted as
    /// before.
    pub(super) must_resume: bool,
    /// Where the log ended when the lane first read to its end. The lane has caught up once its cursor is there.
    pub(super) first_end: Option<i64>,
    /// A checkpoint that has not been committed yet. It must be committed before anything else is read.
    pub(super) unsaved: Option<Checkpoint>,
    /// Whether the commit of `unsaved` was sent, and so may have succeeded although it reported an error.
    pub(super) is_in_doubt: bool,
    pub(super) pace: Pace,
    pub(super) replay_throttle: ReplayThrottle,
    pub(super) cadence: Cadence,
}

/// What the driver does after a step.
enum AfterStep {
    Step,
    Wait(Option<Instant>),
    Leave,
}

impl LaneDriver {
    async fn step(&mut self) -> Result<AfterStep> {
        let began = Instant::now();
        self.steps.begin();
        self.signals.report_parked(self.lane.lease.lane, None);
        self.save_unsaved().await?;
        // The runners were stopped for a handover, whose last checkpoint failed at first and has now been committed.
        // With no runners the lane must leave, even if it has since been assigned to this worker again.
        if self.runners.is_empty() {
            return Ok(AfterStep::Leave);
        }
        let orders = *self.signals.orders.borrow_and_update();
        let end = self.read_heads()?.min(orders.ceiling.unwrap_or(i64::MAX));
        let may_start_runs = self.obey(orders);

        if let Some(leave) = orders.leave
            && !may_start_runs
            && (self.shared.state.lock().runs == 0 || leave.deadline().is_some_and(|at| at <= Instant::now()))
        {
            self.runners.shutdown().await;
            self.save(CheckpointMode::HandOver, false).await?;
            return Ok(AfterStep::Leave);
        }

        if self.must_load_wanted || self.must_resume {
            self.load_wanted().await?;
        }

        let read = self.shared.state.lock().schedule.read_position();
        if read >= end && orders.ceiling.is_none() {
            self.first_end.get_or_insert(read);
        }

        let concurrency = self.shared.observer.options.concurrency;
        let result = take_step(self, StepInput { began, end, is_paused: orders.paused, concurrency }).await?;
        self.shared.wake_runner.notify_one();
        // A lane that waits for a page has not yet shown that it can read the log, so the step is not reported as a
        // success.
        if !result.awaits_page {
            self.steps.note(None);
        }
        if result.did_work {
            return Ok(AfterStep::Step);
        }
        self.show_breaker().await;
        self.report_parked();
        Ok(AfterStep::Wait(result.wake_at.into_iter().chain(orders.leave.and_then(Leave::deadline)).min()))
    }

    /// Reloads which events the releases want.
    ///
    /// The worker's poll gives the revision and the log's end from one snapshot. So an event that was committed after
    /// a release registered is never read without what that release wants.
    async fn load_wanted(&mut self) -> Result<()> {
        let (shared, before) = (&self.shared, self.shared.wanted());
        let lane = (&*shared.observer, &shared.context, &self.lane);
        if let Some(wanted) = Wanted::load(lane, (!self.must_resume).then_some(&*before)).await? {
            *shared.wanted.lock() = Arc::new(wanted);
            self.intake.forget_what_was_read_ahead();
            self.intake.queue_timer.expect_in(Duration::ZERO, Instant::now());
        }
        (self.must_load_wanted, self.must_resume) = (false, false);
        Ok(())
    }

    /// If the cursor is waiting before parked events, reports that to any test that is waiting for this lane.
    fn report_parked(&self) {
        let state = self.shared.state.lock();
        if state.schedule.has_parked() && state.is_drained() {
            let until = if state.schedule.has_room() { state.schedule.read_position() } else { i64::MAX };
            self.signals.report_parked(self.lane.lease.lane, Some(until));
        }
    }

    /// Shows an open breaker as the lane's trouble, and clears that once the breaker has closed.
    async fn show_breaker(&self) {
        let policy = self.shared.observer.policy.breaker;
        if policy != BreakerPolicy::Never {
            let trouble = self.shared.state.lock().breaker.trouble(policy).map(Error::Unavailable);
            self.shared.trouble.note(&self.shared.context, trouble.as_ref()).await;
        }
    }

    /// Sleeps until a runner or a signal wakes the driver, or until the given time.
    async fn wait(&mut self, until: Option<Instant>) -> Result<()> {
        tokio::select! {
            () = self.shared.wake_driver.notified() => Ok(()),
            () = self.signals.changed(until) => Ok(()),
            // A runner ends only if the lease is lost, or if Ensue's own code panics.
            Some(_) = self.runners.join_next() => Err(Error::LeaseLost),
        }
    }

    /// Reads the result of the worker's latest poll, and returns where the log ends.
    fn read_heads(&mut self) -> Result<i64> {
        let heads = self.signals.heads.borrow_and_update();
        if heads.rewind_count != self.rewind_count {
            return Err(Error::LeaseLost);
        }
        // An operator may have retried or discarded something.
        if heads.revision != self.revision {
            (self.revision, self.must_load_wanted) = (heads.revision, true);
            self.intake.queue_timer.may_have_discards = true;
            self.intake.queue_timer.expect_in(Duration::ZERO, Instant::now());
            self.shared.state.lock().breaker.probe_soon(Instant::now());
        }
        Ok(heads.of(&self.shared.observer.options.sequence))
    }

    /// Applies the worker's orders to the lane's rate and state. Returns whether new runs may start.
    fn obey(&mut self, orders: LaneOrders) -> bool {
        let mut state = self.shared.state.lock();
        if !state.may_start_runs {
            self.pace.restart(Instant::now(), self.lane.cursor);
        }

        let replay_rate =
            orders.rate.or(self.shared.observer.policy.replay_rate).filter(|_| self.is_replaying());
        let rate = replay_rate.or(self.shared.observer.options.rate);
        state.throttle.set(rate.map(|rate| f64::from(rate) / self.lane.share.out_of as f64));
        state.obey(orders, Instant::now());
        state.may_start_runs
    }

    /// Whether the lane belongs to a replay that has not caught up yet.
    pub(super) fn is_replaying(&self) -> bool {
        self.shared.context.track.role == TrackRole::Cold && !self.lane.caught_up
    }
}

impl LaneIo for LaneDriver {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn state(&self) -> MutexGuard<'_, LaneState> {
        self.shared.state.lock()
    }

    fn queue_timer(&self) -> &QueueTimer {
        &self.intake.queue_timer
    }

    fn checkpoint_due(&self, nothing_to_read: bool) -> Option<Instant> {
        self.next_checkpoint(nothing_to_read)
    }

    async fn write_checkpoint(&mut self, mode: CheckpointMode, at_end: bool) -> Result<()> {
        self.save(mode, at_end).await
    }

    async fn unpark(&mut self) -> Result<()> {
        self.intake.unpark(&self.shared).await
    }

    async fn read_queue(&mut self) -> Result<()> {
        self.intake.read_queue(&self.shared, &self.lane).await
    }

    async fn read_discards(&mut self) -> Result<()> {
        self.intake.read_discards(&self.shared).await
    }

    async fn read_log(&mut self, end: i64) -> Result<bool> {
        self.intake.read_log(&self.shared, end).await
    }
}
