//! Publishes events, in the caller's transaction or in one of Ensue's own, and runs their sync handlers.

use std::{marker::PhantomData, time::Instant};

use ensue_model::{AuditAction, Mode};
use futures_util::{FutureExt, future::BoxFuture};
use sqlx::Transaction;
use tracing::Instrument;

use crate::{
    Database, Deferral, Error, Failure, InlineRun, NewEvent, PublishedEvent, Result,
    db::{Conn, Dialect, replace_lost_transaction, statement_limit::take_write_lock, transaction_depth},
    handler::{
        guard,
        inline::{InlineRunner, ModeOverrides},
    },
    log::{Draft, Numbering, append, trace_publish},
    names::DEFAULT_SEQUENCE,
    runtime::{Engine, operator::audit},
    trace,
};

/// How many times a publish in Ensue's own transaction is tried, when it meets a conflict or a session that was left
/// read-only.
const TRIES: u32 = 5;

/// A publish that happens when it is awaited. It stores all of its events or none.
#[must_use = "nothing is published until this is awaited"]
pub struct Publish<'a, DB> {
    pub(super) request: PublishRequest<'a>,
    pub(super) within: Option<Conn<'a>>,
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

impl Published {
    pub(super) fn without_runs(events: Vec<PublishedEvent>) -> Self {
        Self { events, ran: Vec::new(), deferred: Vec::new() }
    }
}

