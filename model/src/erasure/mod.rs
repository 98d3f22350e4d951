//! Erasures, which take a person's data out of chosen events and out of every copy of them.

mod order;
mod preview;
mod record;

pub use order::{ErasureOrder, EventSelection};
pub use preview::{ErasurePlace, ErasurePreview, FollowUpCount, PlaceCount};
pub use record::{ERASURES_SEQUENCE, Erasure, ErasureStep};
