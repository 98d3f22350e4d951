//! The `timers` command, and the text of the `timer` command.

use chrono::{DateTime, Utc};
use clap::{Args, value_parser};
use ensue::{
    Operator,
    model::{Timer, TimerFilter},
};
use ensue_model::record;

use crate::cli::{
    Output, Result,
    commands::backfill::parse_time,
    output::{listing, printable, shortened, timestamp},
};

#[derive(Args)]
pub(in crate::cli) struct TimersArgs {
    /// Only the timer with this name
    #[arg(long)]
    name: Option<String>,
    /// Only those that this timer rule has set
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Only this event type, or a pattern like `order.*`
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this stream
    #[arg(long)]
    stream: Option<String>,
    /// Only those that are due from this time on: 2025-03-01 (midnight UTC) or 2025-03-01T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<DateTime<Utc>>,
    /// Only those that are due before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<DateTime<Utc>>,
    /// List the next page, with what the page before gave
    #[arg(long, value_name = "NEXT")]
    after: Option<String>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl TimersArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { name, rule, event_type, stream, since, until, after, limit } = self;
        let filter = record!(TimerFilter { name, rule, event_type, stream, since, until });
        let mut page = operator.timers(&filter, after.as_deref(), limit).await?;
        // A search by type may end a page before it has found any, which must not read as if there were none.
        while page.timers.is_empty() && page.next.is_some() {
            let next = page.next.take();
            page = operator.timers(&filter, next.as_deref(), limit).await?;
        }
        let headings = ["ID", "DUE", "NAME", "TIMER RULE", "TYPE", "STREAM", "NOTES"];
        let text = listing(&headings, page.timers.iter().map(row)).unwrap_or("No timer matches.".to_owned());
        let more = page.next.as_ref().map(|next| format!("\n\nThe next page is --after {next}"));
        output.report(&page, text + &more.unwrap_or_default())
    }
}

pub(super) fn details(timer: &Timer) -> String {
    let overdue = if timer.overdue { ", and overdue" } else { "" };
    let facts = [
        ("Id", Some(timer.id.to_string())),
        ("Name", timer.name.clone()),
        ("Timer rule", timer.rule.clone()),
        ("Due", Some(timestamp(timer.due_at) + overdue)),
        ("Latest", timer.latest.map(timestamp)),
        ("Set", Some(timestamp(timer.set_at))),
        ("Event", Some(format!("{} {}, from {}", timer.event_type, timer.event_id, timer.source))),
        ("Sequence", Some(timer.sequence.clone())),
        ("Stream", timer.stream.clone()),
        ("Correlation id", Some(timer.correlation_id.clone())),
        ("Causation id", timer.causation_id.clone()),
        ("Data", timer.data.clone()),
    ];
    let lines = facts.into_iter().filter_map(|(name, text)| Some(format!("{name}: {}", printable(&text?))));
    Vec::from_iter(lines).join("\n")
}

fn row(timer: &Timer) -> Vec<String> {
    let cell = |text: &Option<String>| text.as_deref().map_or("-".to_owned(), shortened);
    vec![
        timer.id.to_string(),
        timestamp(timer.due_at),
        cell(&timer.name),
        cell(&timer.rule),
        shortened(&timer.event_type),
        cell(&timer.stream),
        if timer.overdue { "overdue" } else { "" }.to_owned(),
    ]
}
