//! Events, before and after they are stored.

pub(crate) mod cloudevent;
mod erased;
mod metadata;
pub(crate) mod new;
mod recorded;
mod set;
#[doc(hidden)]
pub mod variants;

pub use metadata::Metadata;
pub(crate) use metadata::Names;
pub(crate) use new::TRACE_CONTEXT;
pub use new::{IntoEvent, NewEvent};
pub use recorded::RecordedEvent;
use serde::{Serialize, de::DeserializeOwned};
pub use set::EventSet;

/// A Rust type that is published as an event. Its JSON is the event's data.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
/// #[event(type = "order.placed", stream = "order-{id}")]
/// struct OrderPlaced {
///     id: u64,
/// }
/// ```
///
/// Implement the trait yourself if the stream takes more than a template. For an enum, the derive gives an
/// [`EventSet`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event of one type",
    note = "for a struct, add `#[derive(Serialize, Deserialize, ensue::Event)]` and `#[event(type = \"…\")]`",
    note = "a variant needs its own `#[event(type = \"…\")]`, unless it wraps such a struct",
    note = "an enum has several types, so its trait is `ensue::EventSet`, and no variant can wrap it"
)]
pub trait Event: Serialize + DeserializeOwned + Send + 'static {
    /// The event type that these events are stored under. Stored events outlive the Rust type, so the name is given
    /// explicitly.
    const TYPE: &'static str;

    /// The thing that the event is about. Observers take the events of one stream in order.
    fn stream(&self) -> Option<String> {
        None
    }
}

/// The attribute that gives the source of an event's cause, where that differs from the event's own source.
pub(crate) const CAUSATION_SOURCE: &str = "causationsource";
/// The attribute that has the name of the timer rule which has fired an event.
pub(crate) const FIRED_BY: &str = "timerrule";
/// The attribute that marks an event which came with [`FIRED_BY`], and so was fired in another database.
pub(crate) const FIRED_ELSEWHERE: &str = "timerimported";
pub(crate) const STRUCTURED_TYPE: &str = "application/cloudevents+json";
pub(crate) const BATCH_TYPE: &str = "application/cloudevents-batch+json";

/// Returns a content type in lower case, without its parameters.
pub(crate) fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
