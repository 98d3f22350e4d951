//! The application's timers of each kind, and the types of their events. No handler, reducer or destination follows
//! those types.

use std::time::Duration;

use ensue::{Missed, NewEvent, Schedule, TimerRule};

/// A publisher publishes this type in each transaction that sets or cancels a named timer. The event shows whether the
/// transaction committed, and the record of lost commits covers it as it covers any other event.
pub(crate) const REQUESTED: &str = "hold.requested";
/// A named timer publishes this type. Its cause is the request that set it.
pub(crate) const EXPIRED: &str = "hold.expired";

/// A timer that the handler `book` has set publishes this type. The data is its due time, in microseconds.
pub(crate) const REMINDED: &str = "account.reminded";
pub(crate) const REMINDED_AFTER: Duration = Duration::from_millis(200);

/// This type starts the rule's timer anew.
pub(crate) const UPDATED: &str = "cart.updated";
/// This type cancels the rule's timer.
pub(crate) const CHECKED_OUT: &str = "cart.checked_out";
/// The rule publishes this type.
pub(crate) const ABANDONED: &str = "cart.abandoned";
pub(crate) const ABANDONED_AFTER: Duration = Duration::from_secs(1);

/// The schedule publishes this type.
pub(crate) const TICKED: &str = "clock.ticked";
pub(crate) const SCHEDULE: &str = "seconds";

pub(crate) fn rule() -> TimerRule {
    TimerRule::new("abandoned", ABANDONED_AFTER, ABANDONED).events([UPDATED]).cancel([CHECKED_OUT])
}

pub(crate) fn schedule() -> Schedule {
    Schedule::new(SCHEDULE, "* * * * * *", NewEvent::new(TICKED)).missed(Missed::All)
}
