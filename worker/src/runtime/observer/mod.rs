//! An observer as the loop sees it: its settings, and the [`Work`] that is all its kind must supply.

pub(crate) mod keying;
mod options;
mod policy;

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use futures_util::future::BoxFuture;

use super::{Engine, queue::checkpoint::BatchWrites, registry::observers::Version, tracks::Track};
use crate::{
    Failure, RecordedEvent, Result,
    db::Lease,
    error::Mistake,
    filter::Filter,
    key::{self, Key},
};
pub use options::Start;
pub(crate) use options::{Options, observer_options};
pub(crate) use policy::Policy;

/// One version of a handler, reducer or destination, as the loop sees it.
pub(crate) struct Observer {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) version: u32,
    pub(crate) filter: Filter,
    pub(crate) options: Options,
    /// The most events in one run.
    pub(crate) batch: usize,
    pub(crate) work: Arc<dyn Work>,
    /// The policy that the work returned when the observer was made.
    pub(crate) policy: Policy,
}

impl Observer {
    /// Makes an observer, after checking the filter and the options that every kind has.
    pub(crate) fn new(
        kind: Kind,
        name: &str,
        filter: Filter,
        options: Options,
        work: Arc<dyn Work>,
    ) -> Result<Self, Mistake> {
        filter.check().map_err(|cause| Mistake::new("events", cause))?;
        options.check()?;
        let name = name.to_owned();
        Ok(Self { name, kind, version: 1, filter, options, batch: 1, policy: work.policy(), work })
    }

    /// Whether this release can run the event. Another release may want event types that this one has no code for.
    pub(super) fn has_code_for(&self, event: &RecordedEvent) -> bool {
        self.filter.matches(event.meta.event_type())
    }

    pub(crate) fn as_version(&self) -> Version {
        Version { number: self.version, events: self.filter.clone(), by_stream: self.policy.by_stream }
    }
}

/// What an observer does with events. The loop does all the rest: reading, ordering, retries and the journal.
pub(crate) trait Work: Send + Sync {
    /// Returns the key that orders an event. An event whose key cannot be found counts as having none. Its run then
    /// fails, and says why.
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure>;

    /// Runs a batch, in which a key's events are in order. An `Err` is a problem of Ensue's own, and no fault of the
    /// events, so the batch is simply run again.
    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>>;

    /// Says how the loop should treat this work.
    fn policy(&self) -> Policy {
        Policy::default()
    }

    /// Tries to reach whatever the work talks to, if it talks to anything.
    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

/// The track that a lane belongs to, and the lease that its transactions commit under.
#[derive(Clone)]
pub(crate) struct LaneContext {
    pub(crate) engine: Arc<Engine>,
    pub(crate) track: Track,
    pub(crate) lease: Lease,
}

/// An event that an observer has yet to finish.
#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) event: RecordedEvent,
    pub(crate) key: Option<Key>,
    /// How many attempts the message has spent so far.
    pub(crate) attempts: u32,
    /// Whether another release wants the event, and this release has no code for it.
    pub(crate) is_undeployed: bool,
}

impl Message {
    pub(crate) fn position(&self) -> i64 {
        self.event.position()
    }

    /// Returns the hash that decides the message's lane. Events with no key go to the lanes in turn, by position.
    pub(super) fn hash(&self) -> i64 {
        self.key.as_deref().map_or(self.position(), key::hash)
    }
}

pub(crate) struct BatchResult {
    /// One outcome for each message of the batch.
    pub(crate) outcomes: Vec<RunOutcome>,
    /// The writes to commit together with the cursor. The next batch waits for that commit.
    pub(crate) writes: Option<Box<dyn BatchWrites>>,
    /// How many events were sent again to find the one at fault. These repeats count against the observer's rate.
    pub(crate) repeats: usize,
}

impl From<Vec<RunOutcome>> for BatchResult {
    fn from(outcomes: Vec<RunOutcome>) -> Self {
        Self { outcomes, writes: None, repeats: 0 }
    }
}

/// What became of one message in a run.
#[derive(Debug)]
pub(crate) enum RunOutcome {
    Done,
    /// The event is done, and a receipt was committed with its effects.
    Receipted,
    Skipped,
    Failed(Failure, Duration),
    /// The event was not run, since only another release has the code. It holds its key for as long as its type is
    /// wanted.
    Undeployed {
        holds_key: bool,
    },
    /// The event was not run, because an earlier event of its key failed in the same batch, or because the whole batch
    /// could not be run.
    NotRun,
}
