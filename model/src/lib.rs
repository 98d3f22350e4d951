//! What an operator of Ensue sees and sends, as plain serde types.
//!
//! The dashboard, the command line and the library all speak these. The crate does no I/O, so that it builds
//! for the browser.

mod journal;
mod reducer;
mod status;
mod words;

pub use journal::{Attempt, FailedMessage, JournalFilter};
pub use reducer::{Generation, ReducerStatus, StoredModel};
pub use status::{HandlerStatus, ObserverStatus, PollerStatus, Status, Switch};
pub use words::{FailureClass, GenerationState, Kind, Mode, UnknownWord};
