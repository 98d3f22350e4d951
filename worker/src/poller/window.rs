//! Turns the span of time that a poll must cover into ranges of the timestamp column's own values.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};

use super::{
    source::{Range, StampKind},
    stamps::{
        DAY, DAY_SECONDS, MAX_JULIAN_DAY, UNIX_EPOCH_AS_JULIAN_DAY, UNIX_TIME_UNITS, Zones, resolution,
    },
};

/// The two formats of a stamp in SQLite's text. They sort apart, so each needs its own range.
const TEXT_FORMS: [&str; 2] = ["%F %T", "%FT%T"];
/// How far past the present a range with an end reads, to allow for a writer whose clock is fast.
pub(super) const WRITER_CLOCK_LEAD: TimeDelta = TimeDelta::seconds(5);

/// The span of time that a poll covers.
pub(super) struct Window {
    pub(super) since: DateTime<Utc>,
    pub(super) now: DateTime<Utc>,
    until: Option<DateTime<Utc>>,
    /// Whether the window is a quick poll's. Such a window has no range for stamps that are whole days, since that
    /// would hold all of today's rows.
    is_quick: bool,
    /// The least and the greatest offset from UTC of each zone that a stamp without a zone may be in.
    offsets: Vec<(TimeDelta, TimeDelta)>,
}

/// A span of time in the values of a column without a zone. It may have no end.
type LocalSpan = (NaiveDateTime, Option<NaiveDateTime>);

impl Window {
    /// Returns a look-back's window. It has no end, so that rows stamped in the future are read too.
    pub(super) fn look_back(since: DateTime<Utc>, now: DateTime<Utc>, zones: &Zones) -> Self {
        Self { since, now, until: None, is_quick: false, offsets: zones.offsets([since, now]) }
    }

    pub(super) fn quick(
        since: DateTime<Utc>,
        now: DateTime<Utc>,
        until: DateTime<Utc>,
        zones: &Zones,
    ) -> Self {
        Self { until: Some(until), is_quick: true, ..Self::look_back(since, now, zones) }
    }

    /// Returns a window that starts at a stamp from the table. `since` was read in the poller's own zone, so that zone
    /// alone gives back the value as it was written. `until` is a true time, which may be written in any of the zones,
    /// so the window ends at the latest value that it could have.
    pub(super) fn as_written(since: DateTime<Utc>, until: DateTime<Utc>, zones: &Zones) -> Self {
        let (until, offsets) = (until + zones.furthest_east(), vec![zones.own_offsets([since, until])]);
        Self { since, now: until, until: Some(until), is_quick: false, offsets }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.until.is_some_and(|until| until <= self.since)
    }

    /// Returns the window's end, if the window is a quick poll's.
    pub(super) fn quick_end(&self) -> Option<DateTime<Utc>> {
        self.until.filter(|_| self.is_quick)
    }

    /// Returns the ranges that cover the window in a column of this kind. `extremes` has the column's least and
    /// greatest values as JSON, which tell what units and forms its stamps can have.
    pub(super) fn ranges(&self, kind: StampKind, extremes: &[String]) -> Vec<Range> {
        let locals = self.local_spans(None);
        match kind {
            StampKind::Instant => {
                vec![range(
                    kind,
                    (self.since.naive_utc(), self.until.map(|until| until.naive_utc())),
                    "%F %T",
                )]
            }
            StampKind::Local => locals.into_iter().map(|span| range(kind, span, "%F %T")).collect(),
            StampKind::Date if self.is_quick => Vec::new(),
            StampKind::Date => {
                let whole = locals.first().zip(locals.last()).map(|(first, last)| (first.0, last.1));
                Vec::from_iter(whole.map(|span| range(kind, span, "%F")))
            }
            StampKind::Text => self.texts(),
            StampKind::Number => self.numbers(kind, extremes),
            StampKind::Either if extremes.iter().any(|json| json.starts_with('"')) => {
                [self.numbers(kind, extremes), self.texts()].concat()
            }
            StampKind::Either => self.numbers(kind, extremes),
        }
    }

