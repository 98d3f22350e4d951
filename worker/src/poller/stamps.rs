//! Reads timestamps in the many forms that tables have them in, and works out the zones that they may be in.

use chrono::{DateTime, NaiveDate, NaiveTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

use super::source::{StampForm, StampKind};
use crate::json;

pub(super) const DAY: TimeDelta = TimeDelta::days(1);

/// Clocks differ a little, so a row must be this far ahead to count as being in the future.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(1);

pub(super) const UNIX_EPOCH_AS_JULIAN_DAY: f64 = 2_440_587.5;
pub(super) const DAY_SECONDS: f64 = 86_400.0;
/// A number from this value to [`MAX_JULIAN_DAY`] is read as a Julian day, and not as Unix time.
const MIN_JULIAN_DAY: i64 = 1_000_000;
pub(super) const MAX_JULIAN_DAY: i64 = 9_999_999;
/// The units of Unix time, which a number's size tells apart. Each entry has the number of units in a second, and the
/// greatest value that is read in that unit.
pub(super) const UNIX_TIME_UNITS: [(i64, i64); 4] = [
    (1, 99_999_999_999),
    (1000, 99_999_999_999_999),
    (1_000_000, 99_999_999_999_999_999),
    (1_000_000_000, i64::MAX),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Stamp {
    Null,
    Unreadable,
    At(DateTime<Utc>),
    /// A stamp without a zone of its own. It has been read in the poller's given zone, or else in UTC.
    Local(DateTime<Utc>),
}

/// The zones that a stamp without a zone may be in. That is the poller's given zone if it has one, and otherwise UTC
/// and the source's zones.
pub(super) struct Zones {
    pub(super) given: Option<Tz>,
    /// The offsets from UTC of each of the source's zones, at the start and at the end of the latest look-back's
    /// window.
    pub(super) of_source: Vec<[TimeDelta; 2]>,
}

impl Zones {
    pub(super) fn new(given: Option<Tz>) -> Self {
        Self { given, of_source: Vec::new() }
    }

    pub(super) fn read(&self, json: &str) -> Stamp {
        Stamp::read(json, self.given.unwrap_or(Tz::UTC))
    }

    /// Returns whether the stamp is in the future, whichever of the zones it is in.
    pub(super) fn is_future(&self, stamp: Stamp, now: DateTime<Utc>) -> bool {
        match stamp {
            Stamp::At(time) => time > now + CLOCK_SLACK,
            Stamp::Local(time) => time > now + CLOCK_SLACK + self.furthest_east(),
            Stamp::Null | Stamp::Unreadable => false,
        }
    }

    /// Returns whether the stamp is at or after `since` in at least one of the zones.
    pub(super) fn may_be_since(&self, stamp: Stamp, since: DateTime<Utc>) -> bool {
        match stamp {
            Stamp::At(time) => time >= since,
            Stamp::Local(time) => {
                time >= since + self.of_source.iter().flatten().copied().fold(TimeDelta::zero(), Ord::min)
            }
            Stamp::Null | Stamp::Unreadable => false,
        }
    }

    /// Returns how far the easternmost zone is ahead of the zone that stamps are read in.
    pub(super) fn furthest_east(&self) -> TimeDelta {
        self.of_source.iter().flatten().copied().fold(TimeDelta::zero(), Ord::max)
    }

    /// Returns the least and the greatest offset of each zone. They differ if the clocks were changed between the two
    /// times.
    pub(super) fn offsets(&self, times: [DateTime<Utc>; 2]) -> Vec<(TimeDelta, TimeDelta)> {
        let others = self.of_source.iter().map(|[one, other]| (*one.min(other), *one.max(other)));
        others.chain([self.own_offsets(times)]).collect()
    }

    /// Returns the least and the greatest offset, at the two times, of the zone that stamps are read in.
    pub(super) fn own_offsets(&self, times: [DateTime<Utc>; 2]) -> (TimeDelta, TimeDelta) {
        let [one, other] = times.map(|time| {
            let offset = self.given.unwrap_or(Tz::UTC).offset_from_utc_datetime(&time.naive_utc());
            TimeDelta::seconds(offset.fix().local_minus_utc().into())
        });
        (one.min(other), one.max(other))
    }
}

impl Stamp {
    fn read(json: &str, zone: Tz) -> Self {
        let time = match json.parse::<f64>() {
            _ if json == "null" => return Self::Null,
            Ok(number) => from_number(number).map(Self::At),
            Err(_) => from_text(json::text(json).trim(), zone),
        };
        time.unwrap_or(Self::Unreadable)
    }
}

/// Returns the span of time that a stamp stands for: a day, a minute, or a second for anything finer.
pub(super) fn resolution(json: &str) -> TimeDelta {
    match json.parse::<f64>() {
        Ok(number) if is_julian(number) && (number * 2.0).fract() == 0.0 => DAY,
        Err(_) if json.len() == r#""2026-01-31""#.len() => DAY,
        Err(_) if json.len() == r#""2026-01-31 09:30""#.len() => TimeDelta::minutes(1),
        _ => TimeDelta::seconds(1),
    }
}

/// Works out how a column's stamps are written. `sample` is the JSON of the column's greatest value.
pub(super) fn form(kind: StampKind, sample: Option<&str>, is_integer: bool, zone: Option<Tz>) -> StampForm {
    let text = sample.map(json::text).unwrap_or_default();
    match (kind, sample.and_then(|json| json.parse::<f64>().ok())) {
        (StampKind::Instant, _) => StampForm::Instant,
        (StampKind::Local, _) => StampForm::Local(zone.map(|zone| zone.name().to_owned())),
        (StampKind::Date, _) => StampForm::Date,
        (_, Some(number)) if is_julian(number) => StampForm::JulianDay,
        (_, Some(number)) => StampForm::Number(
            UNIX_TIME_UNITS.iter().find(|(_, most)| number <= *most as f64).map_or(1, |unit| unit.0),
        ),
        (_, None) if kind == StampKind::Number || is_integer && sample.is_none() => StampForm::Number(1),
        (_, None) => {
            let has_zone = matches!(from_text(&text, Tz::UTC), Some(Stamp::At(_)));
            let format = match text.as_bytes().get(10) {
                None if !text.is_empty() => "%Y-%m-%d".to_owned(),
                separator => format!(
                    "%Y-%m-%d{}%H:%M:{}{}",
                    if separator == Some(&b'T') { 'T' } else { ' ' },
                    if text.contains('.') || text.is_empty() { "%f" } else { "%S" },
                    if text.ends_with('Z') {
                        "Z"
                    } else if has_zone {
                        "+00:00"
                    } else {
                        ""
                    }
                ),
            };
            StampForm::Text { format, is_local: !has_zone && zone.is_some_and(|zone| zone != Tz::UTC) }
        }
    }
}

fn is_julian(number: f64) -> bool {
    (MIN_JULIAN_DAY..=MAX_JULIAN_DAY).contains(&(number as i64))
}

fn from_number(number: f64) -> Option<DateTime<Utc>> {
    let seconds = match UNIX_TIME_UNITS.iter().find(|(_, most)| number <= *most as f64)? {
        _ if is_julian(number) => (number - UNIX_EPOCH_AS_JULIAN_DAY) * DAY_SECONDS,
        (per_second, _) => number / *per_second as f64,
    };
    DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)
}

fn from_text(text: &str, zone: Tz) -> Option<Stamp> {
    // RFC 3339 is tried first, since it is the usual form and has a much faster parser.
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(Stamp::At(time.to_utc()));
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text, "%F").ok()?;
    let rest = rest.trim_start_matches(['T', 't', ' ']);
    let time = |format| NaiveTime::parse_and_remainder(rest, format).ok();
    let (time, rest) = time("%T%.f").or(time("%R")).unwrap_or((NaiveTime::MIN, rest));
    let local = date.and_time(time);
    // Only the first word after the time counts, because Go writes the zone's name after its offset.
    match rest.split_whitespace().next() {
        None => zone.from_local_datetime(&local).earliest().map(|time| Stamp::Local(time.to_utc())),
        Some("Z" | "z" | "UTC" | "GMT") => Some(Stamp::At(local.and_utc())),
        Some(offset) => DateTime::parse_from_str(&format!("{local} {offset}"), "%F %T%.f %#z")
            .ok()
            .map(|time| Stamp::At(time.to_utc())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_as_the_same_time() {
        let texts = [
            "2026-07-01 14:00:00",
            "2026-07-01T14:00",
            "2026-07-01T12:00:00.000Z",
            "2026-07-01 12:00:00 UTC",
            "2026-07-01 07:00:00-05:00",
            "2026-07-01 14:00:00.000000000 +0200 CEST",
            "2026-07-01T13:00:00+01",
        ];
        let numbers = ["1782907200", "1782907200000", "1782907200000000", "1782907200000000000", "2461223.0"];
        for json in texts.map(json::quote).into_iter().chain(numbers.map(str::to_owned)) {
            let (Stamp::At(time) | Stamp::Local(time)) = Stamp::read(&json, Tz::Europe__Berlin) else {
                panic!("{json}")
            };
            assert_eq!(time.to_rfc3339(), "2026-07-01T12:00:00+00:00", "{json}");
        }
        for json in [r#""yesterday""#, r#""0000-00-00T00:00:00""#, r#""infinity""#, "1e300", "true"] {
            assert_eq!(Stamp::read(json, Tz::UTC), Stamp::Unreadable, "{json}");
        }
    }
}
