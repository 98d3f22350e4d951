//! A Rust type that stands for several event types, as an enum does.

use super::Event;

/// A Rust type whose values are events of one or several types. Wherever Ensue takes an event, it takes any of these.
///
/// Every [`Event`] is a set of one type. For an enum, derive `Event`, and give each variant a type:
///
/// ```
/// use ensue::{Event, EventSet};
///
/// #[derive(serde::Serialize, serde::Deserialize, Event)]
/// #[event(stream = "account-{account}")]
/// enum AccountEvent {
///     #[event(type = "account.opened")]
///     Opened { account: u64 },
///     #[event(type = "account.deposited")]
///     Deposited { account: u64, cents: i64 },
/// }
///
/// assert_eq!(AccountEvent::TYPES, ["account.opened", "account.deposited"]);
/// ```
///
/// A variant's data is its fields, with no tag. Only the derive implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    label = "not an event",
    note = "add `#[derive(Serialize, Deserialize, ensue::Event)]` and `#[event(type = \"…\")]` to it",
    note = "a function takes its event by value; for a `RecordedEvent`, use a handler's `on_any`"
)]
pub trait EventSet: Sized + Send + 'static {
    /// The event types, in the order of the variants.
    const TYPES: &'static [&'static str];

    /// The type that this event is stored under.
    fn event_type(&self) -> &'static str;

    #[doc(hidden)]
    fn to_stream(&self) -> Option<String>;

    #[doc(hidden)]
    fn to_json(&self) -> serde_json::Result<Option<String>>;

    /// Decodes the data of an event whose type has this index in `TYPES`.
    #[doc(hidden)]
    fn from_json(index: usize, json: &str) -> serde_json::Result<Self>;
}

#[diagnostic::do_not_recommend]
impl<E: Event> EventSet for E {
    const TYPES: &'static [&'static str] = &[E::TYPE];

    fn event_type(&self) -> &'static str {
        E::TYPE
    }

    fn to_stream(&self) -> Option<String> {
        self.stream()
    }

    fn to_json(&self) -> serde_json::Result<Option<String>> {
        serde_json::to_string(self).map(Some)
    }

    fn from_json(_: usize, json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }
}
