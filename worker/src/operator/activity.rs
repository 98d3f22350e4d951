//! An observer's recent rate, from what its lanes have counted minute by minute.

use chrono::{DateTime, Utc};
use ensue_model::{Recent, record};

use crate::runtime::activity::Minute;

const RECENT_MINUTES: i64 = 30;
const RUN_TIME_MINUTES: i64 = 5;

pub(super) fn first_recent_minute(now: DateTime<Utc>) -> i64 {
    minute_of(now) + 1 - RECENT_MINUTES
}

/// Works out an observer's recent rate and mean run time from its counts for each minute.
pub(super) fn recent(minutes: &[Minute], now: DateTime<Utc>) -> Recent {
    let this = minute_of(now);
    let done_in =
        |number| minutes.iter().find(|minute| minute.number == number).map_or(0, |minute| minute.done);
    let latest = || minutes.iter().filter(|minute| minute.number > this - RUN_TIME_MINUTES);
    let seconds_of_the_previous = 60 - now.timestamp().rem_euclid(60).unsigned_abs();
    record!(Recent {
        done: (first_recent_minute(now)..=this).map(done_in).collect(),
        per_minute: done_in(this) + (done_in(this - 1) * seconds_of_the_previous).div_ceil(60),
        mean_run_micros: (latest().map(|minute| minute.run_micros).sum::<u64>())
            .checked_div(latest().map(|minute| minute.runs).sum()),
    })
}

fn minute_of(time: DateTime<Utc>) -> i64 {
    time.timestamp() / 60
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_takes_the_rest_of_its_minute_from_the_previous_one() {
        let minute = |number, done| Minute { number, done, failures: 0, runs: done, run_micros: done * 7 };
        let old = Minute { run_micros: 1_000_000, ..minute(95, 9) };
        let now = DateTime::from_timestamp(100 * 60 + 15, 0).unwrap();
        let recent = recent(&[old, minute(99, 400), minute(100, 10)], now);
        assert_eq!((recent.per_minute, recent.mean_run_micros), (310, Some(7)));
        assert_eq!((recent.done.len(), &recent.done[24..]), (30, &[9, 0, 0, 0, 400, 10][..]));
    }
}
