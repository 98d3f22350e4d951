//! Carries a command out on the server, and says what was done.

use std::{collections::BTreeMap, future::ready, ops::Bound, time::Duration};

use ensue::{Backfill, Error, Operator};
use ensue_model::{GenerationState, JournalFilter, Mode, Operation};

use super::{Command, PublishForm};
use crate::format::{self, Times, counted, parse_moment};

impl Command {
    /// Completes the command with what the operator typed into its form.
    pub(super) fn with_fields(mut self, fields: &BTreeMap<String, String>) -> Result<Self, String> {
        let time = |name| {
            fields.get(name).filter(|text| !text.is_empty()).map(|text| parse_moment(text)).transpose()
        };
        match &mut self {
            Self::EditAndRetry { data, .. } => *data = fields.get("data").cloned().unwrap_or_default(),
            Self::Publish(form) => *form = PublishForm::of(fields),
            Self::ResendRows { since, .. } => *since = time("since")?,
            Self::SilenceAlert { hours, .. } => {
                *hours = fields
                    .get("hours")
                    .and_then(|text| text.parse().ok())
                    .ok_or("Choose how long the silence lasts")?;
            }
            _ => {}
        }
        Ok(self)
    }

    /// Carries out the command, and returns the text that tells the operator what was done. After a publish it also
    /// returns the event's id.
    pub(super) async fn run(&self, operator: &Operator) -> Result<(String, Option<String>), Error> {
        let messages = |verb, count| match count {
            0 => Err(Error::Refused(
                "nothing was done, since someone has retried or discarded that since you saw it; look again"
                    .to_owned(),
            )),
            _ => Ok(format!("{verb} {}.", counted(count, "message"))),
        };
        let text = match self {
            Self::Publish(form) => {
                return Ok((format!("Published {}.", form.event_type), Some(form.publish(operator).await?)));
            }
            Self::SendAgain { observer, sequence, position } => {
                operator.send_again(observer, sequence, *position).await?;
                format!("Sending the event to {observer} again.{}", wait_note(operator, observer).await)
            }
            Self::Pause(name) => {
                operator.pause(name).await?;
                format!("Paused {name}.")
            }
            Self::Resume(name) => {
                operator.resume(name).await?;
                format!("Resumed {name}.")
            }
            Self::Forget(name) => {
                operator.forget(name).await?;
                format!("Forgot {name}.")
            }
            Self::SwitchMode { name, mode } => {
                operator.switch_mode(name, *mode).await?;
                format!("Switched {name} to {}.", mode.map_or("its default", Mode::as_str))
            }
            Self::Retry(filter) => {
                let operation = operator.retry(filter).await?;
                messages("Retrying", operation.total)? + &retry_wait_note(operator, &operation).await
            }
            Self::Discard(filter) => messages("Discarded", operator.discard(filter).await?.total)?,
            Self::RetryNow(filter) => {
                let text = messages("Retrying", operator.retry_now(filter).await?)?;
                text + &wait_note(operator, filter.observer.as_deref().unwrap_or_default()).await
            }
            Self::EditAndRetry { id, edits, data } => {
                let operation = operator.edit_and_retry(*id, *edits, data).await?;
                "Retrying the message with your data.".to_owned()
                    + &retry_wait_note(operator, &operation).await
            }
            Self::Backfill { name, since, until } => {
                match backfill(operator, name, (*since, *until)).spawn().await? {
                    0 => format!("Nothing to do: {name} has no such events."),
                    total => format!("Backfilling {name} with {}.", counted(total, "event")),
                }
            }
            Self::CancelBackfill(name) => {
                operator.cancel_backfill(name).await?;
                format!("Cancelled the backfill of {name}.")
            }
            Self::PollNow(name) => {
                operator.poll_now(name).await?;
                format!("Asked {name} to poll.{}", wait_note(operator, name).await)
            }
            Self::Sweep(name) => {
                operator.sweep(name).await?;
                format!("Asked {name} to sweep.{}", wait_note(operator, name).await)
            }
            Self::ConfirmDeletes(name) => {
                let count = operator.confirm_deletes(name).await?;
                format!(
                    "Asked {name} to publish {}.{}",
                    counted(count, "delete"),
                    wait_note(operator, name).await
                )
            }
            Self::ResendRows { name, since } => {
                operator.resend_rows(name, *since).await?;
                format!("Asked {name} to send its rows again.{}", wait_note(operator, name).await)
            }
            Self::Replay { name, version } => {
                let number = operator.replay(name).version(*version).await?;
                format!("Replaying {name} into generation {number}.")
            }
            Self::PauseReplay(name) => {
                operator.pause_replay(name).await?;
                format!("Paused the replay of {name}.")
            }
            Self::ResumeReplay(name) => {
                operator.resume_replay(name).await?;
                format!("Resumed the replay of {name}.")
            }
            Self::CancelReplay(name) => {
                operator.cancel_replay(name).await?;
                format!("Cancelled the replay of {name}.")
            }
            Self::Swap(name) => {
                operator.swap(name, false).await?;
                format!("Swapped {name}.")
            }
            Self::SwapWhenCaughtUp { name, wanted } => {
                operator.swap_when_caught_up(name, *wanted).await?;
                format!("{} the swap of {name}.", if *wanted { "Ordered" } else { "Called off" })
            }
            Self::Rollback(name) => {
                // Catching up may take hours, so the request does not wait. The order is stored, and workers finish it.
                let generation = operator.rollback(name).until(ready(())).await?;
                let verb = if generation.state == GenerationState::Hot { "Rolled" } else { "Rolling" };
                format!("{verb} {name} back to generation {}.", generation.number)
            }
            Self::CancelRollback(name) => {
                operator.cancel_rollback(name).await?;
                format!("Cancelled the rollback of {name}.")
            }
            Self::DropRetired(name) => {
                let count = operator.drop_retired(name).await?;
                format!("Dropped {} of {name}.", counted(count.into(), "retired generation"))
            }
            Self::ReplayKey { name, key } => {
                let outcome =
                    operator.replay_key(name, key, false).await?.map_or(", which leaves it no model", |_| "");
                let failed =
                    operator.history(name, None, key, 0, 0).await.map_or(0, |history| history.failed);
                let rest =
                    (failed > 0).then(|| format!(" It still has {}.", counted(failed, "failed event")));
                format!("Replayed the key {key} of {name}{outcome}.{}", rest.unwrap_or_default())
            }
            Self::RetrySink(name) => {
                let operation = operator.retry(&JournalFilter::observer(name)).await?;
                format!(
                    "Sending {} to {name} again.{}",
                    counted(operation.total, "model"),
                    wait_note(operator, name).await
                )
            }
            Self::FireTimer { id, shown_as } => {
                let explain = |error| explain_if_gone(error, shown_as);
                let timer = format::timer(&operator.timer(*id).await.map_err(explain)?);
                let fired = operator.fire_timer(*id).await.map_err(explain);
                let event = fired.map_err(|error| explain_if_guarded(error, &timer))?;
                // This is told as a refusal, since that stays on the page, and is shown without a script too.
                if event.duplicate {
                    return Err(Error::Refused(format!(
                        "{timer} is gone, but nothing was published, since the sequence `{}` already has an event \
                         with the id `{}` from `{}`",
                        event.sequence, event.id, event.source
                    )));
                }
                format!("Fired {timer}.")
            }
            Self::CancelTimer { id, shown_as } => {
                let explain = |error| explain_if_gone(error, shown_as);
                let timer = format::timer(&operator.timer(*id).await.map_err(explain)?);
                operator.cancel_timer(*id).await.map_err(explain)?;
                format!("Cancelled {timer}.")
            }
            Self::FireSchedule(name) => {
                operator.fire_schedule(name).await?;
                format!("Fired {name}.")
            }
            Self::SilenceAlert { id, hours } => {
                operator.silence_alert(*id, Duration::from_hours((*hours).into())).await?;
                format!("Silenced alert {id} for {}.", counted((*hours).into(), "hour"))
            }
            Self::UnsilenceAlert(id) => {
                operator.unsilence_alert(*id).await?;
                format!("Ended the silence of alert {id}.")
            }
            Self::TestAlert => {
                let alert = operator.test_alert().await?;
                format!("Raised test alert {}. {}", alert.id, operator.status().await?.alert_delivery_note())
            }
        };
        Ok((text, None))
    }
}

