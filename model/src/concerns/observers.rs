//! The concerns that any observer's queue can have.

use super::{
    Concern, ConcernCause, ConcernSubject,
    Urgency::{self, Slowed, Stopped},
};
use crate::{
    Kind, ObserverStatus, ReducerStatus, Status,
    format::{self, counted},
};

/// A concern's cause, urgency and text, before it is given its subject.
type Finding = (ConcernCause, Urgency, String);

pub(super) fn concerns(observer: &ObserverStatus, status: &Status) -> impl Iterator<Item = Concern> {
    let subject = ConcernSubject::new(observer.kind, &observer.name);
    let findings = [delay(observer, status), undeployed(observer), failures(observer), backfill(observer)];
    // Only a delivery closes a destination's breaker, so with nothing left to deliver the receiver may well be back.
    let is_idle =
        observer.kind == Kind::Destination && observer.waiting + observer.running + observer.retrying == 0;
    findings.into_iter().flatten().map(move |(cause, urgency, text)| {
        let concern = subject.concern(cause, urgency, &text);
        Concern { is_fault: concern.is_fault && !(cause == ConcernCause::Trouble && is_idle), ..concern }
    })
}

/// Finds why the queue has stopped or is late. Only the first reason is given, since it explains the later ones.
fn delay(observer: &ObserverStatus, status: &Status) -> Option<Finding> {
    let name = &observer.name;
    let waiting = match observer.waiting {
        0 => String::new(),
        count => format!(", with {} waiting", format::estimate(count, observer.waiting_estimated)),
    };
    Some(if let Some(hot) = observer.reducer.as_ref().and_then(ReducerStatus::stranded) {
        let text = format!("{name} stands still, because version {} is no longer deployed", hot.version);
        (ConcernCause::Stranded, Stopped, text)
    } else if status.lacks_code(observer.served) {
        let guard = observer.handler.as_ref().and_then(|handler| handler.guard.as_ref());
        let text = match guard {
            Some(_) => format!(
                "No live worker has the guard {name}, which still holds. Start one that has it, or forget it to lift it"
            ),
            None => {
                format!("No live worker has the code of {name}{waiting}. Start one that has, or forget it")
            }
        };
        (ConcernCause::Unserved, Stopped, text)
    } else if let Some(cause) = &observer.pause_cause {
        let text =
            format!("{name} is paused{waiting}, because {cause}. Fix its URL or the receiver, and resume it");
        (ConcernCause::PausedByReceiver, Stopped, text)
    } else if observer.paused {
        (ConcernCause::Paused, Slowed, format!("{name} is paused{waiting}"))
    } else if let Some(trouble) = &observer.trouble {
        (ConcernCause::Trouble, Stopped, format!("{name} cannot go on{waiting} ({trouble})"))
    } else {
        let since = observer
            .waiting_since
            .filter(|since| observer.served && status.at - *since > status.lag_limit(name))?;
        let span = format::span(since, status.at);
        let text = match observer.retrying {
            0 => format!("{name} is {span} behind{waiting}"),
            count => {
                format!("{name} is retrying {}, and its oldest wait is {span}", counted(count, "message"))
            }
        };
        (ConcernCause::Behind, Slowed, text)
    })
}

fn undeployed(observer: &ObserverStatus) -> Option<Finding> {
    let text = format!("{} has {}{}", observer.name, observer.undeployed_note()?, held(observer));
    Some((ConcernCause::Undeployed, Stopped, text))
}

/// Reports the messages in the journal, or else the retrying messages if they hold up others. Messages that wait for
/// another release are left out, because `undeployed` reports them.
fn failures(observer: &ObserverStatus) -> Option<Finding> {
    let (name, held) = (&observer.name, held(observer));
    if let failed @ 1.. = observer.journal_size().saturating_sub(observer.undeployed) {
        let elsewhere = match observer.journal_size() - observer.failed {
            0 => String::new(),
            count => format!(" ({} in a replay or a rollback)", format::count(count)),
        };
        let text = format!("{name} has {}{elsewhere}{held}", counted(failed, "failed message"));
        return Some((ConcernCause::Failed, Stopped, text));
    }
    (observer.retrying > 0 && observer.held > 0 && observer.trouble.is_none()).then(|| {
        let text = format!("{name} has {} to try again{held}", counted(observer.retrying, "message"));
        (ConcernCause::Retrying, Slowed, text)
    })
}

fn backfill(observer: &ObserverStatus) -> Option<Finding> {
    observer.backfill.as_ref().filter(|backfill| !backfill.running)?;
    Some((
        ConcernCause::BackfillInterrupted,
        Slowed,
        format!("A backfill of {} was interrupted", observer.name),
    ))
}

/// Returns a clause about the held messages to append to a text, or nothing if there are none.
fn held(observer: &ObserverStatus) -> String {
    match observer.held {
        0 => String::new(),
        count => format!(", and {} held up", counted(count, "later one")),
    }
}
