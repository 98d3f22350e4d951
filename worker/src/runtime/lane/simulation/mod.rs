//! Runs a lane on a virtual clock, against tables kept in memory.
//!
//! The decisions are production's own: [`take_step`], [`LaneState`], the cadence, the queue's timer, the retry policy and
//! the breaker. This module stands in for the driver's loop and its queries, and [`runners`] for the runners and the
//! work. What must hold in every scenario is asserted as the lane runs, and [`tests`] adds what must hold in some.

mod runners;
mod scenario;
mod tests;

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};

use self::{
    runners::SimulatedRunners,
    scenario::{Incident, ReceiverFault, Scenario},
};
use super::{
    cadence::Cadence,
    crash_detector::CrashDetector,
    queue_timer::QueueTimer,
    state::LaneState,
    step::{LaneIo, StepInput, take_step},
};
use crate::{
    Error, Result,
    runtime::{
        LaneOrders, Observer,
        queue::RowState,
        schedule::{CheckpointMode, LaneSchedule, memory_tables::MemoryTables},
        signals::Clock,
    },
};

/// No scenario needs nearly this many steps, so a lane that takes them is in a busy loop.
const MOST_STEPS: u32 = 20_000;

struct SimulatedLane {
    scenario: Scenario,
    observer: Observer,
    random: fastrand::Rng,
    started: Instant,
    now: Instant,
    steps: u32,
    /// The incidents that are still to come, in order of time.
    incidents: VecDeque<(Duration, Incident)>,
    tables: MemoryTables,
    orders: LaneOrders,
    outage: Option<ReceiverFault>,
    /// The positions that have been in a run.
    tried: BTreeSet<i64>,
    /// How many runs began while the breaker was open.
    probes: usize,
    worker: SimulatedWorker,
}

/// All that is lost in a crash.
struct SimulatedWorker {
    state: Mutex<LaneState>,
    cadence: Cadence,
    queue_timer: QueueTimer,
    runners: SimulatedRunners,
    /// How many effects there had been when this worker took the lane.
    earlier_effects: usize,
    /// Whether a runner or a signal has woken the driver since it last slept.
    is_woken: bool,
    /// Whether an operator has acted since the last step began.
    has_new_revision: bool,
    is_dead: bool,
}

impl SimulatedWorker {
    fn new(scenario: &Scenario, observer: &Observer, tables: &MemoryTables, now: Instant) -> Self {
        let mut state = LaneState::new(observer.policy, tables.cursor, CrashDetector::Clear);
        state.schedule = LaneSchedule::with_window(tables.cursor, scenario.window);
        state.throttle.set(scenario.rate.map(f64::from));
        Self {
            state: Mutex::new(state),
            cadence: Cadence::new(Clock::REAL, now),
            queue_timer: QueueTimer::new(now),
            runners: SimulatedRunners::new(scenario.concurrency),
            earlier_effects: tables.effects.len(),
            is_woken: false,
            has_new_revision: false,
            is_dead: false,
        }
    }
}

impl SimulatedLane {
    fn new(mut scenario: Scenario, random: &mut fastrand::Rng) -> Self {
        let (observer, tables, now) = (scenario.observer(), MemoryTables::default(), Instant::now());
        scenario.incidents.sort_by_key(|(at, _)| *at);
        Self {
            worker: SimulatedWorker::new(&scenario, &observer, &tables, now),
            incidents: mem::take(&mut scenario.incidents).into(),
            scenario,
            observer,
            random: random.fork(),
            started: now,
            now,
            steps: 0,
            tables,
            orders: LaneOrders::default(),
            outage: None,
            tried: BTreeSet::new(),
            probes: 0,
        }
    }

    fn elapsed(&self) -> Duration {
        self.now - self.started
    }

    /// Takes one step as the driver does, and sleeps if the step did no work. Returns false if nothing will ever wake
    /// the lane again.
    fn step(&mut self) -> bool {
        self.steps += 1;
        assert!(self.steps < MOST_STEPS, "the lane is in a busy loop at {:?}", self.elapsed());
        if self.worker.is_dead {
            self.tables.requeue_running(self.now);
            self.worker = SimulatedWorker::new(&self.scenario, &self.observer, &self.tables, self.now);
        }
        if mem::take(&mut self.worker.has_new_revision) {
            self.worker.queue_timer = QueueTimer::new(self.now);
            self.state().breaker.probe_soon(self.now);
        }
        self.state().obey(self.orders, self.now);
        let input = StepInput {
            began: self.now,
            end: self.tables.end(),
            is_paused: self.orders.paused,
            concurrency: self.scenario.concurrency,
        };
        let Ok(result) = take_step(self, input).now_or_never().unwrap() else { return true };
        self.wake_runner();
        result.did_work || self.sleep(result.wake_at)
    }

    fn sleep(&mut self, until: Option<Instant>) -> bool {
        while !mem::take(&mut self.worker.is_woken) {
            let has_parked = self.state().schedule.has_parked();
            assert!(
                !(has_parked && self.worker.runners.last_succeeded && !self.orders.paused),
                "the lane sleeps with parked events, although the receiver works"
            );
            if until.is_none() && self.worker.runners.next_time().is_none() {
                self.assert_nothing_can_run();
            }
            let Some(next) = self.next_time().into_iter().chain(until).min() else { return false };
            self.advance_to(next);
            if Some(next) == until {
                break;
            }
        }
        true
    }