    /// Returns a quick poll's further ranges, for text stamps that carry one of these offsets, in seconds. An offset
    /// that belongs to one of the window's zones is covered already, and is skipped.
    pub(super) fn at_other_offsets(&self, offsets: &[i32]) -> Vec<Range> {
        let is_covered = |offset| self.offsets.iter().any(|(least, most)| [*least, *most].contains(&offset));
        let offsets = offsets.iter().map(|seconds| TimeDelta::seconds((*seconds).into()));
        let ranges = offsets.filter(|offset| !is_covered(*offset)).flat_map(|offset| {
            let local = |time: DateTime<Utc>| time.naive_utc() + offset;
            TEXT_FORMS.map(|form| Range {
                not_before: Some(self.since.timestamp()),
                ..range(StampKind::Text, (local(self.since), self.until.map(local)), form)
            })
        });
        ranges.collect()
    }

    /// Returns the window in the local time of each zone, and at the offset `more` if that is given. The spans are in
    /// order, and are joined where they meet.
    ///
    /// Only the last span may have no end. Any other would then hold hours of the rows that were written in a zone to
    /// the east of its own.
    fn local_spans(&self, more: Option<TimeDelta>) -> Vec<LocalSpan> {
        let mut offsets = Vec::from_iter(self.offsets.iter().copied().chain(more.map(|more| (more, more))));
        offsets.sort();
        let (since, until) =
            (self.since.naive_utc(), self.until.unwrap_or(self.now + WRITER_CLOCK_LEAD).naive_utc());
        let mut spans = Vec::<LocalSpan>::new();
        for (from, to) in offsets.into_iter().map(|(least, most)| (since + least, Some(until + most))) {
            match spans.last_mut() {
                Some((_, end)) if *end >= Some(from) => *end = to.max(*end),
                _ => spans.push((from, to)),
            }
        }
        if let Some((_, end)) = spans.last_mut().filter(|_| self.until.is_none()) {
            *end = None;
        }
        spans
    }

    /// Returns the ranges for stamps that are SQLite's text.
    fn texts(&self) -> Vec<Range> {
        /// No zone is further from UTC than this.
        const WIDEST_OFFSET: TimeDelta = TimeDelta::hours(14);

        if self.is_quick {
            let forms = |span| TEXT_FORMS.map(|form| range(StampKind::Text, span, form));
            return self.local_spans(None).into_iter().flat_map(forms).collect();
        }
        // Text that carries its own offset sorts by its local time, which may be up to `WIDEST_OFFSET` from its true
        // time. So the bounds on the text are whole days with that margin, and `not_before` and `not_after` then narrow
        // the range. SQLite converts such text to UTC for that test, so UTC always gets a span.
        let days = (
            self.since.naive_utc() - WIDEST_OFFSET,
            self.until.map(|until| until.naive_utc() + WIDEST_OFFSET + DAY),
        );
        let within = |(from, to): LocalSpan| Range {
            not_before: Some(from.and_utc().timestamp()),
            not_after: to.map(|to| to.and_utc().timestamp()),
            ..range(StampKind::Text, days, "%F")
        };
        self.local_spans(Some(TimeDelta::zero())).into_iter().map(within).collect()
    }

