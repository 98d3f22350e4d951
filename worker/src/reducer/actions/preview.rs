//! The action that folds a sample of the stored events in memory, to show what a reducer would make of them.

use std::sync::Arc;

use ensue_model::{EventFailure, Kind, ReducerPreview, StoredModel, record};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;

use crate::{
    Error, Operator, Projection, RecordedEvent, Result,
    db::{Conn, PAGE_BYTES},
    filter::Filter,
    log::{events, numbering, pruning},
    names::{excerpt, nearest},
    reducer::{
        Reducers,
        memory::{FailedEvent, MemoryFold},
        projection::FoldBudget,
    },
    runtime::{Entry, Observer, registry::entry},
};

const DEFAULT_EVENTS: u64 = 10_000;
const DEFAULT_MODELS: u32 = 20;
const MAX_FAILURES: usize = 100;
const EVENTS_PER_PAGE: u64 = 2000;
/// How many positions one query reads, so that a rare type does not make a long query.
const POSITIONS_PER_SCAN: i64 = 50_000;
/// The sample ends early when its models take this much memory.
const MAX_MODEL_BYTES: usize = 128 << 20;

/// A preview of a reducer, which happens when it is awaited. It stores nothing.
#[must_use = "nothing is previewed until this is awaited"]
pub struct PreviewReducer<'a> {
    operator: &'a Operator,
    reducer: Result<Observer>,
    budget: Option<Arc<FoldBudget>>,
    after: i64,
    events: u64,
    from: String,
    models: u32,
}

impl Operator {
    /// Folds a sample of the stored events with one of this program's reducers, whether or not it is registered. Of
    /// several versions it takes the highest.
    pub fn preview(&self, reducer: &str) -> PreviewReducer<'_> {
        let own = || self.engine.program.observers.iter().filter(|observer| observer.kind == Kind::Reducer);
        let found = own().filter(|observer| observer.name == reducer).max_by_key(|observer| observer.version);
        let found = found.map(|observer| Observer::clone(observer)).ok_or_else(|| {
            let nearest = nearest(reducer, own().map(|observer| observer.name.as_str()));
            let hint = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            Error::NotFound(format!(
                "this program has no projection or reducer `{}`{hint}",
                excerpt(reducer, 100)
            ))
        });
        PreviewReducer::new(self, found)
    }

    /// Works like [`preview`](Self::preview), for a projection that the program does not have. The program's upcasts
    /// apply. The rules may come from anyone, so the sample ends after 15 seconds, and the preview is refused if the
    /// rules take far more time or memory than that allows for.
    pub fn preview_projection(&self, projection: Projection) -> PreviewReducer<'_> {
        let upcasts = self.engine.program.upcasts.current();
        let budget = Arc::new(FoldBudget::default());
        let reducer = projection.compile_within(Some(budget.clone())).and_then(|observer| {
            entry::check_names(&Entry::of_observer(&observer).declared)?;
            Ok(observer.with_upcasts(upcasts))
        });
        PreviewReducer { budget: Some(budget), ..PreviewReducer::new(self, reducer) }
    }
}

impl<'a> PreviewReducer<'a> {
    fn new(operator: &'a Operator, reducer: Result<Observer>) -> Self {
        Self {
            operator,
            reducer,
            budget: None,
            after: 0,
            events: DEFAULT_EVENTS,
            from: String::new(),
            models: DEFAULT_MODELS,
        }
    }

    /// Starts the sample after this position. The default is the start of the sequence.
    pub fn after(self, position: i64) -> Self {
        Self { after: position, ..self }
    }

    /// Sets the most events in the sample. The default is 10,000. The sample also ends when its models take 128 MiB.
    pub fn events(self, most: u64) -> Self {
        Self { events: most, ..self }
    }

    /// Sets the most models to return. The default is 20. The list also ends at 8 MiB.
    pub fn models(self, most: u32) -> Self {
        Self { models: most, ..self }
    }

    /// Starts the list of models at this key.
    pub fn from_key(self, key: impl Into<String>) -> Self {
        Self { from: key.into(), ..self }
    }