    /// Asserts that a lane which has no run under way and no wake-up time has nothing left to do.
    fn assert_nothing_can_run(&self) {
        let MemoryTables { rows, cursor, .. } = &self.tables;
        if self.orders.paused {
            let is_running = rows.values().any(|row| row.state == RowState::Running);
            return assert!(!is_running, "a paused lane keeps messages from being discarded: {rows:?}");
        }
        assert_eq!(*cursor, self.tables.end(), "the lane sleeps for ever before the end of the log");
        for (position, row) in rows {
            let first =
                self.tables.rows_of(self.tables.key(*position)).next().map_or(*row, |(_, first)| first);
            assert_eq!(
                first.state,
                RowState::Failed,
                "the lane sleeps for ever, although {position} could run"
            );
        }
    }

    /// When the next incident comes, or a runner next acts.
    fn next_time(&self) -> Option<Instant> {
        let incident = self.incidents.front().map(|(at, _)| self.started + *at);
        incident.into_iter().chain(self.worker.runners.next_time()).min()
    }

    /// Moves the clock, and lets the incidents and the runners act on the way.
    fn advance_to(&mut self, until: Instant) {
        while let Some(next) = self.next_time().filter(|next| *next <= until && !self.worker.is_dead) {
            self.now = self.now.max(next);
            match self.incidents.pop_front_if(|(at, _)| self.started + *at <= next) {
                Some((_, incident)) => self.apply(incident),
                None => self.advance_runner(),
            }
        }
        self.now = self.now.max(until);
    }

    fn apply(&mut self, incident: Incident) {
        match incident {
            Incident::OutageBegins(fault) => return self.outage = Some(fault),
            Incident::OutageEnds => return self.outage = None,
            Incident::Publish(keys) => self.tables.log.extend(keys),
            Incident::Pause => (self.orders.paused, self.worker.has_new_revision) = (true, true),
            Incident::Resume => (self.orders.paused, self.worker.has_new_revision) = (false, true),
            Incident::Crash => self.worker.is_dead = true,
        }
        self.worker.is_woken = true;
    }

    fn retry_journal(&mut self) {
        self.tables.retry_failed(self.now);
        self.worker.has_new_revision = true;
    }

    /// Lets the time of one query pass. Fails if the worker has died meanwhile.
    fn query(&mut self) -> Result<()> {
        let took = Duration::from_micros(self.random.u64(200..4000));
        self.advance_to(self.now + took);
        if self.worker.is_dead { Err(Error::LeaseLost) } else { Ok(()) }
    }
}

impl LaneIo for SimulatedLane {
    fn now(&self) -> Instant {
        self.now
    }

    fn state(&self) -> MutexGuard<'_, LaneState> {
        self.worker.state.lock()
    }

    fn queue_timer(&self) -> &QueueTimer {
        &self.worker.queue_timer
    }

    fn checkpoint_due(&self, nothing_to_read: bool) -> Option<Instant> {
        let state = self.state();
        self.worker.cadence.next(&state, nothing_to_read, || state.schedule.cursor() != self.tables.cursor)
    }

    async fn write_checkpoint(&mut self, mode: CheckpointMode, _: bool) -> Result<()> {
        let checkpoint = self.state().schedule.checkpoint(mode);
        self.worker.cadence.note_begun(self.now);
        self.query()?;
        if checkpoint.writes.is_some() {
            mem::take(&mut self.worker.runners.uncommitted).into_iter().for_each(|at| self.take_effect(at));
            self.state().awaiting_commit = false;
        }
        self.tables.commit(&checkpoint, self.now);
        self.worker.cadence.note_committed(self.now);
        self.worker.queue_timer.note_checkpoint(&checkpoint, self.now);
        self.wake_runner();
        Ok(())
    }

    async fn unpark(&mut self) -> Result<()> {
        // As in production, the database is asked only about the keys that were parked before the query.
        let keys = self.state().schedule.parked_keys();
        self.query()?;
        self.state().schedule.unpark(&(&self.tables.blocked_keys() & &keys), self.now);
        Ok(())
    }

    async fn read_queue(&mut self) -> Result<()> {
        let read = self.state().schedule.read_position();
        self.query()?;
        let next_due_in = self.tables.next_due(read).map(|due| due.saturating_duration_since(self.now));
        if next_due_in != Some(Duration::ZERO) {
            self.worker.queue_timer.reset(next_due_in, self.now);
            return Ok(());
        }
        let probe_choice = self.state().breaker.probe_choice();
        let followers = if probe_choice.is_some() { 0 } else { self.random.usize(..8) };
        let mut due =
            self.tables.due(read, |state| if state == RowState::Waiting { followers } else { 0 }, self.now);
        if let Some(choice) = probe_choice {
            let rank = |position: &i64| choice.rank(self.tables.rows[position].attempts, *position);
            due = due.into_iter().min_by_key(rank).into_iter().collect();
        }
        self.query()?;
        self.tables.resume(&mut self.state().schedule, due, self.now);
        Ok(())
    }

    async fn read_discards(&mut self) -> Result<()> {
        self.worker.queue_timer.may_have_discards = false;
        self.query()
    }

    async fn read_log(&mut self, end: i64) -> Result<bool> {
        self.query()?;
        let count = self.scenario.page.min(end - self.state().schedule.read_position());
        if self.tables.read_log(&mut self.worker.state.lock().schedule, count, self.now) {
            self.worker.queue_timer.expect_in(Duration::ZERO, self.now);
        }
        Ok(true)
    }
}
