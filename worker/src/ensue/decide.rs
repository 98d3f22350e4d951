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
    Aggregate, Database, DecisionError, Error, Loaded, Metadata, NewEvent, Published, PublishedEvent, Result,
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

    /// Makes the decision safe to repeat. Its first event gets this id, and the next get it with `#2`, `#3` and so on.
    /// If the id is already in the log, your function is not asked, and the stored events are reported as duplicates.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.target.id = Some(id.into());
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
    let (engine, mut tries) = (target.engine, 0);
    let mut loaded = target.stream().load::<A>(&mut scope.reading(engine).await?, None).await?;
    let mut has_lost_race = false;
    loop {
        let outcome = try_once(&target, &mut scope, &mut function, (&mut loaded, has_lost_race)).await;
        match (outcome, &mut scope) {
            (Ok(Some(published)), _) => {
                return Ok(Decided { state: loaded.state, version: loaded.version, published });
            }
            (Ok(None), _) if !has_lost_race => has_lost_race = true,
            (Ok(None), _) => {
                return Err(Error::Conflict("another stored an event with the same id".to_owned()).into());
            }
            (Err(DecisionError::Failed(error)), DecisionScope::Own(transaction)) => {
                *transaction = None;
                has_lost_race = false;
                if !retry_own_transaction(engine, &error, &mut tries).await {
                    return Err(error.into());
                }
            }
            (Err(DecisionError::Failed(error)), DecisionScope::Handlers(run)) => {
                run.note_error(Some(&error));
                return Err(error.into());
            }
            (Err(error), _) => return Err(error),
        }
    }
}

/// Decides and publishes, after locking the stream if the last try has lost a race. Returns `None` if this one has.
async fn try_once<A: Aggregate, E>(
    target: &DecisionTarget<'_>,
    scope: &mut DecisionScope<'_>,
    function: &mut DecisionFn<'_, A, E>,
    (loaded, should_lock): (&mut Loaded<A>, bool),
) -> Result<Option<Published>, DecisionError<E>> {
    let engine = target.engine;
    if should_lock {
        let (conn, no_events) = (&mut scope.writing(engine).await?, BTreeMap::from([(&*target.stream, 0)]));
        let versions = inserts::advance_stream_versions(conn, &target.sequence, &no_events).await?;
        target.stream().catch_up(conn, loaded, versions.into_values().next().unwrap_or(0)).await?;
    }
    // This comes after the load, so a state that has the effects of an earlier call is never decided on.
    if let Some(stored) = target.find_earlier_call(scope).await? {
        let conn = &mut scope.reading(engine).await?;
        let version = events::stream_version(conn, &target.sequence, &target.stream).await?;
        target.stream().catch_up(conn, loaded, version).await?;
        return Ok(Some(Published::without_runs(stored)));
    }

    let events = function(&loaded.state).map_err(DecisionError::Refused)?;
    let new = events.iter().zip(1..).map(|(event, number)| target.new_event(NewEvent::of(event), number));
    let new = new.collect::<Result<Vec<_>>>()?;
    if new.is_empty() {
        return Ok(Some(Published::without_runs(Vec::new())));
    }
    let (published, metas) = match scope.publish(target, new, loaded.version).await {
        Ok((published, _)) if published.events.iter().all(|event| event.duplicate) => return Ok(None),
        Err(Error::WrongVersion { .. }) => return Ok(None),
        outcome => outcome?,
    };
    if let DecisionScope::Own(transaction) = scope
        && let Some(transaction) = transaction.take()
    {
        transaction.commit().await?;
        engine.wake_worker();
    }
    for ((event, meta), _) in
        events.into_iter().zip(metas).zip(&published.events).filter(|(_, one)| !one.duplicate)
    {
        loaded.state.apply(event, &meta);
        loaded.version += 1;
    }
    Ok(Some(published))
}

impl DecisionTarget<'_> {
    fn stream(&self) -> AggregateStream<'_> {
        AggregateStream { engine: self.engine, sequence: &self.sequence, name: &self.stream }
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
        event.id = self.id.as_ref().map(|id| if number == 1 { id.clone() } else { format!("{id}#{number}") });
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

    /// Appends the events if the stream is at this version. Also returns the metadata that each is stored with.
    async fn publish(
        &mut self,
        DecisionTarget { engine, sequence, .. }: &DecisionTarget<'_>,
        events: Vec<NewEvent>,
        version: i64,
    ) -> Result<(Published, Vec<Metadata>)> {
        let metas = |drafts: &[Draft]| drafts.iter().map(|draft| draft.event.meta.clone()).collect();
        let mut request = PublishRequest::new(engine, events);
        (request.sequence, request.expected) = (sequence.clone(), Some(version));
        let mut drafts = request.drafts()?;
        if let Self::Handlers(run) = self {
            let drafts = run.append(drafts, Some(version)).await?;
            let events = drafts.iter().map(PublishedEvent::from_draft).collect();
            return Ok((Published::without_runs(events), metas(drafts)));
        }
        let published = request.publish(Some(self.writing(engine).await?), &mut drafts).await?;
        Ok((published, metas(&drafts)))
    }
}
