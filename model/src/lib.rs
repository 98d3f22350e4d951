//! What an operator of Ensue sees and sends, as plain serde types.
//!
//! The dashboard, the command line and the library all speak these. The crate does no I/O, so that it builds
//! for the browser.

mod inspection;
mod journal;
mod reducer;
mod status;
mod words;

pub use inspection::{Diff, FieldDiff, History, KeyDiff, Step};
pub use journal::{Attempt, Cause, Edit, FailedMessage, JournalFilter, Operation};
pub use reducer::{Generation, Progress, ReducerStatus, SinkStatus, StoredModel};
pub use status::{BackfillStatus, HandlerStatus, ObserverStatus, OddRows, PollerStatus, Status, Switch};
pub use words::{Difference, FailureClass, GenerationState, Kind, Mode, Remedy, UnknownWord};
