//! What an operator can see and do across all features. The dashboard, the API and the command line are thin interfaces
//! to [`Operator`](crate::Operator). The actions that concern one feature are in that feature's folder.
mod activity;
mod catalogue;
mod causation;
pub(crate) mod charts;
mod erasures;
mod fields;
mod finding;
mod forget;
mod journal;
mod log;
mod operations;
mod publish;
pub(crate) mod queries;
mod queues;
mod records;
mod search;
mod send_again;
mod sessions;
mod status;
mod story;
mod streams;
pub(crate) mod upcasts;

pub use sessions::StoredSession;
