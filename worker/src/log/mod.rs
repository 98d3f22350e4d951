//! Writing to the log and reading from it.

mod append;
mod export;
mod import;
mod publish;
mod read;

pub(crate) use append::{Draft, Numbering, append, mark_duplicates};
pub use import::{Import, Imported};
pub use publish::{Publish, Published, PublishedEvent};
pub use read::Read;
pub(crate) use read::after_and_until;