    async fn run(self) -> Result<ReducerPreview> {
        let (store, mut fold) = (&self.operator.engine.store, MemoryFold::new(self.reducer?));
        let (sequence, filter) = (fold.reducer.options.sequence.clone(), fold.reducer.filter.clone());
        let mut permit =
            self.operator.engine.program.feature::<Reducers>().previews.clone().acquire_owned().await;
        let mut conn = store.connect().await?;
        let numbered = numbering::settled_head(&mut conn, &sequence).await?;
        let head = numbered
            + if conn.leaves_staged() { events::count_staged(&mut conn, &sequence).await? } else { 0 };
        let after = pruning::pruned_to(&mut conn, &sequence).await?.max(self.after).min(head);
        let mut sample = SampleReader {
            sequence: &sequence,
            filter,
            after,
            until: after.min(numbered),
            numbered,
            head,
            last_staged: 0,
        };
        drop(conn);

        let (mut events, mut failed, mut failures) = (0, 0, Vec::new());
        while events < self.events
            && model_bytes(&fold) < MAX_MODEL_BYTES
            && self.budget.as_ref().is_none_or(|budget| budget.has_time_for_batch())
        {
            let limit = EVENTS_PER_PAGE.min(self.events - events) as u32;
            let Some(page) = sample.next_page(&mut store.connect().await?, limit).await? else { break };
            events += page.len() as u64;
            self.budget.iter().for_each(|budget| budget.begin_batch());
            // The fold gets a thread of its own, so that slow rules hold up no lane. It takes the permit along, since
            // it goes on if this future is dropped.
            let engine = self.operator.engine.clone();
            let folding = tokio::task::spawn_blocking(move || {
                (Handle::current().block_on(fold.fold(page, engine.store.encoding())), fold, permit)
            });
            let outcome;
            (outcome, fold, permit) = folding.await.map_err(|error| Error::Io(error.into()))?;
            let newly_failed = outcome?;
            self.budget.iter().try_for_each(|budget| budget.check()).map_err(|cause| {
                Error::Refused(format!(
                    "the preview was stopped, since {cause}; use `ensue preview` for such rules"
                ))
            })?;
            failed += newly_failed.len() as u64;
            let room = MAX_FAILURES - failures.len();
            failures.extend(newly_failed.into_iter().take(room).map(|event| describe(&sequence, event)));
        }
        let until = sample.until.max(after);

        let models = fold.models.into_iter().filter_map(|(key, (json, position))| {
            Some(record!(StoredModel { key: key.to_string(), json: json?, position }))
        });
        let (mut models, mut bytes) = (Vec::from_iter(models), 0);
        let model_count = models.len() as u64;
        models.retain(|model| model.key >= self.from);
        models.truncate(self.models as usize);
        models.retain(|model| {
            let fits = bytes < PAGE_BYTES;
            bytes += model.json.len();
            fits
        });
        let (definition, skipped, held) = (fold.reducer.definition, fold.skipped, fold.held);
        Ok(record!(ReducerPreview {
            definition,
            events,
            skipped,
            failed,
            held,
            after,
            until,
            head,
            model_count,
            models,
            failures
        }))
    }
}

impl<'a> IntoFuture for PreviewReducer<'a> {
    type Output = Result<ReducerPreview>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// Reads a sample page by page.
struct SampleReader<'a> {
    sequence: &'a str,
    filter: Filter,
    after: i64,
    /// The position up to which the sequence has been read.
    until: i64,
    /// The last position that is stored.
    numbered: i64,
    /// The last position, if the events that have none yet are counted too.
    head: i64,
    /// The serial of the last event that was read without a position.
    last_staged: i64,
}

impl SampleReader<'_> {
    /// Returns up to `limit` more events, or `None` at the end of the sequence.
    async fn next_page(&mut self, conn: &mut Conn<'_>, limit: u32) -> Result<Option<Vec<RecordedEvent>>> {
        if self.until < self.numbered {
            let end = self.numbered.min(self.until + POSITIONS_PER_SCAN);
            let page = events::range(conn, self.sequence, (self.until, end), &self.filter, limit).await?;
            self.until = page.events.last().filter(|_| page.cut).map_or(end, RecordedEvent::position);
            return Ok(Some(page.events));
        }
        // A process that may not write cannot number the newest events on PostgreSQL. They are given the positions that
        // they would get.
        if self.until >= self.head {
            return Ok(None);
        }
        let limit = u32::try_from(self.head - self.until).map_or(limit, |left| left.min(limit));
        let mut staged =
            events::staged(conn, self.sequence, (self.last_staged, i64::MAX), limit).await?.events;
        let Some(last) = staged.last() else { return Ok(None) };
        self.last_staged = last.serial;
        for event in &mut staged {
            self.until += 1;
            event.meta.position = Some(self.until);
        }
        staged.retain(|event| event.position() > self.after && self.filter.matches(event.meta.event_type()));
        Ok(Some(staged))
    }
}

fn model_bytes(fold: &MemoryFold) -> usize {
    fold.models.iter().map(|(key, (json, _))| key.len() + json.as_ref().map_or(0, String::len)).sum()
}

fn describe(
    sequence: &str,
    FailedEvent { position, stored_type, key, failure }: FailedEvent,
) -> EventFailure {
    record!(EventFailure {
        sequence: sequence.to_owned(),
        position,
        event_type: stored_type,
        key: key.as_deref().map(str::to_owned),
        cause: failure.excerpt(),
    })
}
