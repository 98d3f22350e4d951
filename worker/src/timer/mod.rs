//! Timers: events that are stored now, and published at a later time unless they are cancelled.
//!
//! An application sets a timer in its own transaction, and a [`TimerRule`] sets one for each stream from events. Every
//! worker fires the timers that are due, with no lease, since a timer's row lock already lets only one of them win.

mod actions;
mod delayed;
mod erasure;
mod feature;
mod firing;
mod locked_streams;
pub(crate) mod queries;
mod rule;
mod rule_work;
mod running_rules;
mod status;
pub(crate) mod views;
mod watching;

use std::time::Duration;

pub use delayed::{Delayed, Scheduled};
pub(crate) use delayed::{TimerSettings, When, cancel};
pub(crate) use feature::Timers;
pub use rule::TimerRule;

/// What a timer that no rule has set has in place of a rule's track.
const NO_RULE: i64 = 0;
/// A timer is overdue once it has been due, and has been set, for this long.
const OVERDUE_AFTER: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
