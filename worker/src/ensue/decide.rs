//! Decisions: load a stream, run the user's function on its state, and append what that returns.
//!
//! The first try holds no lock, so a long fold or a refusal delays nobody. If another writer gets in first, the
//! decision locks the stream, folds what is new, and decides again. So it makes at most two tries, however many writers
//! race for the stream.

use std::{collections::BTreeMap, marker::PhantomData};

use futures_util::{FutureExt, future::BoxFuture};
use sqlx::Transaction;

use super::publish::{PublishRequest, retry_own_transaction};
use crate::{
    Aggregate, Database, DecisionError, Error, EventSet, Loaded, Metadata, NewEvent, Published,
    PublishedEvent, RecordedEvent, Result,
    aggregate::loading::AggregateStream,
    db::{Conn, statement_limit::take_write_lock},
    handler::run::Run,
    log::{Draft, events, inserts, mark_duplicates},
    names::DEFAULT_SEQUENCE,
    runtime::Engine,
};

type DecisionFn<'a, A, E> = Box<dyn FnMut(&A) -> Result<Vec<<A as Aggregate>::Event>, E> + Send + 'a>;

/// A decision that is made when it is awaited. It stores all of its events or none.
#[must_use = "nothing is decided until this is awaited"]
pub struct Decide<'a, DB, A: Aggregate, E> {
    target: DecisionTarget<'a>,
    scope: DecisionScope<'a>,
    function: DecisionFn<'a, A, E>,
    database: PhantomData<fn(DB)>,
}

/// What a decision did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Decided<A> {
    /// The aggregate, with the new events folded in.
    pub state: A,
    /// The version of the stream that `state` stands at.
    pub version: i64,
    /// The publish of the new events. It has none if the function returned none.
    pub published: Published,
}

/// Where a decision's events go, and what they are given.
struct DecisionTarget<'a> {
    engine: &'a Engine,
    sequence: String,
    stream: String,
    /// The other streams to lock, together with the decision's own, before the first try.
    locks: Vec<String>,
    id: Option<String>,
    cause: Option<&'a Metadata>,
}

/// The transaction that a decision appends in.
enum DecisionScope<'a> {
    /// One of Ensue's own, which is begun only when there is something to append.
    Own(Option<Conn<'static>>),
    Callers(Conn<'a>),
    Handlers(Run<'a>),
}

impl<'a, DB: Database, A: Aggregate, E> Decide<'a, DB, A, E> {
    /// Reads and publishes inside your transaction, and on no other connection.
    pub fn within(mut self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        self.scope = DecisionScope::Callers(self.target.engine.store.borrow::<DB>(transaction));
        self
    }
}

impl<'a, DB, A: Aggregate, E> Decide<'a, DB, A, E> {
    pub(super) fn new<Events: IntoIterator<Item = A::Event>>(
        engine: &'a Engine,
        stream: String,
        mut function: impl FnMut(&A) -> Result<Events, E> + Send + 'a,
    ) -> Self {
        Self {
            target: DecisionTarget {
                engine,
                sequence: DEFAULT_SEQUENCE.to_owned(),
                stream,
                locks: Vec::new(),
                id: None,
                cause: None,
            },
            scope: DecisionScope::Own(None),
            function: Box::new(move |state| function(state).map(Vec::from_iter)),
            database: PhantomData,
        }
    }

    pub(super) fn in_run(mut self, run: Run<'a>, cause: &'a Metadata) -> Self {
        (self.scope, self.target.cause) = (DecisionScope::Handlers(run), Some(cause));
        self
    }

    /// Uses the stream in this sequence in place of `main`.
    pub fn sequence(mut self, name: impl Into<String>) -> Self {
        self.target.sequence = name.into();
        self
    }

    /// Makes the decision safe to repeat. If one with this id has been stored on this stream, your function is not
    /// asked, and the stored events are reported as duplicates. The events' own ids are `ID@STREAM#1` and so on.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.target.id = Some(id.into());
        self
    }

    /// Locks these streams together with the decision's own, until the transaction ends. Name the streams that the
    /// transaction goes on to write to, so that it cannot deadlock with one that writes to them in another order.
    pub fn lock_with(mut self, streams: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target.locks.extend(streams.into_iter().map(Into::into));
        self
    }
}

impl<'a, DB, A: Aggregate, E: Send + 'a> IntoFuture for Decide<'a, DB, A, E> {
    type Output = Result<Decided<A>, DecisionError<E>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        decide(self.target, self.scope, self.function).boxed()
    }
}

