//! The contexts through which a handler reaches its transaction, the application's state and publishing.

use std::{
    any::{TypeId, type_name},
    marker::PhantomData,
};

use chrono::{DateTime, Utc};
use ensue_model::{Kind, Mode};
use futures_util::{FutureExt, future::BoxFuture};

use super::{Handlers, run::Run};
use crate::{
    Database, IntoEvent, Metadata, NewEvent, PublishedEvent, Result, WiringError, error::Mistake,
    limits::MAX_PUBLISH_EVENTS, log::Draft, names::DEFAULT_SEQUENCE,
};

/// What a handler is given besides its event. It is the same in both modes.
pub struct Context<'a, DB> {
    pub(crate) run: Run<'a>,
    meta: &'a Metadata,
    database: PhantomData<fn(DB)>,
}

/// What a batch handler is given besides its events.
pub struct BatchContext<'a, DB> {
    pub(crate) run: Run<'a>,
    database: PhantomData<fn(DB)>,
}

macro_rules! shared_methods {
    () => {
        /// The run's transaction. What is written through it takes effect exactly once.
        ///
        /// In sync mode it is a savepoint of the publisher's transaction. In async mode it opens on first use, and
        /// commits when the handler returns `Ok`. Do slow work before the first call, because on SQLite the transaction
        /// holds the write lock.
        pub async fn db(&mut self) -> Result<&mut DB::Connection> {
            DB::restore(self.run.conn().await?.driver).ok_or_else(|| {
                Mistake::new(None, "the handler is for another kind of database")
                    .into_unprefixed_error(Kind::Handler, None)
            })
        }

        /// The value of this type that was given to [`Builder::state`](crate::Builder::state).
        pub fn state<T: 'static>(&self) -> Result<&'a T> {
            let state = self.run.engine.program.feature::<Handlers>().state.get(&TypeId::of::<T>());
            state.and_then(|state| state.downcast_ref()).ok_or_else(|| {
                let name = type_name::<T>();
                let cause = format!("there is no state of type {name}; give it to the builder's `state`");
                WiringError::in_program("state", cause).into()
            })
        }

        /// The time on the database's clock, which timers go by and which tests can move. It takes no query.
        pub fn now(&self) -> DateTime<Utc> {
            self.run.engine.store.clock.now()
        }

        /// The mode that this run is in.
        pub fn mode(&self) -> Mode {
            self.run.mode()
        }

        /// Which attempt this is, from 1. An operator's retry starts the count again.
        pub fn attempt(&self) -> u32 {
            self.run.attempt
        }

        /// Whether this run is part of a backfill over past events.
        pub fn is_backfill(&self) -> bool {
            self.run.is_backfill
        }
    };
}

impl<'a, DB: Database> Context<'a, DB> {
    pub(super) fn new(run: Run<'a>, meta: &'a Metadata) -> Self {
        Self { run, meta, database: PhantomData }
    }

    /// The event's id, stream, times and the rest.
    pub fn meta(&self) -> &'a Metadata {
        self.meta
    }

    /// Publishes an event in the run's transaction, with the handled event's correlation id and with that event as its
    /// cause. The new event's guards and sync handlers run when this handler has returned.
    pub fn publish(&mut self, event: impl IntoEvent) -> FollowUp<'_> {
        FollowUp::of_one(self.run.lend(), self.meta, event)
    }

    /// Publishes several events as [`publish`](Self::publish) does, in order, all or none.
    pub fn publish_all(
        &mut self,
        events: impl IntoIterator<Item = impl IntoEvent>,
    ) -> FollowUp<'_, Vec<PublishedEvent>> {
        FollowUp::of_all(self.run.lend(), self.meta, events)
    }

    shared_methods!();
}

impl<'a, DB: Database> BatchContext<'a, DB> {
    pub(super) fn new(run: Run<'a>) -> Self {
        Self { run, database: PhantomData }
    }

    /// Publishes an event as [`Context::publish`] does. `cause` says which event of the batch is its cause.
    pub fn publish(&mut self, cause: &Metadata, event: impl IntoEvent) -> FollowUp<'_> {
        FollowUp::of_one(self.run.lend(), cause, event).in_trace_of_cause()
    }

    /// Publishes several events as [`publish`](Self::publish) does, in order, all or none.
    pub fn publish_all(
        &mut self,
        cause: &Metadata,
        events: impl IntoIterator<Item = impl IntoEvent>,
    ) -> FollowUp<'_, Vec<PublishedEvent>> {
        FollowUp::of_all(self.run.lend(), cause, events).in_trace_of_cause()
    }

    shared_methods!();
}

/// A handler's publish, which happens when it is awaited. It gives `Output`, which says what became of its events.
#[must_use = "nothing is published until this is awaited"]
pub struct FollowUp<'a, Output = PublishedEvent> {
    pub(crate) run: Run<'a>,
    pub(crate) events: Vec<NewEvent>,
    pub(crate) sequence: String,
    pub(crate) expected: Option<i64>,
    report: fn(&[Draft]) -> Output,
}

impl<'a> FollowUp<'a> {
    fn of_one(run: Run<'a>, cause: &Metadata, event: impl IntoEvent) -> Self {
        Self::new(run, cause, [event], |drafts| PublishedEvent::from_draft(&drafts[0]))
    }
}

impl<'a> FollowUp<'a, Vec<PublishedEvent>> {
    fn of_all(run: Run<'a>, cause: &Metadata, events: impl IntoIterator<Item = impl IntoEvent>) -> Self {
        Self::new(run, cause, events, |drafts| drafts.iter().map(PublishedEvent::from_draft).collect())
    }
}

impl<'a, Output> FollowUp<'a, Output> {
    fn new(
        run: Run<'a>,
        cause: &Metadata,
        events: impl IntoIterator<Item = impl IntoEvent>,
        report: fn(&[Draft]) -> Output,
    ) -> Self {
        let events =
            events.into_iter().take(MAX_PUBLISH_EVENTS + 1).map(|event| event.into_event().caused_by(cause));
        Self { run, events: events.collect(), sequence: DEFAULT_SEQUENCE.to_owned(), expected: None, report }
    }

    /// Keeps the events in their cause's trace. A batch's own span is in none of its events' traces.
    fn in_trace_of_cause(mut self) -> Self {
        self.events.iter_mut().for_each(|event| event.inherits_trace = false);
        self
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Fails with [`WrongVersion`](crate::Error::WrongVersion) unless the events' stream has exactly this many events so far. If the handler
    /// then fails, it has only lost a race, and runs again without using an attempt.
    pub fn expected_version(self, version: i64) -> Self {
        Self { expected: Some(version), ..self }
    }
}

impl<'a, Output: 'a> IntoFuture for FollowUp<'a, Output> {
    type Output = Result<Output>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { mut run, events, sequence, expected, report } = self;
        let publish = async move {
            let drafts = run.engine.drafts(events, &sequence)?;
            let outcome = run.append(drafts, expected).await.map(report);
            outcome.inspect_err(|error| run.note_error(error))
        };
        publish.boxed()
    }
}
