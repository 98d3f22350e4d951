//! Timestamps as tables really have them: reading one, and the ranges that hold all from a time on.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

use crate::{
    json,
    store::source::{Range, StampKind},
};

pub(super) const DAY: TimeDelta = TimeDelta::days(1);

const UNIX_EPOCH_AS_JULIAN_DAY: f64 = 2_440_587.5;
const TEXT_FORMS: [&str; 2] = ["%F %T", "%FT%T"];
const DAY_SECONDS: f64 = 86_400.0;
/// A number's size tells its unit: these many a second, up to this value. Below the first it is a Julian day.
const JULIAN_DAYS: (i64, i64) = (1_000_000, 9_999_999);
const UNITS: [(i64, i64); 4] = [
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
}

impl Stamp {
    pub(super) fn read(json: &str, zone: Tz) -> Self {
        let time = match json.parse::<f64>() {
            _ if json == "null" => return Self::Null,
            Ok(number) => from_number(number),
            Err(_) => from_text(json::text(json).trim(), zone),
        };
        time.map_or(Self::Unreadable, Self::At)
    }
}

/// The span of time that a stamp stands for, or a second if that is more.
pub(super) fn grain(json: &str) -> TimeDelta {
    match json.parse::<f64>() {
        Ok(number) if is_julian(number) && (number * 2.0).fract() == 0.0 => DAY,
        Err(_) if json.len() == r#""2026-01-31""#.len() => DAY,
        Err(_) if json.len() == r#""2026-01-31 09:30""#.len() => TimeDelta::minutes(1),
        _ => TimeDelta::seconds(1),
    }
}

fn is_julian(number: f64) -> bool {
    (JULIAN_DAYS.0..=JULIAN_DAYS.1).contains(&(number as i64))
}

fn from_number(number: f64) -> Option<DateTime<Utc>> {
    let seconds = match UNITS.iter().find(|(_, most)| number <= *most as f64)? {
        _ if is_julian(number) => (number - UNIX_EPOCH_AS_JULIAN_DAY) * DAY_SECONDS,
        (per_second, _) => number / *per_second as f64,
    };
    DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)
}

fn from_text(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
    // The usual form, which has a much faster parser.
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.to_utc());
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text, "%F").ok()?;
    let rest = rest.trim_start_matches(['T', 't', ' ']);
    let time = |format| NaiveTime::parse_and_remainder(rest, format).ok();
    let (time, rest) = time("%T%.f").or(time("%R")).unwrap_or((NaiveTime::MIN, rest));
    let local = date.and_time(time);
    // Go puts the zone's name after its offset.
    match rest.split_whitespace().next() {
        None => zone.from_local_datetime(&local).earliest().map(|time| time.to_utc()),
        Some("Z" | "z" | "UTC" | "GMT") => Some(local.and_utc()),
        Some(offset) => DateTime::parse_from_str(&format!("{local} {offset}"), "%F %T%.f %#z")
            .ok()
            .map(|time| time.to_utc()),
    }
}

/// The times that a poll is to cover.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) since: DateTime<Utc>,
    pub(super) now: DateTime<Utc>,
    /// A quick poll ends here. It has no range for whole days, which would hold all of today's rows.
    pub(super) until: Option<DateTime<Utc>>,
    pub(super) zone: Tz,
}

impl Window {
    /// `extremes` are the column's least and greatest values, which tell what forms it can have.
    pub(super) fn ranges(&self, kind: StampKind, extremes: &[String]) -> Vec<Range> {
        let (least, most) =
            (self.offsets().min().unwrap_or_default(), self.offsets().max().unwrap_or_default());
        let (from, to) = (self.since.naive_utc(), self.until.map(|until| until.naive_utc()));
        let (local_from, local_to) = (from + least, to.map(|to| to + most));
        let texts = || match self.until {
            Some(_) => TEXT_FORMS.map(|format| range(StampKind::Text, local_from, local_to, format)).to_vec(),
            None => {
                let not_before = Some((self.since + least.min(TimeDelta::zero())).timestamp());
                vec![Range { not_before, ..range(StampKind::Text, from - TimeDelta::hours(14), None, "%F") }]
            }
        };
        match kind {
            StampKind::Instant => vec![range(kind, from, to, "%F %T")],
            StampKind::Local => vec![range(kind, local_from, local_to, "%F %T")],
            StampKind::Date if self.until.is_some() => Vec::new(),
            StampKind::Date => vec![range(kind, local_from, None, "%F")],
            StampKind::Text => texts(),
            StampKind::Number => self.numbers(kind, extremes),
            StampKind::Either if extremes.iter().any(|json| json.starts_with('"')) => {
                [self.numbers(kind, extremes), texts()].concat()
            }
            StampKind::Either => self.numbers(kind, extremes),
        }
    }

