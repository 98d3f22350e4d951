//! One leased lane. It alone talks to the database for its schedule, one step at a time, while runners work.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use super::{
    LaneTrouble, cadence::Cadence, crash_detector::CrashDetector, intake::Intake, pace::Pace,
    replay_throttle::ReplayThrottle, runner::LaneShared, state::LaneState, wanted::Wanted,
};
use crate::{
    Error, Result,
    runtime::{
        LaneContext, LaneOrders, Leave, Signals, lanes::Lane, queue::checkpoint::Checkpoint,
        schedule::CheckpointMode, stalls::StallWatch, tracks::Role,
    },
};

/// How long a lane that is wanted elsewhere goes on working, in the hope of a moment with no slow run.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);

/// Works until told to leave, and then records all that it has done.
pub(crate) async fn serve(context: LaneContext, lane: Lane, signals: Signals) -> Result<()> {
    let Some(observer) =
        context.engine.program.observer(&context.track.observer, context.track.version).cloned()
    else {
        return Ok(());
    };
    let now = Instant::now();
    let state = LaneState::new(observer.policy, lane.cursor, CrashDetector::new(&lane, now));
    let (work_ready, news_ready) = (Notify::new(), Notify::new());
    let watch = |aim| context.engine.stalls.watch(Some(context.track.id), aim);
    let (steps, run_errors) = (watch("read the log or record its progress"), watch("run a batch"));
    let era = signals.heads.borrow().era;
    let shared = Arc::new(LaneShared {
        run_errors,
        wanted: Mutex::default(),
        observer,
        context,
        state: Mutex::new(state),
        work_ready,
        news_ready,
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
        era,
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
            Ok(Next::Step) => {}
            Ok(Next::Wait(until)) => driver.wait(until).await?,
            Ok(Next::Leave) => return Ok(()),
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
    /// As the database has it.
    pub(super) lane: Lane,
    pub(super) signals: Signals,
    steps: StallWatch,
    /// The pulse's, when the lane began.
    era: u64,
    revision: i64,
    /// Set when another release may have registered, until the lane knows what is wanted now.
    must_load_wanted: bool,
    /// Set when the messages that wait for another release need a look even if nothing has changed.
    pub(super) must_resume: bool,
    /// Where the log ended when the lane first read to its end. Past that, it has caught up.
    pub(super) first_end: Option<i64>,
    /// A checkpoint that failed, and must go through before anything else is read.
    pub(super) unsaved: Option<Checkpoint>,
    /// Whether that one's commit was sent, and so may have gone through.
    pub(super) is_in_doubt: bool,
    pub(super) pace: Pace,
    pub(super) replay_throttle: ReplayThrottle,
    pub(super) cadence: Cadence,
}

enum Next {
    Step,
    Wait(Option<Instant>),
    Leave,
}

impl LaneDriver {
    async fn step(&mut self) -> Result<Next> {
        let began = Instant::now();
        self.steps.begin();
        self.signals.report_parked(self.lane.lease.lane, None);
        self.save_unsaved().await?;
        // The last checkpoint of a handover failed at first. Even if the lane is wanted here again, it must start anew.
        if self.runners.is_empty() {
            return Ok(Next::Leave);
        }
        let orders = *self.signals.orders.borrow_and_update();
        let end = self.hear_news()?.min(orders.ceiling.unwrap_or(i64::MAX));
        let open = self.obey(orders);

        if let Some(leave) = orders.leave
            && !open
            && (self.shared.state.lock().runs == 0 || leave.deadline().is_some_and(|at| at <= Instant::now()))
        {
            self.runners.shutdown().await;
            self.save(CheckpointMode::HandOver, false).await?;
            return Ok(Next::Leave);
        }

        if self.must_load_wanted || self.must_resume {
            self.load_wanted().await?;
        }

        let stands_still = self.shared.state.lock().give_back_if_stopped(orders.paused, Instant::now());
        let (read, queue_due) = {
            let state = self.shared.state.lock();
            let may_read_queue = open && state.schedule.has_room_for_queued();
            (state.schedule.read(), state.queue_due(self.intake.queue_due).filter(|_| may_read_queue))
        };
        let at_end = read >= end;
        if at_end && orders.ceiling.is_none() {
            self.first_end.get_or_insert(read);
        }

        let wants_queue = queue_due.is_some_and(|due| due <= Instant::now());
        let checkpoint_due = self.checkpoint_due(at_end || !open);

        let wants_discards = stands_still && self.intake.may_have_discards && !wants_queue;
        let saves = wants_queue || wants_discards || checkpoint_due.is_some_and(|due| due <= Instant::now());
        if saves {
            let mode = self
                .shared
                .state
                .lock()
                .checkpoint_mode(self.shared.observer.options.concurrency, Instant::now());
            self.save(mode, at_end).await?;
        }
        if wants_queue {
            self.intake.read_queue(&self.shared, &self.lane).await?;
        } else if wants_discards {
            self.intake.read_discards(&self.shared).await?;
        }
        let unparks =
            open && self.shared.state.lock().should_unpark(self.intake.queue_due.is_some(), Instant::now());
        if unparks {
            self.intake.unpark(&self.shared).await?;
        }
        let has_room = open && !at_end && self.shared.state.lock().schedule.has_room();
        let reads = has_room && self.intake.read_log(&self.shared, end).await?;
        self.shared.work_ready.notify_one();
        // While the next page is on its way, the lane has yet to show that it can read.
        if reads || !has_room {
            self.steps.note(None);
        }
        if saves || reads || unparks {
            return Ok(Next::Step);
        }
        let probe_due = self.show_breaker().await.filter(|due| *due > began);
        self.report_parked();
        let leave_due = orders.leave.and_then(Leave::deadline);
        Ok(Next::Wait([queue_due, checkpoint_due, leave_due, probe_due].into_iter().flatten().min()))
    }

    /// The pulse gives the revision and the log's end from one snapshot. So an event that was committed after a release
    /// registered is never read without what that release wants.
    async fn load_wanted(&mut self) -> Result<()> {
        let (shared, before) = (&self.shared, self.shared.wanted());
        let lane = (&*shared.observer, &shared.context, self.lane.share);
        if let Some(wanted) = Wanted::load(lane, (!self.must_resume).then_some(&*before)).await? {
            *shared.wanted.lock() = Arc::new(wanted);
            self.intake.pages.discard();
            self.intake.expect_queue_in(Duration::ZERO);
        }
        (self.must_load_wanted, self.must_resume) = (false, false);
        Ok(())
    }

    /// Tells a test that waits for this lane why its cursor stands still, if it waits before parked events.
    fn report_parked(&self) {
        let state = self.shared.state.lock();
        if state.schedule.has_parked() && state.is_drained() {
            let until = if state.schedule.has_room() { state.schedule.read() } else { i64::MAX };
            self.signals.report_parked(self.lane.lease.lane, Some(until));
        }
    }

    /// Shows an open breaker as the lane's trouble. Returns when its next probe is due.
    async fn show_breaker(&self) -> Option<Instant> {
        let (trouble, next_probe) = {
            let breaker = &self.shared.state.lock().breaker;
            (breaker.trouble().map(Error::Unavailable), breaker.next_probe())
        };
        if self.shared.observer.policy.has_breaker {
            self.shared.trouble.note(&self.shared.context, trouble.as_ref()).await;
        }
        next_probe
    }

    async fn wait(&mut self, until: Option<Instant>) -> Result<()> {
        tokio::select! {
            () = self.shared.news_ready.notified() => Ok(()),
            () = self.signals.changed(until) => Ok(()),
            // A runner ends only on a lost lease, or a panic of Ensue's own.
            Some(_) = self.runners.join_next() => Err(Error::LeaseLost),
        }
    }

    /// Returns where the log ends.
    fn hear_news(&mut self) -> Result<i64> {
        let heads = self.signals.heads.borrow_and_update();
        if heads.era != self.era {
            return Err(Error::LeaseLost);
        }
        // An operator may have retried or discarded something.
        if heads.revision != self.revision {
            (self.revision, self.must_load_wanted) = (heads.revision, true);
            self.intake.may_have_discards = true;
            self.intake.expect_queue_in(Duration::ZERO);
            self.shared.state.lock().breaker.probe_soon(Instant::now());
        }
        Ok(heads.of(&self.shared.observer.options.sequence))
    }

    /// Returns whether new runs may start.
    fn obey(&mut self, orders: LaneOrders) -> bool {
        let mut state = self.shared.state.lock();
        if !state.open {
            self.pace.restart(Instant::now(), self.lane.cursor);
        }
        if orders.paused {
            state.breaker.note_pause(Instant::now());
        }

        let replay_rate =
            orders.rate.or(self.shared.observer.policy.replay_rate).filter(|_| self.is_replaying());
        let rate = replay_rate.or(self.shared.observer.options.rate);
        state.throttle.set(rate.map(|rate| f64::from(rate) / self.lane.share.out_of as f64));
        state.open = !orders.paused
            && match orders.leave {
                None => true,
                Some(Leave::By(_)) => false,
                // To stop now would make every key of the lane wait for the slow run.
                Some(Leave::WhenConvenient(asked)) => {
                    state.schedule.has_slow_run(Instant::now()) && asked.elapsed() < HANDOVER_PATIENCE
                }
            };
        state.open
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.shared.context.track.role == Role::Cold && !self.lane.caught_up
    }
}