async fn decide<A: Aggregate, E>(
    target: DecisionTarget<'_>,
    mut scope: DecisionScope<'_>,
    mut function: DecisionFn<'_, A, E>,
) -> Result<Decided<A>, DecisionError<E>> {
    let mut tries = 0;
    loop {
        let outcome = load_and_decide(&target, &mut scope, &mut function).await;
        match (&outcome, &mut scope) {
            (Err(DecisionError::Failed(error)), DecisionScope::Own(transaction)) => {
                *transaction = None;
                if retry_own_transaction(target.engine, error, &mut tries).await {
                    continue;
                }
            }
            (Err(DecisionError::Failed(error)), DecisionScope::Handlers(run)) => run.note_error(error),
            _ => {}
        }
        return outcome;
    }
}

async fn load_and_decide<A: Aggregate, E>(
    target: &DecisionTarget<'_>,
    scope: &mut DecisionScope<'_>,
    function: &mut DecisionFn<'_, A, E>,
) -> Result<Decided<A>, DecisionError<E>> {
    let mut loaded = target.stream().load::<A>(&mut scope.reading(target.engine).await?, None).await?;
    for has_lost_race in [false, true] {
        if has_lost_race || !target.locks.is_empty() {
            let conn = &mut scope.writing(target.engine).await?;
            let version = target.lock(conn).await?;
            target.stream().catch_up(conn, &mut loaded, version).await?;
        }
        if let Some(published) = try_once(target, scope, function, &mut loaded).await? {
            return Ok(Decided { state: loaded.state, version: loaded.version, published });
        }
    }
    // Nobody else can write to a locked stream, so the second try fails only for an id that is taken.
    Err(target.taken_id().into())
}

/// Decides and publishes. Returns `None` if another writer has got in first.
async fn try_once<A: Aggregate, E>(
    target: &DecisionTarget<'_>,
    scope: &mut DecisionScope<'_>,
    function: &mut DecisionFn<'_, A, E>,
    loaded: &mut Loaded<A>,
) -> Result<Option<Published>, DecisionError<E>> {
    let engine = target.engine;
    // This comes after the load, so a state that has the effects of an earlier call is never decided on.
    if let Some(stored) = target.find_earlier_call(scope).await? {
        let conn = &mut scope.reading(engine).await?;
        let version = events::stream_version(conn, &target.sequence, &target.stream).await?;
        target.stream().catch_up(conn, loaded, version).await?;
        return Ok(Some(Published::without_runs(stored)));
    }

    let events = function(&loaded.state).map_err(DecisionError::Refused)?;
    let mut drafts = target.drafts(events, loaded.version)?;
    if drafts.is_empty() {
        return Ok(Some(Published::without_runs(Vec::new())));
    }
    // An append would leave out just the duplicates, and a decision stores all of its events or none.
    if target.id.is_some() && drafts.len() > 1 {
        mark_duplicates(&mut scope.reading(engine).await?, &target.sequence, &mut drafts, false).await?;
        if drafts.iter().any(|draft| draft.duplicate) {
            return Ok(None);
        }
    }
    let (published, stored) = match scope.publish(target, drafts, loaded.version).await {
        Ok((published, _)) if published.events.iter().all(|event| event.duplicate) => return Ok(None),
        Err(Error::WrongVersion { .. }) => return Ok(None),
        outcome => outcome?,
    };
    // The fold comes before the commit, so that an event which makes `apply` panic is not left in the stream.
    target.stream().fold_new(loaded, stored)?;
    if let DecisionScope::Own(transaction) = scope
        && let Some(transaction) = transaction.take()
    {
        transaction.commit().await?;
        engine.wake_worker();
    }
    Ok(Some(published))
}

