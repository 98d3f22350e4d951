use std::{marker::PhantomData, time::Instant};

use ensue_model::Mode;
use futures_util::{FutureExt, future::BoxFuture};
use sqlx::Transaction;

use super::{Draft, Numbering, append};
use crate::{
    Database, Deferral, Error, Failure, InlineRun, NewEvent, Result,
    engine::Engine,
    handler::inline::{Cascade, Wishes},
    limits::{MAX_PUBLISH_BYTES, MAX_PUBLISH_EVENTS},
    names::DEFAULT_SEQUENCE,
    store::{Conn, Dialect, appends, replace_lost_transaction, transaction_depth},
};

/// How often a publish in Ensue's own transaction is tried when it keeps meeting others.
const TRIES: u32 = 5;

/// A publish that happens when it is awaited. It stores all of its events or none.
#[must_use = "nothing is published until this is awaited"]
pub struct Publish<'a, DB> {
    request: Request<'a>,
    within: Option<Conn<'a>>,
    database: PhantomData<fn(DB)>,
}

/// What a publish did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Published {
    /// The events, in the order given.
    pub events: Vec<PublishedEvent>,
    /// The sync handlers that ran, in order, on these events and on those that they published in turn.
    pub ran: Vec<InlineRun>,
    /// The sync handlers that could not run inline. A worker will run them.
    pub deferred: Vec<Deferral>,
}

/// One event of a publish.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedEvent {
    /// Its id.
    pub id: String,
    /// Its source.
    pub source: String,
    /// Its sequence.
    pub sequence: String,
    /// Its place in its stream, unless it has no stream or is a duplicate.
    pub version: Option<i64>,
    /// Whether the sequence already had this source and id, so that nothing was stored.
    pub duplicate: bool,
}

struct Request<'a> {
    engine: &'a Engine,
    events: Vec<NewEvent>,
    sequence: String,
    expected: Option<i64>,
    wishes: Wishes,
}

impl<'a, DB: Database> Publish<'a, DB> {
    /// Publishes inside your transaction: the events exist if and only if it commits.
    pub fn within(mut self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        self.within = Some(self.request.engine.store.borrow::<DB>(transaction));
        self
    }
}

impl<'a, DB> Publish<'a, DB> {
    pub(crate) fn new(engine: &'a Engine, events: Vec<NewEvent>) -> Self {
        let sequence = DEFAULT_SEQUENCE.to_owned();
        let request = Request { engine, events, sequence, expected: None, wishes: Wishes::default() };
        Self { request, within: None, database: PhantomData }
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(mut self, name: impl Into<String>) -> Self {
        self.request.sequence = name.into();
        self
    }

    /// Fails with [`Error::WrongVersion`] unless the events' stream has exactly this many events so far.
    pub fn expected_version(mut self, version: i64) -> Self {
        self.request.expected = Some(version);
        self
    }

    /// Runs every handler of these events in this mode, whatever its switch or default.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.request.wishes.for_all = Some(mode);
        self
    }

    /// Runs one handler of these events in this mode, whatever else is set.
    pub fn mode_of(mut self, handler: impl Into<String>, mode: Mode) -> Self {
        self.request.wishes.by_name.insert(handler.into(), mode);
        self
    }

    /// Fails with [`Error::Deferred`], and publishes nothing, if a sync handler cannot run inline.
    pub fn refuse_deferral(mut self) -> Self {
        self.request.wishes.refuse_deferral = true;
        self
    }
}

impl<'a, DB> IntoFuture for Publish<'a, DB> {
    type Output = Result<Published>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.request.run(self.within).boxed()
    }
}

