//! The SQL for reducers: their tables, models and generations.
pub(crate) mod collections;
mod column_values;
pub(crate) mod diffs;
pub(crate) mod erasure_keys;
pub(crate) mod generations;
pub(crate) mod key_events;
pub(crate) mod mirrors;
pub(crate) mod models;
pub(super) mod views;
