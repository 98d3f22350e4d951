//! The most important fact about an observer, a poller, a schedule or a sink, in a few words.

use ensue_model::{ObserverStatus, PollerStatus, ScheduleStatus, SinkStatus, Urgency};

use crate::format;

/// A fact, with an urgency if it is a problem.
pub(super) type State = (Option<Urgency>, String);

pub(super) fn of_observer(observer: &ObserverStatus) -> State {
    let (failed, count) = (observer.journal_size(), format::count);
    match observer {
        ObserverStatus { served: false, .. } => (Some(Urgency::Stopped), "No worker".to_owned()),
        ObserverStatus { pause_cause: Some(cause), .. } => {
            (Some(Urgency::Stopped), format!("Paused: {cause}"))
        }
        ObserverStatus { trouble: Some(_), .. } => (Some(Urgency::Stopped), "Cannot go on".to_owned()),
        _ if failed > 0 && failed == observer.undeployed => {
            (Some(Urgency::Stopped), format!("{} for another release", count(failed)))
        }
        _ if failed > 0 => (Some(Urgency::Stopped), format!("{} failed", count(failed))),
        ObserverStatus { paused: false, timer: Some(rule), .. } if rule.timers.overdue > 0 => {
            (Some(Urgency::Stopped), format!("{} overdue", count(rule.timers.overdue)))
        }
        ObserverStatus { paused: true, .. } => (Some(Urgency::Slowed), "Paused".to_owned()),
        ObserverStatus { retrying: 1.., .. } => {
            (Some(Urgency::Slowed), format!("{} retrying", count(observer.retrying)))
        }
        ObserverStatus { waiting: 0, running: 1.., .. } => {
            (None, format!("{} running", count(observer.running)))
        }
        ObserverStatus { waiting: 0, held: 1.., .. } => (None, format!("{} held", count(observer.held))),
        ObserverStatus { waiting: 0, skipped: 0, .. } => (None, "Up to date".to_owned()),
        ObserverStatus { waiting: 0, .. } => {
            (None, format!("Up to date, {} skipped", count(observer.skipped)))
        }
        _ => (None, format!("{} waiting", format::estimate(observer.waiting, observer.waiting_estimated))),
    }
}

pub(super) fn of_poller(poller: &PollerStatus) -> State {
    let behind = || Some((Some(Urgency::Slowed), format!("{} behind", format::seconds(poller.long_lag()?))));
    stopped(poller.served, poller.paused, poller.trouble.is_some())
        .or_else(behind)
        .unwrap_or((None, "Up to date".to_owned()))
}

pub(super) fn of_schedule(schedule: &ScheduleStatus) -> State {
    stopped(schedule.served, schedule.paused, schedule.trouble.is_some())
        .unwrap_or((None, schedule.cron.clone()))
}

pub(super) fn of_sink(sink: &SinkStatus) -> State {
    if sink.served && sink.failed > 0 {
        return (Some(Urgency::Stopped), format!("{} refused", format::count(sink.failed)));
    }
    stopped(sink.served, sink.paused, sink.trouble.is_some()).unwrap_or_else(|| match sink.waiting {
        0 => (None, "Up to date".to_owned()),
        waiting => (None, format!("{} waiting", format::count(waiting))),
    })
}

fn stopped(is_served: bool, is_paused: bool, has_trouble: bool) -> Option<State> {
    let (urgency, text) = match (is_served, has_trouble, is_paused) {
        (false, ..) => (Urgency::Stopped, "No worker"),
        (_, true, _) => (Urgency::Stopped, "Cannot go on"),
        (.., true) => (Urgency::Slowed, "Paused"),
        _ => return None,
    };
    Some((Some(urgency), text.to_owned()))
}
