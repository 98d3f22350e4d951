//! Stands in for a lane's runners, and for the work that they run.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;

use super::{
    SimulatedLane,
    scenario::{ReceiverFault, SimulatedWork, TIMEOUT},
};
use crate::{
    Result,
    db::Conn,
    runtime::{
        BatchResult, Message, RunOutcome,
        lane::{retry, step::LaneIo},
        queue::checkpoint::BatchWrites,
    },
};

pub(super) struct SimulatedRunners {
    /// The runners that wait to be woken, longest first, each with the time at which it wakes by itself.
    waiting: VecDeque<Option<Instant>>,
    runs: Vec<SimulatedRun>,
    /// The events that a reducer has folded, and that no checkpoint has committed yet.
    pub(super) uncommitted: Vec<i64>,
    /// Whether the last message that was tried succeeded.
    pub(super) last_succeeded: bool,
}

struct SimulatedRun {
    batch: Vec<Arc<Message>>,
    began: Instant,
    ends: Instant,
}

/// Tells the schedule that a batch has writes. The simulation keeps the writes themselves in `uncommitted`.
#[derive(Debug)]
struct SimulatedWrites;

impl BatchWrites for SimulatedWrites {
    fn growth(&self) -> i64 {
        0
    }

    fn write<'a>(&'a self, _: &'a mut Conn<'_>) -> BoxFuture<'a, Result<()>> {
        unreachable!("the simulation has no connection")
    }
}

impl SimulatedRunners {
    pub(super) fn new(count: u32) -> Self {
        let waiting = (0..count).map(|_| None).collect();
        Self { waiting, runs: Vec::new(), uncommitted: Vec::new(), last_succeeded: false }
    }

    /// When a run next ends, or a runner next wakes by itself.
    pub(super) fn next_time(&self) -> Option<Instant> {
        self.runs.iter().map(|run| run.ends).chain(self.waiting.iter().flatten().copied()).min()
    }
}

impl SimulatedLane {
    /// Wakes one runner, as `Notify::notify_one` does.
    pub(super) fn wake_runner(&mut self) {
        if self.worker.runners.waiting.pop_front().is_some() {
            self.start_run_or_wait();
        }
    }

    /// Lets the runner whose time has come finish its run or its wait, and look for its next batch.
    pub(super) fn advance_runner(&mut self) {
        let (runners, now) = (&mut self.worker.runners, self.now);
        if let Some(index) = runners.runs.iter().position(|run| run.ends <= now) {
            let run = runners.runs.remove(index);
            self.finish_run(run);
        } else {
            let index = runners.waiting.iter().position(|until| until.is_some_and(|until| until <= now));
            runners.waiting.remove(index.unwrap());
        }
        self.start_run_or_wait();
    }

    /// Records an event's effect, and asserts that it is in its key's order and is no repeat.
    pub(super) fn take_effect(&mut self, position: i64) {
        let (effects, key) = (&self.tables.effects, self.tables.key(position));
        // A destination may send again what it had sent before a crash.
        let is_destination = self.scenario.work == SimulatedWork::Destination;
        let first_unrepeatable = if is_destination { self.worker.earlier_effects } else { 0 };
        assert!(!effects[first_unrepeatable..].contains(&position), "{position} took effect twice");
        if let Some(previous) =
            (1..position).rfind(|earlier| key.is_some() && self.tables.key(*earlier) == key)
        {
            assert!(effects.contains(&previous), "{position} took effect before {previous}");
        }
        self.tables.effects.push(position);
    }

    fn start_run_or_wait(&mut self) {
        let started = self.state().start_run(self.scenario.batch, self.now);
        let batch = match started {
            Ok(batch) => batch,
            Err(until) => return self.worker.runners.waiting.push_back(until),
        };
        assert!(
            self.worker.runners.uncommitted.is_empty(),
            "a batch began before the last one was committed"
        );
        let took = if self.outage == Some(ReceiverFault::NeverAnswers) {
            TIMEOUT
        } else if self.outage.is_some() && self.scenario.work == SimulatedWork::Reducer {
            // A runner waits for a second after an error that is no fault of its events.
            Duration::from_secs(1)
        } else if self.random.u8(..100) < self.scenario.slow_percent {
            Duration::from_millis(self.random.u64(1000..1500))
        } else {
            Duration::from_micros(self.random.u64(100..10_000))
        };
        let (is_probe, has_ready) = {
            let state = self.state();
            (state.breaker.next_probe().is_some(), state.schedule.has_ready())
        };
        if is_probe {
            assert_eq!((batch.len(), self.worker.runners.runs.len()), (1, 0), "a probe must be sent alone");
            self.probes += 1;
        }
        self.tried.extend(batch.iter().map(|message| message.position()));
        self.worker.runners.runs.push(SimulatedRun { batch, began: self.now, ends: self.now + took });
        if has_ready {
            self.wake_runner();
        }
    }

    fn finish_run(&mut self, SimulatedRun { batch, began, .. }: SimulatedRun) {
        let mut failed_keys = HashSet::new();
        let outcomes = batch.iter().map(|message| {
            if message.key.as_ref().is_some_and(|key| failed_keys.contains(key)) {
                return RunOutcome::NotRun;
            }
            let outcome = self.run_message(message);
            failed_keys.extend(message.key.clone().filter(|_| matches!(outcome, RunOutcome::Failed(..))));
            outcome
        });
        let mut result = BatchResult::from(outcomes.collect::<Vec<_>>());
        if !self.worker.runners.uncommitted.is_empty() {
            result.writes = Some(Box::new(SimulatedWrites));
        }
        let outcomes = batch.iter().zip(&result.outcomes);
        let verdicts =
            outcomes.map(|(message, outcome)| retry::decide(&self.observer, message, outcome)).collect();
        let wakes_driver = self.state().finish_run(&batch, result, verdicts, began, self.now);
        self.worker.is_woken |= wakes_driver;
    }

    fn run_message(&mut self, message: &Message) -> RunOutcome {
        let (position, fault) = (message.position(), self.outage.or(self.scenario.fault_of(&message.key)));
        self.worker.runners.last_succeeded = fault.is_none();
        match (self.scenario.work, fault) {
            // A reducer that cannot reach its fold blames no event.
            (SimulatedWork::Reducer, _) if self.outage.is_some() => RunOutcome::NotRun,
            (_, Some(fault)) => RunOutcome::Failed(fault.failure(), Duration::ZERO),
            (SimulatedWork::Handler, None) => {
                self.take_effect(position);
                self.tables.receipts.insert(position);
                RunOutcome::Receipted
            }
            (SimulatedWork::Reducer, None) => {
                self.worker.runners.uncommitted.push(position);
                RunOutcome::Done
            }
            (SimulatedWork::Destination, None) => {
                self.take_effect(position);
                RunOutcome::Done
            }
        }
    }
}
