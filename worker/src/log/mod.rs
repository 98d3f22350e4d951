//! The log: appending events, numbering them, reading them, and summaries for searches and the catalogue. It knows no observer.

pub(crate) mod append;
pub(crate) mod attributions;
pub(crate) mod events;
mod export;
pub(crate) mod flows;
pub(crate) mod guards;
pub(crate) mod import;
pub(crate) mod inserts;
pub(crate) mod numbering;
mod packed;
pub(crate) mod pruning;
mod publish_span;
mod published;
mod read;
pub(crate) mod spans;

pub(crate) use append::{Draft, Numbering, append, mark_duplicates};
pub use import::Imported;
pub(crate) use publish_span::trace_publish;
pub use published::PublishedEvent;
pub use read::Read;
pub(crate) use read::after_and_until;
