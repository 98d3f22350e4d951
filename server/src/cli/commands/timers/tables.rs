//! The tables of timers and of schedules that `status` and `schedules` print.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue::model::{ScheduleStatus, Status, TimerCounts, TimerRuleStatus};
use ensue_model::format::span;
use indicatif::HumanCount;

use crate::cli::{
    commands::status::{notices, section},
    output::{listing, timestamp},
};

/// Returns a table with a row for each timer rule, and one for the application's own timers if it has any.
pub(in crate::cli) fn timers(status: &Status) -> Option<String> {
    let row = |owner: &str, counts: &TimerCounts, rule: Option<String>| {
        let overdue = counts.overdue_since.map(|since| overdue_by(since, status));
        let notes = Vec::from_iter([rule, overdue, counts.overdue_cause.clone()].into_iter().flatten());
        let [pending, overdue] = [counts.pending, counts.overdue].map(|count| HumanCount(count).to_string());
        vec![owner.to_owned(), time_or_dash(counts.next_due_at), pending, overdue, notes.join("; ")]
    };
    let own = (status.timers.pending > 0).then(|| row("the application", &status.timers, None));
    let of_rules = status.observers.iter().filter_map(|observer| {
        let rule = observer.timer.as_ref()?;
        Some(row(&observer.name, &rule.timers, Some(rule_in_words(rule))))
    });
    let headings = ["TIMERS SET BY", "NEXT DUE", "PENDING", "OVERDUE", "NOTES"];
    section(&headings, own.into_iter().chain(of_rules).collect())
}

/// Returns a table of the schedules, or `None` if there are none.
pub(in crate::cli) fn schedules(status: &Status) -> Option<String> {
    let row = |schedule: &ScheduleStatus| {
        let mut notes = notices(schedule.paused, schedule.served);
        notes.extend(schedule.trouble.clone());
        notes.extend(schedule.overdue_since(status.at).map(|tick| overdue_by(tick, status)));
        notes.extend((schedule.skipped > 0).then(|| format!("{} skipped", HumanCount(schedule.skipped))));
        vec![
            schedule.name.clone(),
            schedule.cron.clone(),
            schedule.zone.clone(),
            schedule.event_type.clone(),
            time_or_dash(schedule.last_tick),
            time_or_dash(schedule.next_tick),
            HumanCount(schedule.published).to_string(),
            notes.join("; "),
        ]
    };
    let headings = ["SCHEDULE", "CRON", "ZONE", "TYPE", "LAST TICK", "NEXT TICK", "PUBLISHED", "NOTES"];
    listing(&headings, status.schedules.iter().map(row))
}

/// Describes a rule, like `cart.abandoned 2h after cart.updated, unless cart.checked_out`.
fn rule_in_words(
    TimerRuleStatus { events, cancel, after_millis, event_type, .. }: &TimerRuleStatus,
) -> String {
    let after = humantime::format_duration(Duration::from_millis(*after_millis));
    let unless = if cancel.is_empty() { String::new() } else { format!(", unless {}", cancel.join(" or ")) };
    format!("{event_type} {after} after {}{unless}", events.join(" or "))
}

fn overdue_by(since: DateTime<Utc>, status: &Status) -> String {
    format!("overdue by {}", span(since, status.at))
}

fn time_or_dash(time: Option<DateTime<Utc>>) -> String {
    time.map_or("-".to_owned(), timestamp)
}
