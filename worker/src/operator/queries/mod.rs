//! The SQL behind an operator's searches of the log and of queues.
pub(crate) mod browsing;
pub(crate) mod causation;
pub(crate) mod outcomes;
