//! The SQL for sinks: their copies of generations, and the keys that each is behind on.
pub(crate) mod copies;
pub(crate) mod unsent;
