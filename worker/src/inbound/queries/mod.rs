//! The SQL for inbound sources.
pub(crate) mod record_streams;
pub(crate) mod refusals;
pub(crate) mod stream_offsets;
