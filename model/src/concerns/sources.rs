//! The concerns of pollers and inbound routes.

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Concern, ConcernCause, ConcernSubject,
    Urgency::{Slowed, Stopped},
};
use crate::{
    Kind, PollerStatus, RefusalCause, RefusedRequests, Status,
    format::{self, counted},
};

/// For how long after the latest refusal it counts as going on. The Overview shows it for longer, but an alert must
/// resolve soon after its cause.
const REFUSAL_IS_FAULT_FOR: TimeDelta = TimeDelta::seconds(20);

pub(super) fn refused(
    subject: ConcernSubject,
    refused: &RefusedRequests,
    now: DateTime<Utc>,
) -> Option<Concern> {
    if !refused.is_recent(now) {
        return None;
    }
    // Busy, Paused and NotStored are answered with a 503, after which a sender tries again. A request that is not a
    // `POST` seldom comes from a real sender. So those causes are less urgent.
    let urgency = match refused.cause {
        RefusalCause::Busy | RefusalCause::Paused | RefusalCause::NotStored | RefusalCause::Method => Slowed,
        _ => Stopped,
    };
    let (requests, cause) = (counted(refused.count, "request"), refused.cause.description());
    let (name, age) = (subject.name().unwrap_or("The server"), format::span(refused.last, now));
    let text = format!("{name} has refused {requests} for {cause}, the latest {age} ago");
    let is_fault = !matches!(refused.cause, RefusalCause::Paused | RefusalCause::Method)
        && now - refused.last < REFUSAL_IS_FAULT_FOR;
    Some(Concern {
        is_fault,
        ..subject.concern(ConcernCause::Refused, urgency, &text).distinguished_by(refused.cause)
    })
}

pub(super) fn poller(poller: &PollerStatus, status: &Status) -> Vec<Concern> {
    let concern = |cause, urgency, state: &str| {
        let text = format!("The poller {} {state}", poller.name);
        ConcernSubject::new(Kind::Poller, &poller.name).concern(cause, urgency, &text)
    };
    let delay = match &poller.trouble {
        _ if status.lacks_code(poller.served) => {
            Some(concern(ConcernCause::Unserved, Stopped, "has no live worker"))
        }
        _ if poller.paused => Some(concern(ConcernCause::Paused, Slowed, "is paused")),
        Some(error) => Some(concern(ConcernCause::Trouble, Stopped, &format!("cannot poll: {error}"))),
        None => poller
            .lag_seconds
            .filter(|lag| {
                poller.is_working() && *lag > status.lag_limit(&poller.name).num_seconds().unsigned_abs()
            })
            .map(|lag| concern(ConcernCause::Behind, Slowed, &format!("is {} behind", format::seconds(lag)))),
    };
    let withheld = (poller.withheld_deletes > 0).then(|| {
        let deletes = counted(poller.withheld_deletes, "delete");
        let state = format!("has withheld {deletes} since its settings were edited");
        concern(ConcernCause::WithheldDeletes, Stopped, &state)
    });
    let odd_rows = poller.odd_rows.notes_by_field().map(|(field, note)| {
        concern(ConcernCause::OddRows, Slowed, &format!("has {note}")).distinguished_by(field)
    });
    // A warning has no code, and its text may hold figures that change. So its id uses its index in the list.
    let warnings = poller.warnings.iter().enumerate().map(|(index, warning)| {
        concern(ConcernCause::Warning, Slowed, &format!("warns: {warning}")).distinguished_by(index)
    });
    delay.into_iter().chain(withheld).chain(odd_rows).chain(warnings).collect()
}
