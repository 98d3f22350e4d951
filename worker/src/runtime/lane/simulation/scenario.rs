//! What a simulated lane is given: its settings, its events, and the faults that it meets.

use std::{sync::Arc, time::Duration};

use ensue_model::{FailureClass, Kind};
use futures_util::future::BoxFuture;

use crate::{
    Failure, RecordedEvent, Result,
    backoff::RetryPolicy,
    error::failure::{Answer, Reaction},
    filter::Filter,
    key::Key,
    runtime::{BatchResult, LaneContext, Message, Observer, Options, Policy, Work},
};

/// How long a run waits for a receiver that does not answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Scenario {
    pub(super) work: SimulatedWork,
    pub(super) concurrency: u32,
    pub(super) batch: usize,
    pub(super) rate: Option<u32>,
    pub(super) retry: RetryPolicy,
    pub(super) window: usize,
    /// How many events one read of the log gives.
    pub(super) page: i64,
    /// The keys whose every run fails, and how they fail.
    pub(super) bad_keys: Vec<(Key, ReceiverFault)>,
    /// The share of runs that take over a second, in percent.
    pub(super) slow_percent: u8,
    /// What happens to the lane, and how long after its start.
    pub(super) incidents: Vec<(Duration, Incident)>,
}

/// The three sorts of work that the loop runs. The kernel cannot import the features, so their policies are restated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SimulatedWork {
    /// Commits each effect together with a receipt.
    Handler,
    /// Builds its effects in memory, and has the next checkpoint commit them.
    Reducer,
    /// Has its effects outside the database, so a crash may repeat them.
    Destination,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ReceiverFault {
    RefusesConnections,
    NeverAnswers,
    Answers(u16),
}

#[derive(Debug, Clone)]
pub(super) enum Incident {
    /// Events with these keys are appended to the log.
    Publish(Vec<Option<Key>>),
    OutageBegins(ReceiverFault),
    OutageEnds,
    Pause,
    Resume,
    /// The worker dies, with whatever it was running or writing, and another takes the lane.
    Crash,
}

impl Scenario {
    /// A lane with random settings, to which nothing happens yet.
    pub(super) fn new(work: SimulatedWork, random: &mut fastrand::Rng) -> Self {
        Self {
            work,
            concurrency: if work == SimulatedWork::Reducer { 1 } else { random.u32(1..=4) },
            batch: if random.bool() { 1 } else { random.usize(2..=5) },
            rate: None,
            retry: RetryPolicy::default(),
            window: random.usize(10..=20),
            page: random.i64(4..=6),
            bad_keys: Vec::new(),
            slow_percent: 0,
            incidents: Vec::new(),
        }
    }

    pub(super) fn at(&mut self, millis: u64, incident: Incident) {
        self.incidents.push((Duration::from_millis(millis), incident));
    }

    pub(super) fn fault_of(&self, key: &Option<Key>) -> Option<ReceiverFault> {
        self.bad_keys.iter().find(|(bad, _)| Some(bad) == key.as_ref()).map(|(_, fault)| *fault)
    }

    pub(super) fn observer(&self) -> Observer {
        Observer {
            name: "simulated".to_owned(),
            // The loop never looks at the kind.
            kind: Kind::VARIANTS[0],
            version: 1,
            filter: Filter::default(),
            selector: Default::default(),
            definition: Default::default(),
            options: Options { retry: self.retry.clone(), ..Options::default() },
            batch: self.batch,
            work: Arc::new(self.work),
            policy: self.work.policy(),
        }
    }
}

impl Work for SimulatedWork {
    fn policy(&self) -> Policy {
        match self {
            Self::Handler => Policy { retries_alone: true, ..Policy::default() },
            Self::Reducer => Policy { retries: false, queues_slow_runs: false, ..Policy::default() },
            Self::Destination => {
                Policy { breaker: crate::runtime::BreakerPolicy::OnAnyFailure, ..Policy::default() }
            }
        }
    }

    fn key(&self, _: &RecordedEvent) -> Result<Option<Key>, Failure> {
        unreachable!("the tables in memory give each message its key")
    }

    fn run<'a>(&'a self, _: &'a [Arc<Message>], _: &'a LaneContext) -> BoxFuture<'a, Result<BatchResult>> {
        unreachable!("the simulated runners decide each outcome")
    }
}

impl ReceiverFault {
    pub(super) fn failure(self) -> Failure {
        match self {
            Self::RefusesConnections => Failure::unreachable("connection refused"),
            Self::NeverAnswers => Failure::timeout(TIMEOUT),
            Self::Answers(status) => {
                let mut failure = Failure::from("the receiver answered with an error");
                failure.answer = Some(Box::new(Answer { status, excerpt: String::new() }));
                if status == 400 {
                    (failure.class, failure.reaction) = (FailureClass::Refused, Reaction::GiveUp);
                }
                failure
            }
        }
    }
}