impl DecisionTarget<'_> {
    fn stream(&self) -> AggregateStream<'_> {
        AggregateStream { engine: self.engine, sequence: &self.sequence, name: &self.stream }
    }

    /// Locks the decision's stream and the others that it names. Returns the version of its own.
    async fn lock(&self, conn: &mut Conn<'_>) -> Result<i64> {
        self.locks.iter().try_for_each(|name| AggregateStream { name, ..self.stream() }.check_names(conn))?;
        let no_events = BTreeMap::from_iter(self.locks.iter().chain([&self.stream]).map(|name| (&**name, 0)));
        let versions = inserts::advance_stream_versions(conn, &self.sequence, &no_events).await?;
        Ok(versions.get(&self.stream).copied().unwrap_or(0))
    }

    /// Makes the drafts of the events that the user's function has returned for the stream at this version.
    ///
    /// Each is read here as a load will read it, since a failure after the append would leave it in a caller's transaction.
    fn drafts<E: EventSet>(&self, events: Vec<E>, version: i64) -> Result<Vec<Draft>> {
        let new = events.iter().zip(1..).map(|(event, number)| self.new_event(NewEvent::of(event), number));
        let drafts = self.engine.drafts(new.collect::<Result<_>>()?, &self.sequence)?;
        let decode = self.stream().decoder::<E>();
        for (draft, version) in drafts.iter().zip(version + 1..) {
            let mut event = draft.event.clone();
            event.meta.version = Some(version);
            decode(event).map_err(|cause| {
                Error::InvalidEvent(format!("the stream could not be loaded again, because {cause}"))
            })?;
        }
        Ok(drafts)
    }

    fn taken_id(&self) -> Error {
        let (id, stream) = (self.id.as_deref().unwrap_or_default(), &self.stream);
        Error::InvalidEvent(format!(
            "the decision `{id}` on the stream `{stream}` needs an id that another event has; give it another id"
        ))
    }

    /// Gives the decision's event with this number, counted from 1, its stream, its id and its cause.
    fn new_event(&self, mut event: NewEvent, number: usize) -> Result<NewEvent> {
        let stream = event.stream.get_or_insert_with(|| self.stream.clone());
        if *stream != self.stream {
            return Err(Error::InvalidEvent(format!(
                "a decision on the stream `{}` returned `{}` for the stream `{stream}`",
                self.stream, event.event_type
            )));
        }
        // The stream is part of the id, so that one request can make decisions on several streams.
        event.id = self.id.as_ref().map(|id| format!("{id}@{}#{number}", self.stream));
        Ok(match self.cause {
            Some(cause) => event.caused_by(cause),
            None => event,
        })
    }

    /// Returns the events that an earlier call with the same id has stored, if there was one.
    async fn find_earlier_call(&self, scope: &mut DecisionScope<'_>) -> Result<Option<Vec<PublishedEvent>>> {
        if self.id.is_none() {
            return Ok(None);
        }
        let (conn, mut stored) = (&mut scope.reading(self.engine).await?, Vec::new());
        loop {
            let event = self.new_event(NewEvent::new("any"), stored.len() + 1)?;
            let mut drafts: [Draft; 1] = [self.engine.settings.draft(event, &self.sequence)?];
            conn.encoding().check_event(&drafts[0].event)?;
            mark_duplicates(conn, &self.sequence, &mut drafts, false).await?;
            if !drafts[0].duplicate {
                return Ok(Some(stored).filter(|stored| !stored.is_empty()));
            }
            let meta = &drafts[0].event.meta;
            let version = meta.version().unwrap_or_default();
            let own = events::stream(conn, &self.sequence, &self.stream, (version - 1, version), 1).await?;
            if own.events.first().is_none_or(|own| own.meta.id() != meta.id()) {
                return Err(self.taken_id());
            }
            stored.push(PublishedEvent::from_draft(&drafts[0]));
        }
    }
}

impl DecisionScope<'_> {
    /// Returns the transaction if it is open, and otherwise a connection from the pool.
    async fn reading(&mut self, engine: &Engine) -> Result<Conn<'_>> {
        let open = match self {
            Self::Own(transaction) => transaction.as_mut().map(Conn::lend),
            Self::Callers(conn) => {
                take_write_lock(conn).await?;
                Some(conn.lend())
            }
            Self::Handlers(run) => run.lend().into_open_conn(),
        };
        engine.store.connect_unless(open).await
    }

    async fn writing(&mut self, engine: &Engine) -> Result<Conn<'_>> {
        match self {
            Self::Own(Some(transaction)) => Ok(transaction.lend()),
            Self::Own(transaction) => Ok(transaction.insert(engine.store.begin_for_handlers().await?).lend()),
            Self::Callers(conn) => Ok(conn.lend()),
            Self::Handlers(run) => run.conn().await,
        }
    }

    /// Appends the drafts if the stream is at this version. Also returns their events, as they are stored.
    async fn publish(
        &mut self,
        DecisionTarget { engine, .. }: &DecisionTarget<'_>,
        mut drafts: Vec<Draft>,
        version: i64,
    ) -> Result<(Published, Vec<RecordedEvent>)> {
        let stored = |drafts: &[Draft]| drafts.iter().map(|draft| draft.event.clone()).collect();
        if let Self::Handlers(run) = self {
            let drafts = run.append(drafts, Some(version)).await?;
            let events = drafts.iter().map(PublishedEvent::from_draft).collect();
            return Ok((Published::without_runs(events), stored(drafts)));
        }
        let mut request = PublishRequest::new(engine, Vec::new());
        request.expected = Some(version);
        let published = request.publish(Some(self.writing(engine).await?), &mut drafts).await?;
        Ok((published, stored(&drafts)))
    }
}
