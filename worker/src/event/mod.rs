//! Events, before and after they are stored.

pub(crate) mod cloudevent;
mod metadata;
pub(crate) mod new;
mod recorded;

pub use metadata::Metadata;
pub(crate) use metadata::Names;
pub use new::NewEvent;
pub(crate) use new::TRACE_CONTEXT;
pub use recorded::RecordedEvent;
use serde::{Serialize, de::DeserializeOwned};

/// A Rust type that is published as an event. Its JSON is the event's data.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct OrderPlaced {
///     id: u64,
/// }
///
/// impl ensue::Event for OrderPlaced {
///     const TYPE: &str = "order.placed";
///
///     fn stream(&self) -> Option<String> {
///         Some(format!("order-{}", self.id))
///     }
/// }
/// ```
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
pub(crate) const STRUCTURED_TYPE: &str = "application/cloudevents+json";
pub(crate) const BATCH_TYPE: &str = "application/cloudevents-batch+json";

/// Returns a content type in lower case, without its parameters.
pub(crate) fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
