//! The concerns of a reducer's sinks, its rollback and its replay.

use super::{
    Concern, ConcernCause, ConcernSubject,
    Urgency::{Ready, Slowed, Stopped},
};
use crate::{Generation, GenerationState, Kind, ReducerStatus, SinkStatus, Status};

pub(super) fn concerns(name: &str, reducer: &ReducerStatus, status: &Status) -> Vec<Concern> {
    let returning = reducer.generation(GenerationState::Retired).filter(|retired| retired.swapping);
    let cold = reducer.generation(GenerationState::Cold);
    let sinks = reducer.sinks.iter().filter_map(|one| sink(name, one, status));
    sinks
        .chain(outdated(name, reducer))
        .chain(returning.and_then(|returning| rollback(name, returning)))
        .chain(cold.and_then(|cold| replay(name, cold, returning.is_some(), status)))
        .collect()
}

fn sink(reducer: &str, sink: &SinkStatus, status: &Status) -> Option<Concern> {
    let (cause, urgency, state) = match &sink.trouble {
        _ if status.lacks_code(sink.served) => {
            (ConcernCause::Unserved, Stopped, "has no live worker".to_owned())
        }
        _ if sink.paused => (ConcernCause::Paused, Slowed, "is paused".to_owned()),
        Some(trouble) => (ConcernCause::Trouble, Stopped, format!("is behind: {trouble}")),
        None => return None,
    };
    let text = format!("The sink {} of {reducer} {state}", sink.name);
    let concern = ConcernSubject::new(Kind::Sink, &sink.name).concern(cause, urgency, &text);
    Some(Concern { reducer: Some(reducer.to_owned()), ..concern })
}

fn outdated(name: &str, reducer: &ReducerStatus) -> Option<Concern> {
    let what = reducer.outdated_part()?;
    let text = format!(
        "The hot generation of {name} was built under other {what} than the deployed ones. Replay it, or deploy its \
         {what} again"
    );
    Some(ConcernSubject::new(Kind::Reducer, name).concern(ConcernCause::Outdated, Slowed, &text))
}

fn rollback(name: &str, returning: &Generation) -> Option<Concern> {
    let why = returning.risk.as_ref().or(returning.trouble.as_ref())?;
    let text = format!("The rollback of {name} waits: {why}");
    Some(ConcernSubject::new(Kind::Reducer, name).concern(ConcernCause::RollbackWaiting, Slowed, &text))
}

fn replay(name: &str, cold: &Generation, is_rolling_back: bool, status: &Status) -> Option<Concern> {
    let (cause, urgency, state) = match (&cold.trouble, &cold.risk) {
        (Some(trouble), _) => (ConcernCause::ReplayTrouble, Slowed, format!("cannot go on ({trouble})")),
        _ if cold.paused => (ConcernCause::ReplayPaused, Slowed, "is paused".to_owned()),
        _ if status.lacks_code(cold.served) => {
            let state = match cold.definition.projection {
                Some(_) => "stands still, because no worker has the projection".to_owned(),
                None => format!("stands still, because no worker has version {}", cold.version),
            };
            (ConcernCause::ReplayUnserved, Slowed, state)
        }
        _ if !cold.caught_up || is_rolling_back => return None,
        (None, Some(risk)) => {
            (ConcernCause::SwapNeedsConsent, Slowed, format!("needs your consent to swap: {risk}"))
        }
        _ if cold.ready => (ConcernCause::SwapReady, Ready, "has caught up, and is ready to swap".to_owned()),
        _ => return None,
    };
    Some(ConcernSubject::new(Kind::Reducer, name).concern(
        cause,
        urgency,
        &format!("The replay of {name} {state}"),
    ))
}
