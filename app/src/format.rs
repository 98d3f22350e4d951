//! Formats figures and times as text, and parses times from forms. Nothing here reads a clock or a locale before
//! hydration, so the server and the browser render the same text.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use ensue_model::Timer;
pub(crate) use ensue_model::format::{capitalised, count, counted, estimate, seconds, sentence, span};

use crate::local_time;

/// A range of times, with an inclusive start and an exclusive end. Either may be open.
pub(crate) type Times = (Option<DateTime<Utc>>, Option<DateTime<Utc>>);

pub(crate) fn position(position: i64) -> String {
    count(position.unsigned_abs())
}

/// Formats a rate, like `1,200/min`.
pub(crate) fn rate(per_minute: u64) -> String {
    format!("{}/min", count(per_minute))
}

/// Formats a short duration, like `740 µs`, `12.3 ms` or `2.0 s`.
pub(crate) fn micros(micros: u64) -> String {
    let tenths = |unit: u64| format!("{}.{}", micros / unit, micros % unit * 10 / unit);
    match micros {
        ..1000 => format!("{micros} µs"),
        1000..1_000_000 => format!("{} ms", tenths(1000)),
        _ => format!("{} s", tenths(1_000_000)),
    }
}

/// Formats a delay that someone has configured, like `2 h 30 min`. Unlike [`seconds`], it leaves nothing out.
pub(crate) fn delay(mut millis: u64) -> String {
    let mut parts = Vec::new();
    for (size, unit) in [(86_400_000, "day"), (3_600_000, "h"), (60_000, "min"), (1000, "s"), (1, "ms")] {
        match millis / size {
            0 => {}
            number if unit == "day" => parts.push(counted(number, unit)),
            number => parts.push(format!("{number} {unit}")),
        }
        millis %= size;
    }
    if parts.is_empty() { "under 1 ms".to_owned() } else { parts.join(" ") }
}

/// Formats a number, and says so if the counting stopped there, like `over 100,000`.
pub(crate) fn at_least(number: u64, is_cut: bool) -> String {
    format!("{}{}", if is_cut { "over " } else { "" }, count(number))
}

/// Names a timer within a sentence, like `the timer hold-7` or `the cart.abandoned timer of cart-1`.
pub(crate) fn timer(timer: &Timer) -> String {
    match (&timer.name, &timer.stream) {
        (Some(name), _) => format!("the timer {name}"),
        (None, Some(stream)) => format!("the {} timer of {stream}", timer.event_type),
        (None, None) => format!("the {} timer", timer.event_type),
    }
}

/// Formats a time with its zone. The text changes with the choice of [`local_time`], so call this in a reactive closure.
pub(crate) fn moment(at: DateTime<Utc>) -> String {
    format!("{} {}", local_time::shown(at).format("%Y-%m-%d %H:%M:%S"), zone(at))
}

/// Names the zone that a time is shown in, like `UTC` or `UTC+01:00`.
pub(crate) fn zone(at: DateTime<Utc>) -> String {
    match *local_time::shown(at).offset() {
        offset if offset.local_minus_utc() == 0 => "UTC".to_owned(),
        offset => format!("UTC{offset}"),
    }
}

/// Formats any duration, like `12.3 ms`, `2.0 s` or `15 min`.
pub(crate) fn duration(length: u64) -> String {
    if length < 120_000_000 { micros(length) } else { seconds(length / 1_000_000) }
}

/// Reads what a `datetime-local` field sends, as UTC.
pub(crate) fn parse_moment(text: &str) -> Result<DateTime<Utc>, String> {
    let parse = |format| NaiveDateTime::parse_from_str(text.trim(), format);
    let moment = parse("%Y-%m-%dT%H:%M:%S%.f").or_else(|_| parse("%Y-%m-%dT%H:%M"));
    moment.map(|moment| moment.and_utc()).map_err(|_| format!("`{text}` is not a time like 2030-01-31T09:30"))
}

/// Parses the fields From and Until. The range includes the whole of Until's minute, or the whole of its second if it
/// gives one.
pub(crate) fn parse_times(since: Option<String>, until: Option<String>) -> Result<Times, String> {
    let unit = TimeDelta::seconds(if until.as_ref().is_some_and(|text| text.matches(':').count() > 1) {
        1
    } else {
        60
    });
    let [since, until] = [since, until].map(|text| text.map(|text| parse_moment(&text)).transpose());
    let (since, until) = (since?, until?.map(|last| last.checked_add_signed(unit).unwrap_or(last)));
    match since.zip(until).is_some_and(|(since, until)| since >= until) {
        true => Err("From is after Until; swap them".to_owned()),
        false => Ok((since, until)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_the_zeros_inside_a_group() {
        assert_eq!([0, 999, 1000, 5_004_030].map(count), ["0", "999", "1,000", "5,004,030"]);
    }

    #[test]
    fn until_takes_in_the_whole_of_its_last_unit() {
        let seconds = |since: &str, until: &str| {
            let (since, until) = parse_times(Some(since.to_owned()), Some(until.to_owned()))?;
            Ok::<_, String>((until.unwrap() - since.unwrap()).num_seconds())
        };
        assert_eq!(seconds("2030-01-31T09:30", "2030-01-31T09:30"), Ok(60));
        assert_eq!(seconds("2030-01-31T09:30", "2030-01-31T09:30:04"), Ok(5));
        assert_eq!(
            seconds("2030-01-31T09:31", "2030-01-31T09:30"),
            Err("From is after Until; swap them".to_owned())
        );
    }

    #[test]
    fn a_delay_is_not_rounded() {
        assert_eq!([1500, 9_000_000, 90_000_000].map(delay), ["1 s 500 ms", "2 h 30 min", "1 day 1 h"]);
    }

    #[test]
    fn times_change_unit_at_each_thousand() {
        assert_eq!([999, 1000, 999_999, 2_050_000].map(micros), ["999 µs", "1.0 ms", "999.9 ms", "2.0 s"]);
    }
}
