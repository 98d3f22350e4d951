//! What must hold on every database.

mod backfills;
mod batches;
mod destinations;
mod failures;
mod imports;
mod log;
mod modes;
mod pollers;
pub(super) mod promises;
mod reducers;
pub(super) mod support;
mod workers;
