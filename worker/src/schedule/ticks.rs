//! The times of a cron expression in a zone, and which of those that are due to publish. It does no I/O.

use std::iter::successors;

use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use croner::Cron;
use ensue_model::Missed;

use super::{ScheduleDetails, expression};
use crate::{
    error::Mistake,
    names::{excerpt, find_zone},
};

/// The most ticks that one transaction publishes.
const MOST_IN_A_BATCH: usize = 1000;
/// The most skipped ticks that are counted in one gap.
const MOST_COUNTED: usize = 100_000;

#[derive(PartialEq)]
pub(super) struct Ticks {
    cron: Cron,
    pub(super) zone: Tz,
    /// The time up to which the expression has no ticks, because it was not yet in force.
    since: Option<DateTime<Utc>>,
}

/// What to do about the ticks that are due.
#[derive(Debug, Default, PartialEq)]
pub(super) struct TickPlan {
    pub(super) publish: Vec<DateTime<Utc>>,
    pub(super) skipped: u64,
    pub(super) next: Option<DateTime<Utc>>,
}

impl Ticks {
    pub(super) fn of(details: &ScheduleDetails) -> Result<Self, Mistake> {
        let cron = expression::parse(&details.cron).map_err(|cause| {
            Mistake::new(
                "cron",
                format!("`{}` is not a cron expression: {cause}", excerpt(&details.cron, 100)),
            )
        })?;
        let zone = find_zone(&details.zone).map_err(|cause| Mistake::new("zone", cause))?;
        Ok(Self { cron, zone, since: None })
    }

    /// Leaves out the ticks up to the time at which the expression came into force.
    pub(super) fn since(self, since: Option<DateTime<Utc>>) -> Self {
        Self { since, ..self }
    }

