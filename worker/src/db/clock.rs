//! The database's clock, as a process knows it without a query.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

#[derive(Default)]
pub(crate) struct DatabaseClock {
    /// How far the database's clock is ahead of this machine's, in microseconds.
    offset: AtomicI64,
    /// How far a test has moved the clock, in microseconds.
    skew: AtomicI64,
}

impl DatabaseClock {
    pub(crate) fn now(&self) -> DateTime<Utc> {
        let ahead = self.offset.load(Ordering::Relaxed) + self.skew();
        Utc::now().trunc_subsecs(6) + TimeDelta::microseconds(ahead)
    }

    /// Notes the real time that the database has just given, in answer to a query that was sent at `asked_at`.
    ///
    /// The database read its clock at some moment during the query. The offset changes only as far as it must to agree
    /// with that, so a slow answer does no harm, and clocks that agree keep an offset of zero.
    pub(crate) fn note(&self, asked_at: DateTime<Utc>, answer: DateTime<Utc>) {
        let ahead_of = |own: DateTime<Utc>| answer.timestamp_micros() - own.timestamp_micros();
        self.offset.fetch_min(ahead_of(asked_at), Ordering::Relaxed);
        self.offset.fetch_max(ahead_of(Utc::now()), Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.skew.fetch_add(super::sql::micros(by), Ordering::Relaxed);
    }

    pub(super) fn skew(&self) -> i64 {
        self.skew.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_database_whose_clock_differs_and_not_a_slow_answer() {
        let (clock, hour) = (DatabaseClock::default(), TimeDelta::hours(1));
        let hours_ahead = || ((clock.now() - Utc::now()).num_minutes() as f64 / 60.0).round();
        clock.note(Utc::now() - hour * 2, Utc::now() - hour);
        assert_eq!(hours_ahead(), 0.0);
        clock.note(Utc::now(), Utc::now() + hour);
        assert_eq!(hours_ahead(), 1.0);
        clock.note(Utc::now(), Utc::now() - hour);
        assert_eq!(hours_ahead(), -1.0);
    }
}