    /// Returns a range for each unit of Unix time, and for Julian days, that can occur between the column's extremes.
    fn numbers(&self, kind: StampKind, extremes: &[String]) -> Vec<Range> {
        // An extreme that is text counts as infinity, because SQLite sorts text after every number.
        let extreme = |json: Option<&String>| json.map(|json| json.parse().unwrap_or(f64::INFINITY));
        let Some((least, greatest)) = extreme(extremes.first()).zip(extreme(extremes.last())) else {
            return Vec::new();
        };
        let (since, until) = (self.since.timestamp(), self.until.map(|until| until.timestamp() + 1));
        let mut smallest = MAX_JULIAN_DAY;
        let units = UNIX_TIME_UNITS.map(|(per_second, most)| {
            let from = since.saturating_mul(per_second).max(std::mem::replace(&mut smallest, most) + 1);
            (from, until.map_or(most, |until| until.saturating_mul(per_second).min(most)))
        });
        let units = units.map(|(from, to)| (from as f64, to as f64, from.to_string(), to.to_string()));
        let days =
            self.julian_days(kind, extremes).map(|(from, to)| (from, to, from.to_string(), to.to_string()));
        let possible =
            units.into_iter().chain(days).filter(|(from, to, ..)| *from <= greatest && *to >= least);
        possible
            .map(|(.., from, to)| Range {
                kind: StampKind::Number,
                from,
                to: Some(to),
                not_before: None,
                not_after: None,
            })
            .collect()
    }

    /// Returns the window's bounds as Julian days. Only SQLite takes a fraction as a bound. Elsewhere, or if the stamps
    /// are whole days, the bounds are whole days too, and a quick poll gets none.
    fn julian_days(&self, kind: StampKind, extremes: &[String]) -> Option<(f64, f64)> {
        let day = |seconds: i64| seconds as f64 / DAY_SECONDS + UNIX_EPOCH_AS_JULIAN_DAY;
        let (from, most) = (day(self.since.timestamp() - 1), MAX_JULIAN_DAY as f64);
        if kind == StampKind::Either && extremes.last().is_some_and(|json| resolution(json) < DAY) {
            return Some((from, self.until.map_or(most, |until| day(until.timestamp() + 1))));
        }
        // A Julian day begins at noon, so today's date may fall in the Julian day before the current one.
        (!self.is_quick).then_some((from.floor() - 1.0, most))
    }
}

fn range(kind: StampKind, (from, to): LocalSpan, format: &str) -> Range {
    Range {
        kind,
        from: from.format(format).to_string(),
        to: to.map(|to| (to + TimeDelta::seconds(1)).format(format).to_string()),
        not_before: None,
        not_after: None,
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::Tz;

    use super::*;

    fn at(text: &str) -> DateTime<Utc> {
        text.parse().unwrap()
    }

    #[test]
    fn a_quick_poll_has_no_range_that_holds_a_whole_day() {
        let (since, now) = (at("2026-07-01T18:00:00Z"), at("2026-07-01T18:00:02Z"));
        let window = Window::quick(since, now, now, &Zones::new(None));
        let ranges = |kind, json: &str| window.ranges(kind, &[json.to_owned(), json.to_owned()]);
        assert_eq!(ranges(StampKind::Date, r#""2026-07-01""#), []);
        assert_eq!(ranges(StampKind::Either, "2461222.5"), []);
        assert!(ranges(StampKind::Either, "2461223.25001")[0].from.starts_with("2461223.2499"));
    }

    #[test]
    fn a_window_reaches_back_over_the_end_of_summer_time() {
        let (since, now) = (at("2026-10-25T00:59:58Z"), at("2026-10-25T01:00:03Z"));
        let window = Window::look_back(since, now, &Zones::new(Some(Tz::Europe__Berlin)));
        assert_eq!(window.ranges(StampKind::Local, &[])[0].from, "2026-10-25 01:59:58");
    }

    #[test]
    fn with_no_zone_given_each_reading_has_a_range_and_none_holds_the_hours_between() {
        let (since, now) = (at("2026-07-01T12:00:00Z"), at("2026-07-01T12:00:05Z"));
        let mut zones = Zones::new(None);
        zones.of_source = vec![[TimeDelta::hours(-4); 2], [TimeDelta::zero(); 2]];
        let ranges = Window::look_back(since, now, &zones).ranges(StampKind::Local, &[]);
        assert_eq!(
            Vec::from_iter(ranges.iter().map(|range| (&*range.from, range.to.as_deref()))),
            [("2026-07-01 08:00:00", Some("2026-07-01 08:00:11")), ("2026-07-01 12:00:00", None)]
        );
    }
}
