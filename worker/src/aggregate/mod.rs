//! Aggregates: the state that a stream's events add up to, which decisions are made on.

pub(crate) mod loading;

use serde::{Serialize, de::DeserializeOwned};

use crate::{EventSet, Metadata, Reducer, reducer::snapshot::SnapshotType};
pub use loading::Loaded;

/// The state that the events of one stream add up to. A stream with no events has the default state.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
/// # enum AccountEvent {
/// #     #[event(type = "account.deposited")] Deposited { cents: i64 },
/// #     #[event(type = "account.withdrawn")] Withdrawn { cents: i64 },
/// # }
/// #[derive(Default)]
/// struct Account {
///     cents: i64,
/// }
///
/// impl ensue::Aggregate for Account {
///     type Event = AccountEvent;
///
///     fn apply(&mut self, event: AccountEvent, _: &ensue::Metadata) {
///         match event {
///             AccountEvent::Deposited { cents } => self.cents += cents,
///             AccountEvent::Withdrawn { cents } => self.cents -= cents,
///         }
///     }
/// }
/// ```
///
/// [`Ensue::decide`](crate::Ensue::decide) loads one and appends to its stream, and [`Reducer::aggregate`] keeps them
/// as a read model.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an aggregate",
    label = "not an aggregate",
    note = "write `impl ensue::Aggregate for {Self}`, with the type of its events and an `apply` that folds one"
)]
pub trait Aggregate: Default + Send + 'static {
    /// The events that change the state. A stream's events of any other type are passed over.
    type Event: EventSet;

    /// Folds one event into the state. It must be pure, and it cannot refuse, since the event has happened.
    fn apply(&mut self, event: Self::Event, meta: &Metadata);
}

impl<A: Aggregate + Serialize + DeserializeOwned> Reducer<A> {
    /// Creates a reducer that keeps an aggregate for each stream. Its models also serve as snapshots, so loading an
    /// aggregate reads only the events that the reducer has yet to fold.
    ///
    /// Raise the [`version`](Self::version) whenever `apply` changes, or decisions would rest on the old code's models.
    pub fn aggregate(name: impl Into<String>) -> Self {
        let fold = |event: A::Event, meta: &Metadata, state: Option<A>| {
            let mut state = state.unwrap_or_default();
            state.apply(event, meta);
            Some(state)
        };
        Self::new(name).on::<A::Event, Option<A>, Option<A>>(fold).serving_as(SnapshotType::of::<A>())
    }
}