    /// For a quick poll: the text that is written with these offsets, in seconds, where they are not the zone's.
    pub(super) fn at_other_offsets(&self, offsets: &[i32]) -> Vec<Range> {
        let offsets = offsets.iter().map(|seconds| TimeDelta::seconds((*seconds).into()));
        let ranges = offsets.filter(|offset| self.offsets().all(|own| own != *offset)).flat_map(|offset| {
            let local = |time: DateTime<Utc>| time.naive_utc() + offset;
            TEXT_FORMS.map(|form| Range {
                not_before: Some(self.since.timestamp()),
                ..range(StampKind::Text, local(self.since), self.until.map(local), form)
            })
        });
        ranges.collect()
    }

    /// Both, since the clocks may have been changed in between.
    fn offsets(&self) -> impl Iterator<Item = TimeDelta> {
        let offset = |time: DateTime<Utc>| {
            self.zone.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc()
        };
        [self.since, self.now].map(|time| TimeDelta::seconds(offset(time).into())).into_iter()
    }

    fn numbers(&self, kind: StampKind, extremes: &[String]) -> Vec<Range> {
        // Text sorts after every number.
        let extreme = |json: Option<&String>| json.map(|json| json.parse().unwrap_or(f64::INFINITY));
        let Some((least, greatest)) = extreme(extremes.first()).zip(extreme(extremes.last())) else {
            return Vec::new();
        };
        let (since, until) = (self.since.timestamp(), self.until.map(|until| until.timestamp() + 1));
        let mut smallest = JULIAN_DAYS.1;
        let units = UNITS.map(|(per_second, most)| {
            let from = since.saturating_mul(per_second).max(std::mem::replace(&mut smallest, most) + 1);
            (from, until.map_or(most, |until| until.saturating_mul(per_second).min(most)))
        });
        let units = units.map(|(from, to)| (from as f64, to as f64, from.to_string(), to.to_string()));
        let days =
            self.julian_days(kind, extremes).map(|(from, to)| (from, to, from.to_string(), to.to_string()));
        let possible =
            units.into_iter().chain(days).filter(|(from, to, ..)| *from <= greatest && *to >= least);
        possible
            .map(|(.., from, to)| Range { kind: StampKind::Number, from, to: Some(to), not_before: None })
            .collect()
    }

    /// Only SQLite takes a fraction for a bound.
    fn julian_days(&self, kind: StampKind, extremes: &[String]) -> Option<(f64, f64)> {
        let day = |seconds: i64| seconds as f64 / DAY_SECONDS + UNIX_EPOCH_AS_JULIAN_DAY;
        let (from, most) = (day(self.since.timestamp() - 1), JULIAN_DAYS.1 as f64);
        if kind == StampKind::Either && extremes.last().is_some_and(|json| grain(json) < DAY) {
            return Some((from, self.until.map_or(most, |until| day(until.timestamp() + 1))));
        }
        // A Julian day begins at noon, so today's date may be in the one before.
        self.until.is_none().then_some((from.floor() - 1.0, most))
    }
}

fn range(kind: StampKind, from: NaiveDateTime, to: Option<NaiveDateTime>, format: &str) -> Range {
    Range {
        kind,
        from: from.format(format).to_string(),
        to: to.map(|to| (to + TimeDelta::seconds(1)).format(format).to_string()),
        not_before: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> DateTime<Utc> {
        text.parse().unwrap()
    }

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
            assert_eq!(
                Stamp::read(&json, Tz::Europe__Berlin),
                Stamp::At(at("2026-07-01T12:00:00Z")),
                "{json}"
            );
        }
        for json in [r#""yesterday""#, r#""0000-00-00T00:00:00""#, r#""infinity""#, "1e300", "true"] {
            assert_eq!(Stamp::read(json, Tz::UTC), Stamp::Unreadable, "{json}");
        }
    }

    #[test]
    fn a_quick_poll_has_no_range_that_holds_a_whole_day() {
        let (since, now) = (at("2026-07-01T18:00:00Z"), at("2026-07-01T18:00:02Z"));
        let window = Window { since, now, until: Some(now), zone: Tz::UTC };
        let ranges = |kind, json: &str| window.ranges(kind, &[json.to_owned(), json.to_owned()]);
        assert_eq!(ranges(StampKind::Date, r#""2026-07-01""#), []);
        assert_eq!(ranges(StampKind::Either, "2461222.5"), []);
        assert!(ranges(StampKind::Either, "2461223.25001")[0].from.starts_with("2461223.2499"));
    }

    #[test]
    fn a_window_reaches_back_over_the_end_of_summer_time() {
        let (since, now) = (at("2026-10-25T00:59:58Z"), at("2026-10-25T01:00:03Z"));
        let window = Window { since, now, until: None, zone: Tz::Europe__Berlin };
        assert_eq!(window.ranges(StampKind::Local, &[])[0].from, "2026-10-25 01:59:58");
    }
}
