//! Counts of recent events that take constant room: those of the latest two minutes, hours and days that had any.

use chrono::{DateTime, Utc};
use ensue_model::{EventCounts, record};
use serde::{Deserialize, Serialize};

const PERIOD_SECONDS: [i64; 3] = [60, 3600, 24 * 3600];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RecentCounts([TwoPeriods; 3]);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct TwoPeriods {
    /// The number of the later period, counted from the start of 1970.
    number: i64,
    later: u64,
    earlier: u64,
}

impl TwoPeriods {
    fn moved_on_to(self, number: i64) -> Self {
        match number - self.number {
            ..=0 => self,
            1 => Self { number, later: 0, earlier: self.later },
            _ => Self { number, later: 0, earlier: 0 },
        }
    }
}

impl RecentCounts {
    pub(super) fn add(&mut self, at: DateTime<Utc>, count: u64) {
        for (periods, length) in self.0.iter_mut().zip(PERIOD_SECONDS) {
            let number = at.timestamp() / length;
            *periods = periods.moved_on_to(number);
            match periods.number - number {
                0 => periods.later += count,
                1 => periods.earlier += count,
                _ => {}
            }
        }
    }

    pub(super) fn counts(&self, total: u64, now: DateTime<Utc>) -> EventCounts {
        let [per_minute, per_hour, per_day] = std::array::from_fn(|index| {
            let length = PERIOD_SECONDS[index];
            let periods = self.0[index].moved_on_to(now.timestamp() / length);
            let seconds_of_the_earlier = length - now.timestamp().rem_euclid(length);
            periods.later
                + (periods.earlier * seconds_of_the_earlier.unsigned_abs()).div_ceil(length.unsigned_abs())
        });
        record!(EventCounts {
            total,
            per_minute,
            per_hour: per_hour.max(per_minute),
            per_day: per_day.max(per_hour)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_takes_the_rest_of_its_period_from_the_one_before_in_any_order_of_adding() {
        let at = |seconds: i64| DateTime::from_timestamp(100 * 24 * 3600 + seconds, 0).unwrap();
        let mut recent = RecentCounts::default();
        [(610, 10), (550, 400), (30, 7)]
            .into_iter()
            .for_each(|(second, count)| recent.add(at(second), count));
        let rates = |second| {
            let counts = recent.counts(417, at(second));
            (counts.per_minute, counts.per_hour, counts.per_day)
        };
        assert_eq!(
            [615, 690, 5400, 3 * 24 * 3600].map(rates),
            [(310, 417, 417), (5, 417, 417), (0, 209, 417), (0, 0, 0)]
        );
    }
}
