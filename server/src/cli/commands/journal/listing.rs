//! The `failed` and `operations` commands.

use clap::{Args, value_parser};
use ensue::{
    Operator,
    model::{Attempt, Cause, FailedMessage, JournalFilter, Operation},
};
use indicatif::HumanCount;
use serde_json::json;

use super::{super::events::note_undecided, FilterArgs};
use crate::cli::{
    Output, Result,
    output::{listing, printable, shortened, table, timestamp},
};

#[derive(Args)]
pub(in crate::cli) struct FailedArgs {
    /// The observer [default: all]
    name: Option<String>,
    #[command(flatten)]
    filters: FilterArgs,
    /// Only those of whose events this expression is true, like `data.order == 1042`
    #[arg(long = "where", value_name = "EXPRESSION", conflicts_with_all = ["causes", "retrying", "held"])]
    condition: Option<String>,
    /// Group them by cause
    #[arg(long, conflicts_with_all = ["retrying", "held", "before"])]
    causes: bool,
    /// List those that wait for their next attempt, in place of the journal
    #[arg(long)]
    retrying: bool,
    /// List those behind an unfinished message of their key, in place of the journal
    #[arg(long, conflicts_with = "retrying")]
    held: bool,
    /// List those older than this id
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl FailedArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let filter = self.filters.into_filter(self.name);
        if self.causes {
            let causes = operator.causes(&filter, self.limit).await?;
            let text = listing(&["COUNT", "OBSERVER", "CLASS", "LAST", "CAUSE"], causes.iter().map(cause));
            return output
                .report(json!({ "causes": causes }), text.unwrap_or("No message matches.".to_owned()));
        }
        let mut messages = match (self.retrying, self.held) {
            _ if let Some(condition) = &self.condition => {
                search(operator, &filter, condition, (self.before, self.limit)).await?
            }
            (true, _) => operator.retrying(&filter, self.before, self.limit).await?,
            (_, true) => operator.held(&filter, self.before, self.limit).await?,
            _ => operator.failed(&filter, self.before, self.limit).await?,
        };
        let text = match (filter.id, &mut messages[..]) {
            (Some(id), [message]) => {
                if !self.retrying && !self.held {
                    *message = operator.message(id).await?;
                }
                Some(details(message))
            }
            _ => listing(&["ID", "OBSERVER", "KEY", "TYPE", "HELD", "LAST ERROR"], messages.iter().map(row)),
        };
        let last = messages.last().filter(|_| messages.len() == self.limit as usize && filter.id.is_none());
        let more = last.map(|last| format!("\n\nThe next page is --before {}", last.id)).unwrap_or_default();
        output
            .report(json!({ "messages": messages }), text.unwrap_or("No message matches.".to_owned()) + &more)
    }
}

/// Searches on until it has a page of messages, or has come to the journal's end.
async fn search(
    operator: &Operator,
    filter: &JournalFilter,
    condition: &str,
    (mut before, limit): (Option<i64>, u32),
) -> Result<Vec<FailedMessage>> {
    let (mut messages, mut steps) = (Vec::new(), Vec::new());
    while steps.is_empty() || before.is_some() && messages.len() < limit as usize {
        let page = operator.search_failed(filter, condition, before, limit - messages.len() as u32).await?;
        messages.extend(page.messages);
        steps.push(page.search);
        before = page.next;
    }
    note_undecided(&steps);
    Ok(messages)
}

pub(super) async fn operations(operator: &Operator, output: Output) -> Result {
    let operations = operator.operations(20).await?;
    let headings = ["WHEN", "WHO", "WHAT", "TOTAL", "DONE", "FAILED AGAIN", "STOPPED"];
    let text = listing(&headings, operations.iter().map(operation));
    output.report(
        json!({ "operations": operations }),
        text.unwrap_or("Nothing has been retried or discarded.".to_owned()),
    )
}

fn cause(Cause { observer, class, cause, count, last, .. }: &Cause) -> Vec<String> {
    vec![HumanCount(*count).to_string(), observer.clone(), class.to_string(), timestamp(*last), cause.clone()]
}

fn row(message: &FailedMessage) -> Vec<String> {
    let FailedMessage { id, observer, key, event_type, held, attempts, .. } = message;
    let error = attempts.last().map(|attempt| shortened(&attempt.message)).unwrap_or_default();
    vec![
        id.to_string(),
        message.backfill.map_or(observer.clone(), |number| format!("{observer} (backfill {number})")),
        key.clone().unwrap_or_default(),
        event_type.clone(),
        held.to_string(),
        error,
    ]
}

fn details(message: &FailedMessage) -> String {
    let edit = message.edit.as_ref().map(|edit| format!("{} by {}: {}", edit.number, edit.by, edit.data));
    let facts = [
        ("Observer", Some(message.observer.clone())),
        (
            "Event",
            Some(format!("{} {}, at position {}", message.event_type, message.event_id, message.position)),
        ),
        ("Key", message.key.as_ref().map(|key| format!("{key}, with {} held behind it", message.held))),
        ("Next attempt", message.due_at.map(timestamp)),
        ("Data", message.data.clone()),
        ("Edit", edit),
    ];
    let facts = facts.into_iter().filter_map(|(name, text)| Some(format!("{name}: {}\n", printable(&text?))));
    let attempt = |Attempt { at, micros, class, message, answer, .. }: &Attempt| {
        let answer = answer.iter().filter(|answer| !answer.is_empty()).map(|answer| format!(": {answer}"));
        vec![
            timestamp(*at),
            format!("{} ms", micros / 1000),
            class.to_string(),
            message.clone() + &String::from_iter(answer),
        ]
    };
    let attempts = table(message.attempts.iter().map(attempt)).trim_fmt();
    let mut text = format!("{}\n{attempts}", String::from_iter(facts));
    if let Some(backtrace) = message.attempts.last().and_then(|attempt| attempt.backtrace.as_ref()) {
        text += "\n\nThe last attempt's backtrace:";
        text.extend(backtrace.lines().map(|line| format!("\n{}", printable(line))));
    }
    text
}

fn operation(operation: &Operation) -> Vec<String> {
    let Operation { remedy, filter, by, at, total, done, failed_again, stopped, .. } = operation;
    let what =
        filter.id.map_or_else(|| format!("{remedy} all {filter}"), |id| format!("{remedy} message {id}"));
    [
        vec![timestamp(*at), by.clone(), what],
        [total, done, failed_again, stopped].map(|count| HumanCount(*count).to_string()).to_vec(),
    ]
    .concat()
}
