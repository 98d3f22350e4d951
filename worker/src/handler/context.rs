//! The contexts through which a handler reaches its transaction, the application's state and publishing.

use std::{
    any::{TypeId, type_name},
    marker::PhantomData,
    time::Duration,
};

use chrono::{DateTime, Utc};
use ensue_model::{Kind, Mode};
use futures_util::{FutureExt, future::BoxFuture};

use super::{Handlers, run::Run};
use crate::{
    Database, Delayed, Error, Metadata, NewEvent, PublishedEvent, Result, Scheduled, WiringError,
    error::Mistake,
    names::DEFAULT_SEQUENCE,
    timer::{self, When},
};

/// What a handler is given besides its event. It is the same in both modes.
pub struct Context<'a, DB> {
    run: Run<'a>,
    meta: &'a Metadata,
    database: PhantomData<fn(DB)>,
}

/// What a batch handler is given besides its events.
pub struct BatchContext<'a, DB> {
    run: Run<'a>,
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

        /// Cancels the timer with this name, in the run's transaction. Returns whether it had yet to fire.
        pub async fn cancel(&mut self, timer: impl AsRef<str>) -> Result<bool> {
            timer::cancel(&mut self.run.conn().await?, timer.as_ref()).await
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
    /// cause. The new event's sync handlers run when this handler has returned.
    pub fn publish(&mut self, event: impl Into<NewEvent>) -> FollowUp<'_> {
        FollowUp::new(self.run.lend(), event.into().caused_by(self.meta))
    }

    shared_methods!();
}

impl<'a, DB: Database> BatchContext<'a, DB> {
    pub(super) fn new(run: Run<'a>) -> Self {
        Self { run, database: PhantomData }
    }

    /// Publishes an event as [`Context::publish`] does. `cause` says which event of the batch is its cause.
    pub fn publish(&mut self, cause: &Metadata, event: impl Into<NewEvent>) -> FollowUp<'_> {
        FollowUp::new(self.run.lend(), event.into().caused_by(cause))
    }

    shared_methods!();
}

/// A handler's publish, which happens when it is awaited.
#[must_use = "nothing is published until this is awaited"]
pub struct FollowUp<'a> {
    run: Run<'a>,
    event: NewEvent,
    sequence: String,
    expected: Option<i64>,
}

impl<'a> FollowUp<'a> {
    fn new(run: Run<'a>, event: NewEvent) -> Self {
        Self { run, event, sequence: DEFAULT_SEQUENCE.to_owned(), expected: None }
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Fails with [`Error::WrongVersion`] unless the event's stream has exactly this many
    /// events so far.
    pub fn expected_version(self, version: i64) -> Self {
        Self { expected: Some(version), ..self }
    }

    /// Sets a timer that publishes the event at this time, by the database's clock. A time in the past fires at once.
    pub fn at(self, time: DateTime<Utc>) -> Delayed<Self> {
        Delayed::new(self, When::At(time))
    }

    /// Sets a timer that publishes the event after this delay.
    pub fn after(self, delay: Duration) -> Delayed<Self> {
        Delayed::new(self, When::After(delay))
    }
}

impl<'a> IntoFuture for FollowUp<'a> {
    type Output = Result<PublishedEvent>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        async move { self.run.publish(self.event, &self.sequence, self.expected).await }.boxed()
    }
}

impl Delayed<FollowUp<'_>> {
    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { publish: self.publish.sequence(name), ..self }
    }
}

impl<'a> IntoFuture for Delayed<FollowUp<'a>> {
    type Output = Result<Scheduled>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { publish: FollowUp { mut run, event, sequence, expected }, settings } = self;
        let set = async move {
            if expected.is_some() {
                let cause = "a timer takes no expected version, since its event is published later";
                return Err(Error::InvalidArgument(cause.to_owned()));
            }
            let drafts = [run.draft(event, &sequence)?];
            settings.check(drafts.len(), run.engine.store.encoding())?;
            settings.set(&mut run.conn().await?, &drafts).await
        };
        set.boxed()
    }
}
