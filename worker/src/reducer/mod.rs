//! Reducers: pure functions that fold events into models.

mod fold;

use std::sync::Arc;

use ensue_model::Kind;
use fold::{Fold, Route};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Event, Failure, Metadata, RecordedEvent, Result, Start,
    filter::Filter,
    key::{self, KeyFn},
    observer::{Observer, Options},
};

const MAX_BATCH: u32 = 5000;

/// Folds events into models of type `M`, one for each key, which Ensue stores as JSON.
///
/// ```
/// # use ensue::{Event, Metadata, Reducer};
/// # use serde::{Deserialize, Serialize};
/// # #[derive(Serialize, Deserialize)]
/// # struct OrderPlaced { customer: u64, cents: i64 }
/// # impl Event for OrderPlaced { const TYPE: &str = "order.placed"; }
/// #[derive(Default, Serialize, Deserialize)]
/// struct Customer {
///     cents: i64,
/// }
///
/// fn add_order(order: OrderPlaced, _: &Metadata, customer: Customer) -> Customer {
///     Customer { cents: customer.cents + order.cents }
/// }
///
/// let reducer = Reducer::<Customer>::new("customers").on_key(|order: &OrderPlaced| order.customer, add_order);
/// ```
#[must_use]
pub struct Reducer<M> {
    name: String,
    version: u32,
    hot_at_first: bool,
    routes: Vec<Route<M>>,
    key: Option<KeyFn>,
    batch: u32,
    replay_rate: Option<u32>,
    options: Options,
}

/// What a reducer's function takes as the current model: `Option<M>`, or `M` where that has a default.
pub trait CurrentModel<M> {
    #[doc(hidden)]
    fn from_stored(model: Option<M>) -> Self;
}

/// What a reducer's function returns: `M`, or `Option<M>` where `None` means no model, or either of them in a
/// `Result` with a [`Failure`].
pub trait NextModel<M> {
    #[doc(hidden)]
    fn into_stored(self) -> Result<Option<M>, Failure>;
}

impl<M: Serialize + DeserializeOwned + 'static> Reducer<M> {
    /// A reducer with no functions yet. Its models appear in a view of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        // One runner on one lane: each batch builds on the models of the one before.
        let options = Options { start: Start::Beginning, concurrency: 1, ..Options::default() };
        let name = name.into();
        Self {
            name,
            version: 1,
            hot_at_first: false,
            routes: Vec::new(),
            key: None,
            batch: 1000,
            replay_rate: None,
            options,
        }
    }

    /// Folds one event type. Call it again for each further type.
    pub fn on<E: Event, Current: CurrentModel<M>, Next: NextModel<M>>(
        self,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        self.route(None, function)
    }

    /// Like [`on`](Self::on), with a key for this type: a string, a number, or a tuple of them.
    /// An event whose key is `None` is skipped.
    pub fn on_key<E: Event, K: Serialize, Current: CurrentModel<M>, Next: NextModel<M>>(
        self,
        key: impl Fn(&E) -> K + Send + Sync + 'static,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        self.route(Some(key::from_typed(key)), function)
    }

    /// Stores models under this key in place of the stream, for every type that has no key of its own.
    pub fn key<K: Serialize>(self, key: impl Fn(&RecordedEvent) -> K + Send + Sync + 'static) -> Self {
        Self { key: Some(key::from_any(key)), ..self }
    }

    /// Numbers this code. Raise it when the fold changes: a generation is fed only by its own version, and a
    /// program may register several. The default is 1.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Makes this version the hot one on a new database, in place of the highest.
    pub fn hot_at_first(self) -> Self {
        Self { hot_at_first: true, ..self }
    }

    /// Follows this sequence in place of `main`.
    pub fn sequence(mut self, name: impl Into<String>) -> Self {
        self.options.sequence = name.into();
        self
    }

    /// The most events that are folded between two commits. The default is 1,000.
    pub fn batch_size(self, events: u32) -> Self {
        Self { batch: events, ..self }
    }

    /// Limits a replay of this version to so many events a second. The default, `None`, is no limit.
    pub fn replay_rate(self, events_a_second: impl Into<Option<u32>>) -> Self {
        Self { replay_rate: events_a_second.into(), ..self }
    }

    fn route<E: Event, Current: CurrentModel<M>, Next: NextModel<M>>(
        mut self,
        key: Option<KeyFn>,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        let step = Box::new(move |event: &RecordedEvent, model| {
            function(event.for_run()?, &event.meta, Current::from_stored(model)).into_stored()
        });
        self.routes.push(Route { event_type: E::TYPE, key, step });
        self
    }

    pub(crate) fn wire(self) -> Result<Observer> {
        let Self { name, version, hot_at_first, routes, key, batch, replay_rate, options } = self;
        if !(1..=MAX_BATCH).contains(&batch) {
            let cause = format!("its batch size must be 1 to {MAX_BATCH}, not {batch}");
            return Err(Error::miswired(Kind::Reducer, &name, cause));
        }
        if replay_rate == Some(0) {
            return Err(Error::miswired(
                Kind::Reducer,
                &name,
                "at a replay rate of 0, a replay would never end",
            ));
        }
        let filter =
            (Filter::new(routes.iter().map(|route| route.event_type)), "add a function with `.on(…)`");
        let observer = Observer::new((Kind::Reducer, name), filter, options, Arc::new(Fold { routes, key }))?;
        Ok(Observer { version, hot_at_first, batch: batch as usize, replay_rate, ..observer })
    }
}

impl<M> CurrentModel<M> for Option<M> {
    fn from_stored(model: Option<M>) -> Self {
        model
    }
}

impl<M: Default> CurrentModel<M> for M {
    fn from_stored(model: Option<M>) -> Self {
        model.unwrap_or_default()
    }
}

impl<M> NextModel<M> for M {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        Ok(Some(self))
    }
}

impl<M> NextModel<M> for Option<M> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        Ok(self)
    }
}

impl<M> NextModel<M> for Result<M, Failure> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        self.map(Some)
    }
}

impl<M> NextModel<M> for Result<Option<M>, Failure> {
    fn into_stored(self) -> Result<Option<M>, Failure> {
        self
    }
}