    /// Returns the first tick after a time.
    pub(super) fn after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let time = self.since.map_or(time, |since| since.max(time));
        let next = self.cron.find_next_occurrence(&time.trunc_subsecs(0).with_timezone(&self.zone), false);
        next.ok().map(|tick| tick.to_utc())
    }

    /// Returns the tick `first`, and those that follow it.
    pub(super) fn from(&self, first: Option<DateTime<Utc>>) -> impl Iterator<Item = DateTime<Utc>> {
        successors(first, |tick| self.after(*tick))
    }

    /// Returns the latest of the ticks from `first` that are due at `now`, with a count of those before it.
    pub(super) fn latest_due(&self, first: DateTime<Utc>, now: DateTime<Utc>) -> (DateTime<Utc>, u64) {
        let latest = self.latest(now).map_or(first, |latest| latest.max(first));
        (latest, self.from(Some(first)).take_while(|tick| *tick < latest).take(MOST_COUNTED).count() as u64)
    }

    /// Decides about the ticks from `first` that are due at `now`. While `first` is within the grace, none is missed.
    pub(super) fn plan(
        &self,
        details: &ScheduleDetails,
        first: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> TickPlan {
        let is_in_time = |tick: DateTime<Utc>| (now - tick).to_std().unwrap_or_default() <= details.grace;
        if details.missed == Missed::All || is_in_time(first) {
            let publish =
                Vec::from_iter(self.from(Some(first)).take_while(|tick| *tick <= now).take(MOST_IN_A_BATCH));
            let next = publish.last().map_or(Some(first), |last| self.after(*last));
            return TickPlan { publish, skipped: 0, next };
        }
        let (latest, earlier) = self.latest_due(first, now);
        let publish =
            Vec::from_iter((details.missed == Missed::Latest || is_in_time(latest)).then_some(latest));
        let skipped = earlier + u64::from(publish.is_empty());
        TickPlan { publish, skipped, next: self.after(now) }
    }

    /// Returns the last tick that is not after a time.
    fn latest(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let latest =
            self.cron.find_previous_occurrence(&time.trunc_subsecs(0).with_timezone(&self.zone), true);
        latest.ok().map(|tick| tick.to_utc()).filter(|tick| Some(*tick) > self.since)
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::{NewEvent, Schedule};

    fn ticks(cron: &str, zone: &str) -> Ticks {
        Ticks::of(&Schedule::new("a", cron, NewEvent::new("a")).zone(zone).details).unwrap()
    }

    fn first_four(cron: &str, after: &str) -> Vec<String> {
        let ticks = ticks(cron, "Europe/Berlin");
        let local = |tick: DateTime<Utc>| tick.with_timezone(&ticks.zone).format("%d %H:%M%:::z").to_string();
        ticks.from(ticks.after(after.parse().unwrap())).take(4).map(local).collect()
    }

    #[test]
    fn a_time_of_day_that_the_clocks_jump_over_comes_just_after_the_jump() {
        let before = "2026-03-28T00:00:00Z";
        assert_eq!(
            first_four("30 2 * * *", before),
            ["28 02:30+01", "29 03:00+02", "30 02:30+02", "31 02:30+02"]
        );
        assert_eq!(
            first_four("30 2,14 * * *", before),
            ["28 02:30+01", "28 14:30+01", "29 03:00+02", "29 14:30+02"]
        );
    }

    #[test]
    fn a_time_of_day_that_the_clocks_repeat_comes_once() {
        let before = "2026-10-24T00:00:00Z";
        assert_eq!(
            first_four("30 2 * * *", before),
            ["24 02:30+02", "25 02:30+02", "26 02:30+01", "27 02:30+01"]
        );
        assert_eq!(
            first_four("30 2,14 * * *", before),
            ["24 02:30+02", "24 14:30+02", "25 02:30+02", "25 14:30+01"]
        );
    }

    #[test]
    fn an_interval_keeps_its_length_when_the_clocks_change() {
        let (spring, autumn) = ("2026-03-28T23:00:00Z", "2026-10-24T23:00:00Z");
        assert_eq!(
            first_four("30 * * * *", spring),
            ["29 00:30+01", "29 01:30+01", "29 03:30+02", "29 04:30+02"]
        );
        assert_eq!(
            first_four("30 * * * *", autumn),
            ["25 01:30+02", "25 02:30+02", "25 02:30+01", "25 03:30+01"]
        );
    }

    /// A worker may start, or recover from a gap, at any moment, and must agree with one that went from tick to tick.
    #[test]
    fn the_ticks_around_a_change_of_the_clocks_are_the_same_from_any_moment() {
        let changes = [
            ("Europe/Berlin", "2026-03-29T01:00:00Z"),
            ("Europe/Berlin", "2026-10-25T01:00:00Z"),
            ("Australia/Lord_Howe", "2026-04-04T15:00:00Z"),
            ("Australia/Lord_Howe", "2026-10-03T15:30:00Z"),
            ("America/Santiago", "2026-04-05T03:00:00Z"),
            ("America/Santiago", "2026-09-06T04:00:00Z"),
        ];
        for (zone, change) in changes {
            for cron in
                ["30 2 * * *", "0 0 * * *", "45 1,23 * * *", "0,15 2,3 * * *", "*/20 * * * *", "10 */2 * * *"]
            {
                let (ticks, change) = (ticks(cron, zone), change.parse::<DateTime<Utc>>().unwrap());
                let in_turn = ticks.from(ticks.after(change - TimeDelta::days(2)));
                let all = Vec::from_iter(in_turn.take_while(|tick| *tick < change + TimeDelta::days(2)));
                for (minutes, millis) in
                    (-30..30).flat_map(|step| [-500, 0, 500].map(|millis| (step * 5, millis)))
                {
                    let now = change + TimeDelta::minutes(minutes) + TimeDelta::milliseconds(millis);
                    let place = all.partition_point(|tick| *tick <= now);
                    let found = (ticks.latest(now), ticks.after(now));
                    assert_eq!(
                        found,
                        (Some(all[place - 1]), Some(all[place])),
                        "`{cron}` in {zone} at {now}"
                    );
                }
            }
        }
    }
}
