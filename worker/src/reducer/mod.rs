//! Reducers: pure functions that fold events into models.

mod actions;
mod column;
pub(crate) mod declaring;
pub(crate) mod erasure;
mod feature;
pub(crate) mod fold;
mod functions;
pub(crate) mod in_client;
mod index;
pub(crate) mod indexing;
pub(crate) mod memory;
mod misfits;
mod projection;
pub(crate) mod queries;
mod refold;
mod remote;
mod settings;
pub(crate) mod snapshot;
mod spanning;
mod status;
mod view_changes;
mod work;

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use self::{
    functions::{FoldFunction, Functions},
    settings::{MAX_BATCH, ReducerSettings, reducer_settings},
    snapshot::SnapshotType,
};
use crate::{
    EventSet, Metadata, RecordedEvent, Result,
    error::Mistake,
    filter::Filter,
    key::{self, KeyFn},
    runtime::Observer,
};
pub use actions::{FinishReplay, PreviewReducer, Replay, Rollback};
pub use column::ColumnType;
pub(crate) use feature::Reducers;
pub use functions::{CurrentModel, NextModel};
pub(crate) use index::{Index, IndexKind};
pub use projection::{Projection, ProjectionRule};
pub(crate) use refold::{Refold, RefoldState};
pub use remote::RemoteReducer;
pub(crate) use work::ReducerCode;

/// Folds events into models of type `M`, one for each key, which Ensue stores as JSON.
///
/// ```
/// # use ensue::{Event, Metadata, Reducer};
/// # use serde::{Deserialize, Serialize};
/// # #[derive(Serialize, Deserialize, Event)]
/// # #[event(type = "order.placed")]
/// # struct OrderPlaced { customer: u64, cents: i64 }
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
    settings: ReducerSettings,
    functions: Vec<FoldFunction<M>>,
}

impl<M: Serialize + DeserializeOwned + 'static> Reducer<M> {
    /// Creates a reducer with no functions yet. Its models appear in a view of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            settings: ReducerSettings { batch: MAX_BATCH, ..ReducerSettings::new(name.into()) },
            functions: Vec::new(),
        }
    }

    /// Folds one event type, or all those of an enum. Call it again for further types.
    pub fn on<E: EventSet, Current: CurrentModel<M>, Next: NextModel<M>>(
        self,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        self.add_function(None, function)
    }

    /// Folds events as [`on`](Self::on) does, with a key for these types: a string, a number, or a tuple of them.
    /// An event whose key is `None` is skipped.
    pub fn on_key<E: EventSet, K: Serialize, Current: CurrentModel<M>, Next: NextModel<M>>(
        self,
        key: impl Fn(&E) -> K + Send + Sync + 'static,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        self.on_key_with_meta(move |event: &E, _: &Metadata| key(event), function)
    }

    /// Works like [`on_key`](Self::on_key), with a key function that also sees the event's metadata, such as its time.
    pub fn on_key_with_meta<E: EventSet, K: Serialize, Current: CurrentModel<M>, Next: NextModel<M>>(
        self,
        key: impl Fn(&E, &Metadata) -> K + Send + Sync + 'static,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        self.add_function(Some(key::from_typed(key)), function)
    }

    reducer_settings!();

    pub(crate) fn serving_as(mut self, snapshot_type: SnapshotType) -> Self {
        self.settings.snapshot_type = Some(snapshot_type);
        self
    }

    fn add_function<E: EventSet, Current: CurrentModel<M>, Next: NextModel<M>>(
        mut self,
        key: Option<KeyFn>,
        function: impl Fn(E, &Metadata, Current) -> Next + Send + Sync + 'static,
    ) -> Self {
        let step = Box::new(move |event: &RecordedEvent, model| {
            function(event.decode_for_run()?, &event.meta, Current::from_stored(model)).into_stored()
        });
        self.functions.push(FoldFunction { types: E::TYPES, key, step });
        self
    }

    pub(crate) fn compile(self) -> Result<Observer> {
        let Self { settings, functions } = self;
        let types: Vec<_> = functions.iter().flat_map(|function| function.types).copied().collect();
        if let Some((_, twice)) = types.iter().enumerate().find(|(index, one)| types[..*index].contains(one))
        {
            let cause = format!("it has two functions for `{twice}`; keep one");
            return Err(settings.wiring_error(Mistake::new("events", cause)));
        }
        let by_stream = settings.key.is_none() && functions.iter().all(|function| function.key.is_none());
        if settings.snapshot_type.is_some() && (!by_stream || functions.len() > 1) {
            let cause = "an aggregate's reducer serves as its snapshot, so it takes no other key or function; use \
                         `Reducer::new` for another read model";
            return Err(settings.wiring_error(Mistake::new(if by_stream { "events" } else { "key" }, cause)));
        }
        let fold = Functions { functions, key: settings.key.clone() };
        settings.compile(Filter::new(types), "add a function with `.on(…)`", Arc::new(fold), by_stream)
    }
}
