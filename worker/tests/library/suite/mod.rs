//! What must hold on every database.

mod backfills;
mod batches;
mod breakers;
mod browsing;
mod crashes;
mod deploys;
mod destinations;
mod diffs;
mod encodings;
mod failovers;
mod failures;
mod imports;
mod inbound;
mod journal;
mod key_fields;
mod keys;
mod limits;
mod log;
mod modes;
#[cfg(feature = "mongodb")]
mod mongo;
mod pollers;
pub(super) mod promises;
mod records;
mod reducers;
mod releases;
mod remote_reducers;
mod replays;
mod retention;
mod sinks;
mod sources;
mod stalls;
pub(super) mod support;
mod swaps;
mod workers;
