//! The one observer loop: read a batch past the cursor, run it in parallel by key, record what did not finish,
//! move the cursor. Handlers, reducers and destinations differ only in their [`Work`].

mod breaker;
mod courtesy;
mod intake;
pub(crate) mod keying;
pub(crate) mod lane;
mod options;
mod pace;
mod pages;
mod runner;
mod schedule;
mod throttle;
mod trouble;
mod wanted;

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use futures_util::future::BoxFuture;
pub use options::Start;
pub(crate) use options::{Options, observer_options};
pub(crate) use trouble::Trouble;

use crate::{
    Failure, RecordedEvent, Result,
    engine::Engine,
    filter::Filter,
    key::{self, Key},
    reducer::Reduction,
    store::{lanes::Lease, models::ModelWrites, observers::Version, tracks::Track},
};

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
    /// A reducer's work, by its own type.
    pub(crate) reduction: Option<Arc<Reduction>>,
}

impl Observer {
    /// Checks what every kind has in common. `remedy` says how this kind is given events.
    pub(crate) fn new(
        (kind, name): (Kind, String),
        (filter, remedy): (Filter, &str),
        options: Options,
        work: Arc<dyn Work>,
    ) -> Result<Self> {
        let checked =
            if filter.0.is_empty() { Err(format!("it has no events; {remedy}")) } else { filter.check() };
        checked.and(options.check()).map_err(|cause| crate::Error::miswired(kind, &name, cause))?;
        Ok(Self { name, kind, version: 1, filter, options, batch: 1, reduction: None, work })
    }

    /// Whether this release can run the event. Another may want more.
    fn has_code_for(&self, event: &RecordedEvent) -> bool {
        self.filter.matches(event.meta.event_type())
    }

    pub(crate) fn as_version(&self) -> Version {
        let by_stream = self.reduction.as_ref().is_some_and(|reduction| reduction.by_stream);
        Version { number: self.version, events: self.filter.clone(), by_stream }
    }
}

pub(crate) trait Work: Send + Sync {
    /// An event whose key cannot be found counts as having none. Its run then fails, and says why.
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure>;

    /// Runs a batch, in which a key's events are in order. An error is Ensue's own trouble, and no fault of
    /// the events, so the batch is simply run again.
    fn run<'a>(&'a self, batch: &'a [Arc<Message>], post: &'a Post) -> BoxFuture<'a, Result<Ran>>;

    /// Tries to reach whatever the work talks to, if it talks to anything.
    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        None
    }
}

/// Where a run takes place.
#[derive(Clone)]
pub(crate) struct Post {
    pub(crate) engine: Arc<Engine>,
    pub(crate) track: Track,
    pub(crate) lease: Lease,
}

/// An event that an observer has yet to finish.
#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) event: RecordedEvent,
    pub(crate) key: Option<Key>,
    /// Attempts spent so far.
    pub(crate) attempts: u32,
    /// Whether another release wants it, and this one has no code for it.
    pub(crate) is_undeployed: bool,
}

impl Message {
    pub(crate) fn position(&self) -> i64 {
        self.event.position()
    }

    /// Events with no key are dealt to the lanes in turn.
    fn hash(&self) -> i64 {
        self.key.as_deref().map_or(self.position(), key::hash)
    }
}

pub(crate) struct Ran {
    /// One for each message of the batch.
    pub(crate) outcomes: Vec<Outcome>,
    /// To be committed with the cursor.
    pub(crate) models: Option<ModelWrites>,
    /// How many were sent again to find the one at fault. They count against a rate.
    pub(crate) repeats: usize,
}

impl From<Vec<Outcome>> for Ran {
    fn from(outcomes: Vec<Outcome>) -> Self {
        Self { outcomes, models: None, repeats: 0 }
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done,
    /// Done, and a receipt was committed with its effects.
    Receipted,
    Skipped,
    Failed(Failure, Duration),
    /// Not run, since only another release has the code. It holds its key for as long as its type is wanted.
    Undeployed {
        holds_key: bool,
    },
    /// Not run: an earlier event of its key failed in the same batch, or the whole batch could not be.
    Behind,
}
