//! The commands that search the log, list its types, and send an event again.

use clap::{Args, Subcommand, value_parser};
use ensue::{
    Operator, Registration,
    model::{EventFilter, EventType, EventTypeDetail, LoggedEvent, SearchStep},
};
use ensue_model::record;
use indicatif::HumanCount;
use serde_json::json;

use crate::cli::{
    Output, Result,
    output::{self, counted, listing, printable, shortened, timestamp},
};

#[derive(Subcommand)]
pub(in crate::cli) enum EventCommand {
    /// List events, newest first, or search them by their data
    Events(EventsArgs),
    /// List the types of event with who publishes and who takes each, or show one type's fields
    Types(TypesArgs),
    /// Have a handler or a destination run one event again
    SendAgain(SendAgainArgs),
}

#[derive(Args)]
pub(in crate::cli) struct EventsArgs {
    /// Only those of which this expression is true, like `data.order == 1042`
    #[arg(long = "where", value_name = "EXPRESSION")]
    condition: Option<String>,
    /// Only this event type, or a pattern like `order.*`
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this stream
    #[arg(long)]
    stream: Option<String>,
    /// Only the events with this id
    #[arg(long)]
    id: Option<String>,
    /// The sequence
    #[arg(long, default_value = "main")]
    sequence: String,
    /// List those before this position
    #[arg(long, value_name = "POSITION")]
    before: Option<i64>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..=1000))]
    limit: u32,
}

#[derive(Args)]
pub(in crate::cli) struct TypesArgs {
    /// One type, to show its fields and a sample
    #[arg(value_name = "TYPE")]
    name: Option<String>,
    /// The sequence of that type
    #[arg(long, default_value = "main", requires = "name")]
    sequence: String,
}

#[derive(Args)]
pub(in crate::cli) struct SendAgainArgs {
    /// The handler or the destination
    name: String,
    /// The event's position
    position: i64,
    /// The event's sequence
    #[arg(long, default_value = "main")]
    sequence: String,
}

impl EventCommand {
    pub(super) fn registration(&self) -> Registration {
        match self {
            // These are not read-only, because they may have to give events their positions.
            Self::Events(_) | Self::Types(_) => Registration::Existing(None),
            Self::SendAgain(again) => Registration::Existing(Some(again.name.clone())),
        }
    }

    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self {
            Self::Events(events) => events.perform(operator, output).await,
            Self::Types(TypesArgs { name: None, .. }) => types(operator, output).await,
            Self::Types(TypesArgs { name: Some(name), sequence }) => {
                let detail = operator.event_type(&sequence, &name).await?;
                output.report(&detail, type_details(&detail))
            }
            Self::SendAgain(SendAgainArgs { name, position, sequence }) => {
                operator.send_again(&name, &sequence, position).await?;
                let text = format!("A worker will run the event at position {position} on {name} again.");
                output.report(json!({ "observer": name, "sequence": sequence, "position": position }), text)
            }
        }
    }
}

impl EventsArgs {
    async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { condition, event_type, stream, id, sequence, mut before, limit } = self;
        let rest = EventFilter::default().sequence(sequence).into();
        let filter = record!(EventFilter { condition, event_type, stream, id, ..rest });
        let (mut events, mut steps, progress) =
            (Vec::new(), Vec::new(), output::progress("Searched down to position {human_pos}")?);
        loop {
            let page = operator.events(&filter, before, limit - events.len() as u32).await?;
            events.extend(page.events);
            steps.extend(page.search);
            before = page.next;
            match before.filter(|_| events.len() < limit as usize) {
                Some(position) => progress.set_position(position.unsigned_abs()),
                None => break,
            }
        }
        drop(progress);
        note_undecided(&steps);
        let text = listing(&["POSITION", "TIME", "TYPE", "STREAM", "DATA"], events.iter().map(event_row));
        let more = before.map(|next| format!("\n\nThe next page is --before {next}")).unwrap_or_default();
        output.report(
            json!({ "events": events, "next": before }),
            text.unwrap_or("No event matches.".to_owned()) + &more,
        )
    }
}

/// Says how often a search's condition gave an error, if it ever did.
pub(super) fn note_undecided(steps: &[SearchStep]) {
    if let Some(error) = steps.iter().find_map(|step| step.error.as_ref()) {
        let events = counted(steps.iter().map(|step| step.undecided).sum(), "event");
        output::note(format_args!(
            "The condition gave an error for {events}, which count as not matching: {}",
            printable(error)
        ));
    }
}

fn event_row(event: &LoggedEvent) -> Vec<String> {
    let [stream, data] =
        [&event.stream, &event.data].map(|text| shortened(text.as_deref().unwrap_or_default()));
    vec![event.position.to_string(), timestamp(event.time), event.event_type.clone(), stream, data]
}

async fn types(operator: &Operator, output: Output) -> Result {
    let catalogue = operator.catalogue().await?;
    let headings = ["SEQUENCE", "TYPE", "RATE", "TOTAL", "LAST SEEN", "PUBLISHED BY", "TAKEN BY"];
    let table = listing(&headings, catalogue.types.iter().map(type_row));
    let mut notes = Vec::from_iter(catalogue.unmatched.iter().map(|filter| {
        let hint = filter.hint().map(|hint| format!(" {hint}")).unwrap_or_default();
        printable(&format!(
            "{} follows `{}`, which no event has matched.{hint}",
            filter.observer, filter.pattern
        ))
    }));
    let gaps = [
        (catalogue.uncounted, "that a worker has yet to count"),
        (catalogue.unlisted, "in a sequence with over 1,000 types"),
    ];
    for (count, why) in gaps.into_iter().filter(|(count, _)| *count > 0) {
        notes.push(format!("This list leaves out {} {why}.", counted(count, "event")));
    }
    let text = table.unwrap_or("No event has been published.".to_owned());
    output.report(&catalogue, format!("{text}\n\n{}", notes.join("\n")).trim_end())
}

fn type_row(one: &EventType) -> Vec<String> {
    vec![
        one.sequence.clone(),
        one.name.clone(),
        one.counts.rate().unwrap_or_default(),
        HumanCount(one.counts.total).to_string(),
        one.last_seen.map_or("never".to_owned(), timestamp),
        shortened(&Vec::from_iter(one.publishers.iter().map(|publisher| publisher.name.as_str())).join(", ")),
        if one.is_untaken() { "nobody".to_owned() } else { shortened(&one.takers.join(", ")) },
    ]
}

fn type_details(EventTypeDetail { fields, sampled, sample, .. }: &EventTypeDetail) -> String {
    let rows = fields.iter().map(|field| {
        vec![field.path.clone(), field.kinds.join(" or "), format!("{} of {sampled}", field.events)]
    });
    let table = listing(&["FIELD", "VALUES", "EVENTS"], rows)
        .unwrap_or("Its latest events have no fields.".to_owned());
    let sample = sample.as_ref().and_then(|event| Some((event.position, printable(event.data.as_ref()?))));
    table
        + &sample
            .map(|(position, data)| format!("\n\nThe data at position {position}: {data}"))
            .unwrap_or_default()
}
