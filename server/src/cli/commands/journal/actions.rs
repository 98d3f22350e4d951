//! The `retry`, `discard` and `edit` commands.

use std::{fs, io, path::PathBuf, time::Duration};

use chrono::{DateTime, Timelike, Utc};
use clap::Args;
use ensue::{
    Operator,
    model::{Expected, JournalFilter, MessageState, Operation, Status},
};
use indicatif::HumanCount;
use serde_json::json;

use super::FilterArgs;
use crate::cli::{
    Output, Result,
    commands::backfill::parse_time,
    output::{counted, progress},
    stop,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(in crate::cli) struct SelectionArgs {
    /// The observer, inbound source or sink
    pub(super) name: String,
    #[command(flatten)]
    filters: FilterArgs,
    /// Leave out those whose last attempt failed after this second, as `failed --causes` shows it: 2025-03-01T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    failed_until: Option<DateTime<Utc>>,
    /// Refuse if more messages match than this
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

#[derive(Args)]
pub(in crate::cli) struct RetryArgs {
    #[command(flatten)]
    pub(super) selection: SelectionArgs,
    /// Also end the wait of the matching messages that are retrying
    #[arg(long, conflicts_with = "count")]
    now: bool,
    /// Wait until workers have run them, and say how that went
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub(in crate::cli) struct DiscardArgs {
    #[command(flatten)]
    pub(super) selection: SelectionArgs,
    /// Those that wait for their next attempt, in place of the failed ones
    #[arg(long, conflicts_with = "held")]
    retrying: bool,
    /// Those behind an unfinished message of their key, in place of the failed ones
    #[arg(long)]
    held: bool,
}

#[derive(Args)]
pub(in crate::cli) struct EditArgs {
    /// The message, as `failed` lists it
    id: i64,
    /// A file with the new data as JSON, or - for standard input
    file: PathBuf,
    /// How many edits it had when you read it. If someone has made another since, yours is refused
    #[arg(long, value_name = "N", default_value_t = 0)]
    edits: u32,
}

impl SelectionArgs {
    fn into_parts(self, operator: &Operator) -> (Operator, JournalFilter) {
        let mut filter = self.filters.into_filter(Some(self.name));
        // Lists show times in whole seconds, so a time with no fraction is taken to include all of its second.
        filter.failed_until = self.failed_until.map(|time| match time.nanosecond() {
            0 => time.with_nanosecond(999_999_000).unwrap_or(time),
            _ => time,
        });
        (operator.expecting(Expected::default().count(self.count)), filter)
    }
}

impl DiscardArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let (operator, mut filter) = self.selection.into_parts(operator);
        filter.state = match (self.retrying, self.held) {
            (true, _) => Some(MessageState::Retrying),
            (_, true) => Some(MessageState::Held),
            _ if filter.id.is_some() => state_outside_journal(&operator, &filter).await?,
            _ => None,
        };
        let Operation { id, total, .. } = operator.discard(&filter).await?;
        let noun = format!("{} message", filter.state.unwrap_or(MessageState::Failed));
        let mut text = format!("Discarded {}.", counted(total, &noun));
        if total == 0 && filter.state.is_none() && !operator.retrying(&filter, None, 1).await?.is_empty() {
            text += " Some are retrying; to discard those, add --retrying.";
        }
        output.report(json!({ "discarded": total, "operation": id }), text)
    }
}

impl RetryArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let (operator, filter) = self.selection.into_parts(operator);
        let operation = operator.retry(&filter).await?;
        let mut text = format!("Retrying {}.", counted(operation.total, "failed message"));
        let mut json = json!({ "retried": operation.total, "operation": operation.id });
        if self.now {
            let hurried = operator.retry_now(&filter).await?;
            text += &format!(" Ended the wait of {}.", counted(hurried, "retrying message"));
            json["hurried"] = hurried.into();
        }
        if !self.wait {
            if operation.stopped > 0 {
                text += " They wait, since their observer is paused or has no worker.";
            }
            return output.report(json, text);
        }
        let Operation { done, failed_again, .. } = wait_until_finished(&operator, operation).await?;
        (json["done"], json["failed_again"]) = (done.into(), failed_again.into());
        output.report(
            json,
            format!("{text} Done: {}. Failed again: {}.", HumanCount(done), HumanCount(failed_again)),
        )?;
        if failed_again > 0 {
            Err("some are back in the journal; `failed --causes` says why".into())
        } else {
            Ok(())
        }
    }
}

impl EditArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let text = if self.file.as_os_str() == "-" {
            io::read_to_string(io::stdin())
        } else {
            fs::read_to_string(&self.file)
        };
        let text = text.map_err(|error| format!("cannot read {}: {error}", self.file.display()))?;
        let (id, edits) = (self.id, operator.message(self.id).await?.edits());
        if edits != self.edits {
            let made = counted(edits.into(), "edit");
            return Err(format!(
                "message {id} has had {made}; read it with `failed --id {id}`, then add --edits {edits}"
            )
            .into());
        }
        let operation = operator.edit_and_retry(id, edits, text.trim_start_matches('\u{feff}')).await?;
        output.report(
            json!({ "edited": id, "operation": operation.id }),
            format!("Retrying message {id} with that data."),
        )
    }
}

/// Returns the state of the one selected message, if it is retrying or held. So a user who gives an id need not know
/// which state the message is in.
async fn state_outside_journal(operator: &Operator, one: &JournalFilter) -> Result<Option<MessageState>> {
    if !operator.retrying(one, None, 1).await?.is_empty() {
        return Ok(Some(MessageState::Retrying));
    }
    Ok(operator.held(one, None, 1).await?.first().map(|_| MessageState::Held))
}

async fn wait_until_finished(operator: &Operator, mut operation: Operation) -> Result<Operation> {
    let (stop, bar) = (stop::on_signal()?, progress("{bar:40} {human_pos} of {human_len} messages")?);
    bar.set_length(operation.total);
    while !operation.is_finished() {
        if let Some(obstacle) = obstacle(&operator.status().await?, &operation) {
            return Err(obstacle.into());
        }
        if stop.run_until_cancelled(tokio::time::sleep(PROGRESS_INTERVAL)).await.is_none() {
            return Err(
                "the wait was interrupted; workers go on, and `operations` shows how far they are".into()
            );
        }
        operation = operator.operation(operation.id).await?;
        bar.set_position(operation.done + operation.failed_again);
    }
    Ok(operation)
}

/// Returns why a retry cannot go on at present, so that `--wait` does not wait for ever.
fn obstacle(status: &Status, operation: &Operation) -> Option<&'static str> {
    match operation.filter.observer.as_deref().and_then(|name| status.observer(name)) {
        _ if status.workers == 0 => {
            Some("no worker is running; the retry is stored, and goes on when one starts")
        }
        Some(observer) if observer.paused => {
            Some("it is paused; the retry is stored, and goes on when you resume it")
        }
        Some(observer) if !observer.served => {
            Some("no worker has it; the retry is stored, and goes on when one does")
        }
        _ if operation.stopped > 0 => Some(
            "a replay or a sink is paused or has no worker; the retry is stored, and goes on when that does",
        ),
        _ => None,
    }
}
