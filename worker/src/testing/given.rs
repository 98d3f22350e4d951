//! Folds events through a reducer in memory, for users' unit tests.

use std::collections::{BTreeMap, HashMap};

use chrono::Utc;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Failure, NewEvent, Projection, RecordedEvent, Reducer, Result, Upcast,
    db::Encoding,
    key,
    limits::EventSize,
    log::Draft,
    names::DEFAULT_SOURCE,
    reducer::memory::{FailedEvent, MemoryFold},
    runtime::Observer,
    upcast::ProgramUpcasts,
};

/// Tests a reducer with no database and no runtime. It is the real fold: events and models go through JSON, and
/// keys are found as they are in production.
///
/// ```
/// # use ensue::{Event, Metadata, Reducer};
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct OrderPlaced { customer: u64, cents: i64 }
/// # impl Event for OrderPlaced { const TYPE: &str = "order.placed"; }
/// let totals = Reducer::new("totals")
///     .on_key(|order: &OrderPlaced| order.customer, |order, _: &Metadata, total: i64| total + order.cents);
///
/// let folded = ensue::testing::given(totals)
///     .event(OrderPlaced { customer: 7, cents: 250 })
///     .event(OrderPlaced { customer: 7, cents: 100 });
/// assert_eq!(folded.model(7), Some(350));
/// ```
///
/// # Panics
///
/// If the reducer is declared wrongly.
#[track_caller]
pub fn given<M: Serialize + DeserializeOwned + 'static>(reducer: Reducer<M>) -> Given<M> {
    Given::new(reducer.compile())
}

/// Works like [`given`], for a projection. Its models are read as `M`, which may be `serde_json::Value`.
///
/// # Panics
///
/// If the projection is declared wrongly.
#[track_caller]
pub fn given_projection<M: DeserializeOwned>(projection: Projection) -> Given<M> {
    Given::new(projection.compile())
}

/// A reducer, after the events given so far.
#[must_use]
pub struct Given<M> {
    fold: MemoryFold,
    upcasts: ProgramUpcasts,
    versions: HashMap<String, i64>,
    /// The failures in the order that they happened, each with its key. A key's events after its failure are held, and
    /// so are not folded.
    failures: Vec<FailedEvent>,
    position: i64,
    decode: fn(&str) -> serde_json::Result<M>,
}

impl<M> Given<M> {
    #[track_caller]
    fn new(reducer: Result<Observer>) -> Self
    where
        M: DeserializeOwned,
    {
        let fold = MemoryFold::new(reducer.unwrap_or_else(|mistake| panic!("{mistake}")));
        let (upcasts, versions, failures) = Default::default();
        Self { fold, upcasts, versions, failures, position: 0, decode: |json| serde_json::from_str(json) }
    }

    /// Reads the events that follow through one more upcast. Panics if it is declared wrongly.
    #[track_caller]
    pub fn upcast(mut self, upcast: Upcast) -> Self {
        self.upcasts.add(upcast).unwrap_or_else(|mistake| panic!("{mistake}"));
        self.fold.reducer = self.fold.reducer.with_upcasts(self.upcasts.current());
        self
    }

    /// Folds one more event. Panics if it could not be published.
    #[track_caller]
    pub fn event(mut self, event: impl Into<NewEvent>) -> Self {
        let event = self.record(event.into());
        let failed = self.fold.fold(vec![event], &Encoding::Utf8).now_or_never().and_then(Result::ok);
        self.failures.extend(failed.expect("a fold of one event in this process never waits"));
        self
    }

    /// Folds these events, in order.
    #[track_caller]
    pub fn events(self, events: impl IntoIterator<Item = impl Into<NewEvent>>) -> Self {
        events.into_iter().fold(self, Self::event)
    }

    /// Returns the model under a key. Panics if the reducer has failed on any event.
    #[track_caller]
    pub fn model(&self, key: impl Serialize) -> Option<M> {
        let key = key::encode(&key).unwrap_or_else(|mistake| panic!("{mistake}"))?;
        self.models().remove(&*key)
    }

    /// Returns every key with its model. Panics if the reducer has failed on any event.
    #[track_caller]
    pub fn models(&self) -> BTreeMap<String, M> {
        if let Some(FailedEvent { key, failure, .. }) = self.failures.first() {
            panic!(
                "`{}` failed on the key {}: {failure}",
                self.fold.reducer.name,
                key.as_deref().unwrap_or("of an event")
            );
        }
        let decode =
            |json| (self.decode)(json).unwrap_or_else(|error| panic!("cannot read {json} back: {error}"));
        let models = self.fold.models.iter();
        models.filter_map(|(key, (json, _))| Some((key.to_string(), decode(json.as_deref()?)))).collect()
    }

    /// The first failure, if there was one.
    pub fn failure(&self) -> Option<&Failure> {
        self.failures.first().map(|failed| &failed.failure)
    }

    /// How many events had no key, or no rule that was for them.
    pub fn skipped(&self) -> u64 {
        self.fold.skipped
    }

    #[track_caller]
    fn record(&mut self, event: NewEvent) -> RecordedEvent {
        let draft = Draft::new(
            event,
            &self.fold.reducer.options.sequence,
            DEFAULT_SOURCE,
            EventSize(*EventSize::ALLOWED.end()),
        );
        let mut draft = draft.unwrap_or_else(|mistake| panic!("{mistake}"));
        self.position += 1;
        draft.stored(self.position, Utc::now());
        let meta = &mut draft.event.meta;
        meta.position = Some(self.position);
        meta.version = meta
            .stream()
            .map(|stream| *self.versions.entry(stream.to_owned()).and_modify(|n| *n += 1).or_insert(1));
        draft.event
    }
}
