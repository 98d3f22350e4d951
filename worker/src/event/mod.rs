//! Events, before and after they are stored.

pub(crate) mod cloudevent;
mod new;
mod recorded;

pub use new::NewEvent;
pub use recorded::{Metadata, RecordedEvent};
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
    /// The name that it is stored under. It outlives the Rust type, so it is spelled out.
    const TYPE: &'static str;

    /// The thing that the event is about. Observers take the events of one stream in order.
    fn stream(&self) -> Option<String> {
        None
    }
}