pub(crate) fn backfill<'a>(operator: &'a Operator, name: &str, (since, until): Times) -> Backfill<'a> {
    let times =
        (since.map_or(Bound::Unbounded, Bound::Included), until.map_or(Bound::Unbounded, Bound::Excluded));
    operator.backfill(name).times(times)
}

/// Names a timer that is gone as the page showed it. The library then knows only its id, which a row does not show.
fn explain_if_gone(error: Error, shown_as: &str) -> Error {
    match error {
        Error::NotFound(_) => Error::NotFound(format!(
            "{shown_as} is no longer pending, so nothing was done; it may have fired, or been cancelled or started anew"
        )),
        other => other,
    }
}

/// Says what has become of a timer whose event did not get past a guard. The library's errors speak only of a publish.
fn explain_if_guarded(error: Error, timer: &str) -> Error {
    let cause = match error {
        Error::Handler { handler, failure, .. } => format!("its event did not pass `{handler}`: {failure}"),
        Error::Deferred { handler, reason, .. } => format!("the guard `{handler}` cannot run now: {reason}"),
        Error::Unguarded { guard, .. } => format!(
            "the program that serves this page lacks its guard `{guard}`. Fire it from a program that has the guard. \
             If the guard is no longer deployed, forget it to lift it"
        ),
        other => return other,
    };
    Error::Refused(format!("{timer} was not fired, and is still pending, since {cause}"))
}

/// Returns a sentence to append to a command's result, if the observer, sink or poller is paused or has no worker, and
/// so cannot act on the command now. Otherwise the text is empty.
async fn wait_note(operator: &Operator, name: &str) -> String {
    let Ok(status) = operator.status().await else { return String::new() };
    let sinks =
        status.observers.iter().filter_map(|one| one.reducer.as_ref()).flat_map(|reducer| &reducer.sinks);
    let observers = status.observers.iter().map(|one| (&one.name, one.paused, one.served));
    let mut all = observers
        .chain(sinks.map(|one| (&one.name, one.paused, one.served)))
        .chain(status.pollers.iter().map(|one| (&one.name, one.paused, one.served)));
    match all.find(|(own, ..)| *own == name) {
        Some((_, true, _)) => format!(" That waits, since {name} is paused."),
        Some((_, _, false)) => format!(" That waits, since {name} has no worker."),
        _ => String::new(),
    }
}

/// Returns a sentence to append to a retry's result, if some of its messages cannot run now. The observer's status is
/// not always enough, because a retry may cover several observers, or a replay that is paused while its reducer is not.
async fn retry_wait_note(operator: &Operator, retry: &Operation) -> String {
    match wait_note(operator, retry.filter.observer.as_deref().unwrap_or_default()).await {
        text if text.is_empty() && retry.stopped > 0 => {
            format!(" {} must wait for a worker, or for a pause to end.", format::count(retry.stopped))
        }
        text => text,
    }
}
