//! What an operator can see and do across all features. The dashboard, the API and the command line are thin interfaces
//! to [`Operator`](crate::Operator). The actions that concern one feature are in that feature's folder.
mod activity;
mod causation;
mod erasures;
mod forget;
mod journal;
mod log;
mod operations;
mod publish;
pub(crate) mod queries;
mod queues;
mod records;
mod status;
mod story;
pub(crate) mod upcasts;
