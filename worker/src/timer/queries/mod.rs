//! The SQL for timers.

pub(crate) mod due;
pub(super) mod listing;
pub(super) mod rules;
mod setting;
pub(super) mod waits;

pub(super) use setting::{NewTimer, cancel, set};
