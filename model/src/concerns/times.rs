//! The concerns of timers and schedules. One that waits for its time is no concern.

use chrono::TimeDelta;

use super::{
    Concern, ConcernCause, ConcernSubject,
    Urgency::{Slowed, Stopped},
};
use crate::{
    Kind, ScheduleStatus, Status, TimerCounts,
    format::{self, counted},
};

/// How long skipped ticks are reported for, after the schedule has gone on.
const SKIPS_REPORTED_FOR: TimeDelta = TimeDelta::hours(1);

pub(super) fn overdue(subject: ConcernSubject, timers: &TimerCounts, status: &Status) -> Option<Concern> {
    let (count, age) = (counted(timers.overdue, "timer"), format::span(timers.overdue_since?, status.at));
    let of_rule = subject.name().map(|rule| format!(" of {rule}")).unwrap_or_default();
    let late = if timers.overdue == 1 { "is overdue by" } else { "are overdue, the first by" };
    let cause = timers.overdue_cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    Some(subject.concern(ConcernCause::Overdue, Stopped, &format!("{count}{of_rule} {late} {age}{cause}")))
}

pub(super) fn schedule(schedule: &ScheduleStatus, status: &Status) -> impl Iterator<Item = Concern> {
    let concern = |cause, urgency, state: &str| {
        let text = format!("The schedule {} {state}", schedule.name);
        ConcernSubject::new(Kind::Schedule, &schedule.name).concern(cause, urgency, &text)
    };
    let delay = match &schedule.trouble {
        _ if status.lacks_code(schedule.served) => Some(concern(
            ConcernCause::Unserved,
            Stopped,
            "has no live worker. Start one that has it, or forget it",
        )),
        _ if schedule.paused => Some(concern(ConcernCause::Paused, Slowed, "is paused")),
        Some(error) => Some(concern(ConcernCause::Trouble, Stopped, &format!("cannot go on ({error})"))),
        None => schedule.overdue_since(status.at).map(|tick| {
            let cause = if schedule.served { "" } else { ": no worker is alive" };
            let state = format!("is overdue by {}{cause}", format::span(tick, status.at));
            concern(ConcernCause::Overdue, Stopped, &state)
        }),
    };
    let skip =
        schedule.last_skip.as_ref().filter(|skip| status.at - skip.at < SKIPS_REPORTED_FOR).map(|skip| {
            let (ticks, age) = (counted(skip.count, "tick"), format::span(skip.since, status.at));
            let cause = if skip.is_due_to_change { ", since its times were changed" } else { "" };
            let state = format!(
                "has skipped {ticks} that came while it was paused or had no worker, from {age} ago{cause}"
            );
            concern(ConcernCause::SkippedTicks, Slowed, &state)
        });
    delay.into_iter().chain(skip)
}
