//! An observer as the loop sees it: its settings, and the [`Work`] that is all its kind must supply.

pub(crate) mod keying;
mod message;
mod options;
mod policy;

use std::{any::Any, sync::Arc, time::Duration};

use ensue_model::{Definition, Kind};
use futures_util::future::BoxFuture;

use super::{Engine, queue::checkpoint::BatchWrites, registry::observers::Version, tracks::Track};
use crate::{
    Error, Failure, RecordedEvent, Result, changes,
    db::Lease,
    error::Mistake,
    expression::{Expression, Variables},
    filter::Filter,
    key::Key,
    selector::Selector,
    upcast::{self, UpcastChain},
};
pub(crate) use message::{Message, OtherSelector, Selected};
pub use options::Start;
pub(crate) use options::{Options, observer_options};
pub(crate) use policy::{BreakerPolicy, Policy};

/// One version of a handler, reducer or destination, as the loop sees it.
#[derive(Clone)]
pub(crate) struct Observer {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) version: u32,
    /// The stored types that the observer reads: its own, and those that an upcast can turn into one of them.
    pub(crate) filter: Filter,
    pub(crate) selector: Selector,
    pub(crate) definition: Definition,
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
        let when = changes::condition(options.when.as_deref(), Variables::Event)?;
        let mut definition = Definition::default();
        definition.when = when.as_ref().map(Expression::to_string);
        let (name, selector) =
            (name.to_owned(), Selector { types: filter.clone(), when, ..Selector::default() });
        Ok(Self {
            name,
            kind,
            version: 1,
            filter,
            selector,
            definition,
            options,
            batch: 1,
            policy: work.policy(),
            work,
        })
    }

    /// Gives the observer those of the steps that reach it, in place of any that it has.
    pub(crate) fn with_upcasts(mut self, steps: &UpcastChain) -> Self {
        if self.options.upcasts {
            self.selector.upcasts = steps.reaching(&self.selector.types);
            self.definition.upcasts = self.selector.upcasts.definitions();
            let changes_types = self.definition.upcasts.iter().any(|step| step.event_type.is_some());
            self.definition.events.clear();
            if changes_types && self.definition.projection.is_none() {
                self.definition.events.clone_from(&self.selector.types.0);
                self.definition.events.sort_unstable();
            }
            self.filter = upcast::stored_types(&self.definition.upcasts, &self.selector.types);
        }
        self
    }

    /// Returns the observer's work, if it has this type.
    pub(crate) fn work_as<W: Work>(&self) -> Option<&W> {
        (&*self.work as &dyn Any).downcast_ref()
    }

    /// Returns the observer's [keying]. Two releases with the same keying give each event to the same lane.
    pub(crate) fn keying(&self) -> String {
        keying::with_upcasts(self.options.keying(), &self.definition.upcasts)
    }

    pub(crate) fn as_version(&self) -> Version {
        Version {
            number: self.version,
            events: self.filter.clone(),
            by_stream: self.policy.by_stream,
            own_types: Some(self.selector.types.clone()).filter(|types| *types != self.filter),
            definition: self.definition.clone(),
        }
    }
}

/// What an observer does with events. The loop does all the rest: reading, ordering, retries and the journal.
pub(crate) trait Work: Any + Send + Sync {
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

impl LaneContext {
    /// Returns the observer that runs the lane's track. A worker takes no lane that it lacks the code for.
    pub(crate) fn code(&self) -> Result<Arc<Observer>> {
        self.engine.program.code_for(&self.track).ok_or(Error::LeaseLost)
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
    /// The event was passed over, since all of its data has been erased.
    Erased,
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
