//! The concern of an erasure that gets no further.

use chrono::TimeDelta;

use super::{Concern, ConcernCause, ConcernSubject, Urgency};
use crate::{Erasure, Status, format};

/// An erasure that names no cause is reported once it has got no further for this long.
const SILENT_FOR: TimeDelta = TimeDelta::seconds(60);

pub(super) fn unfinished(erasure: &Erasure, status: &Status) -> Option<Concern> {
    let state = match &erasure.waits_for {
        Some(cause) => format!("cannot finish: {cause}"),
        None if status.at - erasure.advanced_at > SILENT_FOR => {
            let (activity, age) = (erasure.step.activity(), format::span(erasure.advanced_at, status.at));
            format!("has got no further with {activity} for {age}")
        }
        None => return None,
    };
    let text = format!("Erasure {} {state}", erasure.id);
    let concern = ConcernSubject::PROGRAM.concern(ConcernCause::ErasureWaiting, Urgency::Stopped, &text);
    Some(concern.distinguished_by(erasure.id))
}
