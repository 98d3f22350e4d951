//! Decides what follows a run of an event: nothing, a retry after a wait, or the journal.

use std::time::{Duration, Instant};

use crate::{
    Failure,
    error::failure::Reaction,
    runtime::{
        Message, Observer, RunOutcome,
        lanes::Tally,
        queue::{RowState, checkpoint::FailedAttempt},
        schedule::Verdict,
    },
};

/// Applies the observer's retry policy to the outcome of one event.
pub(super) fn decide(observer: &Observer, message: &Message, outcome: &RunOutcome) -> Verdict {
    let done = Tally { done: 1, ..Tally::default() };
    match outcome {
        RunOutcome::Done => Verdict::Finished { has_receipt: false, tally: done },
        RunOutcome::Receipted => Verdict::Finished { has_receipt: true, tally: done },
        RunOutcome::Skipped => {
            Verdict::Finished { has_receipt: false, tally: Tally { skipped: 1, ..Tally::default() } }
        }
        RunOutcome::Erased => {
            Verdict::Finished { has_receipt: false, tally: Tally { erased: 1, ..Tally::default() } }
        }
        RunOutcome::NotRun => Verdict::NotRun,
        RunOutcome::Undeployed { holds_key } => Verdict::Undeployed { holds_key: *holds_key },
        RunOutcome::Failed(Failure { reaction: Reaction::Later(delay), .. }, _) => {
            Verdict::Unfinished { state: RowState::Retrying(*delay), attempt: None }
        }
        RunOutcome::Failed(failure, took) => after_failure(observer, message, failure, *took),
    }
}

fn after_failure(observer: &Observer, message: &Message, failure: &Failure, took: Duration) -> Verdict {
    let Observer { name, policy, options, .. } = observer;
    let wait = options.retry.wait(message.attempts + 1, failure).filter(|_| policy.retries);
    let text = failure.excerpt();
    let event = message.event.meta.id();
    match wait {
        Some(wait) => {
            tracing::debug!(observer = name, event, "failed, and will be retried in {wait:.1?}: {text}")
        }
        None => tracing::warn!(observer = name, event, "failed, and is in the journal: {text}"),
    }
    let attempt = FailedAttempt {
        position: message.position(),
        took,
        ended: Some(Instant::now()),
        event_type: message.stored_type().to_owned(),
        class: failure.class,
        message: text,
        cause: failure.masked(),
        status: failure.status(),
        answer: failure.answer.as_ref().map(|answer| answer.excerpt.clone()),
        backtrace: failure.backtrace.clone(),
    };
    Verdict::Unfinished { state: wait.map_or(RowState::Failed, RowState::Retrying), attempt: Some(attempt) }
}
