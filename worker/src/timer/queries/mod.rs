//! The SQL for timers.

pub(crate) mod due;
pub(super) mod listing;
mod setting;

pub(super) use setting::{NewTimer, cancel, cancel_for_rule, set, set_for_rule};