pub(super) struct PublishRequest<'a> {
    pub(super) engine: &'a Engine,
    events: Vec<NewEvent>,
    sequence: String,
    pub(super) expected: Option<i64>,
    overrides: ModeOverrides,
    /// The operator who publishes, if the audit is to have an entry.
    operator: Option<&'a str>,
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
        Self { request: PublishRequest::new(engine, events), within: None, database: PhantomData }
    }

    pub(crate) fn audited(mut self, operator: &'a str) -> Self {
        self.request.operator = Some(operator);
        self
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(mut self, name: impl Into<String>) -> Self {
        self.request.sequence = name.into();
        self
    }

    /// Gives the events the W3C trace context of a request, unless they have their own. `header` returns the request's
    /// `traceparent` or `tracestate` by that name.
    pub fn trace_context(mut self, header: impl Fn(&str) -> Option<String>) -> Self {
        self.request.events = self.request.events.into_iter().map(|event| event.traced(&header)).collect();
        self
    }

    /// Fails with [`Error::WrongVersion`] unless the events' stream has exactly this many events so far.
    pub fn expected_version(mut self, version: i64) -> Self {
        self.request.expected = Some(version);
        self
    }

    /// Runs every handler of these events in this mode, whatever its switch or default. Guards still run inline.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.request.overrides.for_all = Some(mode);
        self
    }

    /// Runs one handler of these events in this mode, whatever else is set.
    pub fn mode_of(mut self, handler: impl Into<String>, mode: Mode) -> Self {
        self.request.overrides.by_name.insert(handler.into(), mode);
        self
    }

    /// Fails with [`Error::Deferred`], and publishes nothing, if a sync handler cannot run inline.
    pub fn refuse_deferral(mut self) -> Self {
        self.request.overrides.refuse_deferral = true;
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

impl<'a> PublishRequest<'a> {
    pub(super) fn new(engine: &'a Engine, events: Vec<NewEvent>) -> Self {
        let sequence = DEFAULT_SEQUENCE.to_owned();
        Self { engine, events, sequence, expected: None, overrides: ModeOverrides::default(), operator: None }
    }

    async fn run(mut self, within: Option<Conn<'_>>) -> Result<Published> {
        let mut drafts = self.drafts()?;
        self.publish(within, &mut drafts).await
    }

    pub(super) async fn publish(&self, within: Option<Conn<'_>>, drafts: &mut [Draft]) -> Result<Published> {
        let started = Instant::now();
        guard::assign(&self.engine.program, &mut *drafts);
        let span = trace_publish(drafts);
        let published = match within {
            Some(conn) => self.in_callers_transaction(conn, drafts).instrument(span.clone()).await,
            None => self.in_own_transaction(drafts).instrument(span.clone()).await,
        };
        trace::end(span, published.as_ref().err());
        let published = published?;
        self.engine.wake_worker();
        self.engine.publish_times.record(started.elapsed());
        Ok(published)
    }

    /// Whether the caller has asked for anything that can only be checked or done as the events are appended.
    pub(super) fn has_conditions(&self) -> bool {
        let ModeOverrides { for_all, by_name, refuse_deferral } = &self.overrides;
        self.expected.is_some() || for_all.is_some() || !by_name.is_empty() || *refuse_deferral
    }

    /// Checks the events, and returns their drafts.
    pub(super) fn drafts(&mut self) -> Result<Vec<Draft>> {
        self.engine.drafts(std::mem::take(&mut self.events), &self.sequence)
    }

    /// Adds an entry to the audit, if an operator has stored any event. It has nothing of the events' data or streams.
    pub(super) async fn audit(&self, conn: &mut Conn<'_>, verb: &str, drafts: &[Draft]) -> Result<()> {
        let Some(who) = self.operator else { return Ok(()) };
        let what = match Vec::from_iter(
            drafts.iter().filter(|draft| !draft.duplicate).map(|draft| &draft.event.meta),
        )[..]
        {
            [] => return Ok(()),
            [only] => format!("{} with the id {}", only.event_type(), only.id()),
            ref all @ [first, ..] => format!(
                "{} events, the first a {} with the id {},",
                all.len(),
                first.event_type(),
                first.id()
            ),
        };
        audit::add(
            conn,
            who,
            AuditAction::EventsPublished,
            None,
            &format!("{verb} {what} in {}", self.sequence),
        )
        .await
    }

    async fn in_callers_transaction(&self, mut conn: Conn<'_>, drafts: &mut [Draft]) -> Result<Published> {
        take_write_lock(&mut conn).await?;
        let all_registered = self.engine.registered_via(&mut conn).await?;
        let inline = InlineRunner::new(self.engine, &all_registered, &self.overrides)?;
        let depth = transaction_depth(&mut conn);
        let scope = if inline.has_sync_handler_for(drafts) { conn.savepoint().await? } else { conn.lend() };
        match self.store(scope, drafts, inline, Numbering::AfterCommit).await {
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
        let mut tries = 0;
        loop {
            match self.try_own_transaction(drafts).await {
                Err(error) if retry_own_transaction(self.engine, &error, &mut tries).await => {}
                outcome => return outcome,
            }
        }
    }

    async fn try_own_transaction(&self, drafts: &mut [Draft]) -> Result<Published> {
        let (store, all_registered) = (&self.engine.store, self.engine.registered().await?);
        let inline = InlineRunner::new(self.engine, &all_registered, &self.overrides)?;
        let (scope, numbering) = match drafts.len() {
            _ if inline.has_sync_handler_for(drafts) => {
                (store.begin_for_handlers().await?, Numbering::AfterCommit)
            }
            _ if self.operator.is_some() => (store.begin().await?, Numbering::AfterCommit),
            0 | 1 => (store.connect_to_write().await?, Numbering::AfterCommit),
            _ => (store.begin().await?, Numbering::Now),
        };
        self.store(scope, drafts, inline, numbering).await
    }

    async fn store(
        &self,
        mut scope: Conn<'_>,
        drafts: &mut [Draft],
        mut inline: InlineRunner<'_>,
        numbering: Numbering,
    ) -> Result<Published> {
        let outcome = async {
            append(&mut scope, drafts, self.expected, numbering).await?;
            self.audit(&mut scope, "published", drafts).await?;
            inline.run(&mut scope, drafts).await
        };
        let outcome = outcome.await;
        scope.settle(outcome).await?;
        let events = drafts.iter().map(PublishedEvent::from_draft).collect();
        Ok(Published { events, ran: inline.ran, deferred: inline.deferred })
    }
}

/// Counts a failed try at a transaction of Ensue's own, and returns whether to make another.
pub(super) async fn retry_own_transaction(engine: &Engine, error: &Error, tries: &mut u32) -> bool {
    *tries += 1;
    let is_conflict = matches!(error, Error::Conflict(_)) && engine.store.dialect() == Dialect::Postgres;
    *tries < TRIES && (is_conflict || engine.store.has_recovered_from(error).await)
}