impl Request<'_> {
    async fn run(mut self, within: Option<Conn<'_>>) -> Result<Published> {
        let started = Instant::now();
        let mut drafts = self.drafts()?;
        drafts.iter().try_for_each(|draft| self.engine.vet(draft))?;

        let published = match within {
            Some(conn) => self.in_callers_transaction(conn, &mut drafts).await?,
            None => self.in_own_transaction(&mut drafts).await?,
        };
        self.engine.wake_worker();
        self.engine.publish_times.record(started.elapsed());
        Ok(published)
    }

    fn drafts(&mut self) -> Result<Vec<Draft>> {
        let too_much = || {
            Error::InvalidEvent(format!(
                "one publish may have at most {MAX_PUBLISH_EVENTS} events and {} MiB of data; split it",
                MAX_PUBLISH_BYTES >> 20
            ))
        };
        if self.events.len() > MAX_PUBLISH_EVENTS {
            return Err(too_much());
        }
        let mut bytes = 0;
        let draft = |event| {
            let draft = self.engine.settings.draft(event, &self.sequence)?;
            bytes += draft.event.json().map_or(0, str::len);
            if bytes > MAX_PUBLISH_BYTES { Err(too_much()) } else { Ok(draft) }
        };
        std::mem::take(&mut self.events).into_iter().map(draft).collect()
    }

    async fn in_callers_transaction(&self, mut conn: Conn<'_>, drafts: &mut [Draft]) -> Result<Published> {
        appends::take_write_lock(&mut conn).await?;
        let roster = self.engine.roster_via(&mut conn).await?;
        let cascade = Cascade::new(self.engine, &roster, &self.wishes)?;
        let depth = transaction_depth(&mut conn);
        let scope = if cascade.concerns(drafts) { conn.savepoint().await? } else { conn.lend() };
        match self.store(scope, drafts, cascade, Numbering::AfterCommit).await {
            Err(Error::Handler { handler, failure })
                if replace_lost_transaction(&mut conn, depth).await? =>
            {
                let cause = format!(
                    "{failure}; SQLite has rolled back the whole transaction, which can no longer commit"
                );
                Err(Error::Handler { handler, failure: Failure::new(failure.class, cause) })
            }
            outcome => outcome,
        }
    }

    async fn in_own_transaction(&self, drafts: &mut [Draft]) -> Result<Published> {
        let store = &self.engine.store;
        let mut tries = 1;
        loop {
            match self.try_own_transaction(drafts).await {
                Err(Error::Conflict(_)) if tries < TRIES && store.dialect() == Dialect::Postgres => {
                    tries += 1
                }
                Err(error) if tries < TRIES && store.has_recovered_from(&error).await => tries += 1,
                outcome => return outcome,
            }
        }
    }

    async fn try_own_transaction(&self, drafts: &mut [Draft]) -> Result<Published> {
        let (store, roster) = (&self.engine.store, self.engine.roster().await?);
        let cascade = Cascade::new(self.engine, &roster, &self.wishes)?;
        let (scope, numbering) = match drafts.len() {
            _ if cascade.concerns(drafts) => (store.begin_for_handlers().await?, Numbering::AfterCommit),
            0 | 1 => (store.connect_to_write().await?, Numbering::AfterCommit),
            _ => (store.begin().await?, Numbering::Now),
        };
        self.store(scope, drafts, cascade, numbering).await
    }

    async fn store(
        &self,
        mut scope: Conn<'_>,
        drafts: &mut [Draft],
        mut cascade: Cascade<'_>,
        numbering: Numbering,
    ) -> Result<Published> {
        let outcome = async {
            append(&mut scope, drafts, self.expected, numbering).await?;
            cascade.run(&mut scope, drafts).await
        };
        let outcome = outcome.await;
        scope.settle(outcome).await?;
        let events = drafts.iter().map(PublishedEvent::from_draft).collect();
        Ok(Published { events, ran: cascade.ran, deferred: cascade.deferred })
    }
}

impl PublishedEvent {
    pub(crate) fn from_draft(draft: &Draft) -> Self {
        let meta = &draft.event.meta;
        Self {
            id: meta.id().to_owned(),
            source: meta.source().to_owned(),
            sequence: meta.sequence().to_owned(),
            version: meta.version.filter(|_| !draft.duplicate),
            duplicate: draft.duplicate,
        }
    }
}
