//! Carries a command out on the server, and says what was done.

use std::{collections::BTreeMap, future::ready, ops::Bound};

use ensue::{Error, Operator};
use ensue_model::{GenerationState, JournalFilter, Mode};

use super::Command;
use crate::format::{counted, parse_moment};

impl Command {
    /// With what the operator typed into its form.
    pub(super) fn filled(mut self, fields: &BTreeMap<String, String>) -> Result<Self, String> {
        let time = |name| {
            fields.get(name).filter(|text| !text.is_empty()).map(|text| parse_moment(text)).transpose()
        };
        match &mut self {
            Self::EditAndRetry { data, .. } => *data = fields.get("data").cloned().unwrap_or_default(),
            Self::Backfill { since, until, .. } => {
                (*since, *until) = (time("since")?.or(*since), time("until")?.or(*until));
            }
            Self::ResendRows { since, .. } => *since = time("since")?,
            _ => {}
        }
        Ok(self)
    }

    pub(super) async fn run(&self, operator: &Operator) -> Result<String, Error> {
        let messages = |verb, count| match count {
            0 => "Nothing to do: already retried or discarded.".to_owned(),
            _ => format!("{verb} {}.", counted(count, "message")),
        };
        Ok(match self {
            Self::Pause(name) => {
                operator.pause(name).await?;
                format!("Paused {name}.")
            }
            Self::Resume(name) => {
                operator.resume(name).await?;
                format!("Resumed {name}.")
            }
            Self::SwitchMode { name, mode } => {
                operator.switch_mode(name, *mode).await?;
                format!("Switched {name} to {}.", mode.map_or("its default", Mode::as_str))
            }
            Self::Retry(filter) => messages("Retrying", operator.retry(filter).await?.total),
            Self::Discard(filter) => messages("Discarded", operator.discard(filter).await?.total),
            Self::RetryNow(filter) => messages("Retrying", operator.retry_now(filter).await?),
            Self::EditAndRetry { id, edits, data } => {
                operator.edit_and_retry(*id, *edits, data).await?;
                "Retrying the message with your data.".to_owned()
            }
            Self::Backfill { name, since, until, consent } => {
                let times = (
                    since.map_or(Bound::Unbounded, Bound::Included),
                    until.map_or(Bound::Unbounded, Bound::Excluded),
                );
                match operator.backfill(name).times(times).consent(*consent).spawn().await? {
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
                format!("Asked {name} to poll.")
            }
            Self::Sweep(name) => {
                operator.sweep(name).await?;
                format!("Asked {name} to sweep.")
            }
            Self::ConfirmDeletes(name) => {
                let count = operator.confirm_deletes(name).await?;
                format!("Asked {name} to publish {}.", counted(count, "delete"))
            }
            Self::ResendRows { name, since } => {
                operator.resend_rows(name, *since).await?;
                format!("Asked {name} to send its rows again.")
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
            Self::Swap { name, consent } => {
                operator.swap(name, *consent).await?;
                format!("Swapped {name}.")
            }
            Self::SwapWhenCaughtUp { name, wanted } => {
                operator.swap_when_caught_up(name, *wanted).await?;
                format!("{} the swap of {name}.", if *wanted { "Ordered" } else { "Called off" })
            }
            Self::Rollback { name, consent } => {
                // Catching up may take hours. The order is stored, and workers finish it.
                let generation = operator.rollback(name).consent(*consent).until(ready(())).await?;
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
            Self::ReplayKey { name, key, consent } => match operator.replay_key(name, key, *consent).await? {
                Some(_) => format!("Replayed the key {key} of {name}."),
                None => format!("Replayed the key {key} of {name}, which leaves it no model."),
            },
            Self::RetrySink(name) => {
                let count = operator.retry(&JournalFilter::observer(name)).await?.total;
                format!("Sending {} to {name} again.", counted(count, "model"))
            }
        })
    }
}
