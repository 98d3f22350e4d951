//! The log, newest first, and the pages for one event, for one stream, for the types and for publishing.

mod publish;
mod story;
mod stream;
mod timeline;
mod types;

use ensue_model::{EventFilter, EventPage, LoggedEvent, SequenceStatus, record};
use leptos::prelude::*;
pub(crate) use publish::PublishPage;
pub(crate) use story::EventDetailPage;
pub(crate) use stream::StreamPage;
pub(crate) use types::TypesPage;

use super::DEFAULT_SEQUENCE;
use crate::{
    command::Refusal,
    format,
    live::{Connection, Live},
    parts::{
        Ago, Chip, Empty, Field, FilterForm, Findings, Page, Paging, continued_search, event_summary, keyed,
        loaded, rebuilt,
    },
    paths, queries,
    query::Query,
};

#[component]
pub fn EventsPage() -> impl IntoView {
    view! {
        <Page title="Events" summary="The log, newest first.">
            <Log />
        </Page>
    }
}

fn sequence_of(query: &Query) -> String {
    query.get("sequence").unwrap_or(DEFAULT_SEQUENCE.to_owned())
}

fn filter_of(query: &Query) -> Result<EventFilter, String> {
    let (since, until) = format::parse_times(query.get("since"), query.get("until"))?;
    let correlation_id = query.get::<String>("correlation");
    Ok(record!(EventFilter {
        // A chain of events may run through several sequences, so a search by correlation id covers them all.
        sequence: query.get("sequence").filter(|_| correlation_id.is_none()),
        event_type: query.get("type"),
        stream: query.get("stream"),
        id: query.get("id"),
        correlation_id,
        since,
        until,
        condition: query.get("where"),
    }))
}

#[component]
fn Log() -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    let sequences = Signal::derive(move || live.with(|status| status.sequences.clone()));
    let is_everywhere = Memo::new(move |_| query.read().get::<String>("correlation").is_some());
    let head = Memo::new(move |_| {
        let chosen = sequence_of(&query.read());
        let searched = |sequence: &&SequenceStatus| is_everywhere.get() || sequence.name == chosen;
        sequences.read().iter().filter(searched).map(|sequence| sequence.head).sum::<i64>()
    });
    let before = Memo::new(move |_| query.read().get::<i64>("before"));
    let has_condition = Memo::new(move |_| query.read().get::<String>("where").is_some());
    // A search by a condition does not follow the log, since each new event would start it anew.
    let follows = move || before.get().is_none() && !has_condition.get();
    let page = Resource::new(
        move || (filter_of(&query.read()), before.get(), follows().then(|| head.get())),
        async |(filter, before, _)| queries::events(filter.map_err(Refusal::of_input)?, before).await,
    );
    let chip = move |sequence: Memo<SequenceStatus>| {
        let label = sequence.read_untracked().name.clone();
        let href = Query::default().with("sequence", &label).href(paths::EVENTS);
        let chosen =
            Signal::derive(move || is_everywhere.get() || sequence_of(&query.read()) == sequence.read().name);
        view! { <Chip href label chosen count=Signal::derive(move || format::position(sequence.read().head)) /> }.into_any()
    };
    let tail = move || {
        query.get().with_any("before", before.get().is_none().then(|| head.get() + 1)).href(paths::EVENTS)
    };
    let clear = move || Query::default().with_any("sequence", query.read().get::<String>("sequence"));
    view! {
        <div class="toolbar">
            <nav class="chips" aria-label="Sequences">{keyed(sequences, |sequence| sequence.name.clone(), chip)}</nav>
            <div class="actions" hidden=move || live.connection() == Connection::Off || is_everywhere.get() || has_condition.get()>
                <span class="note">{move || before.get().is_none().then_some("New events appear as they arrive.")}</span>
                <a class="button" href=tail data-noscroll>{move || if before.get().is_none() { "Hold still" } else { "Follow" }}</a>
            </div>
        </div>
        <FilterForm path=paths::EVENTS keeps=&["sequence"]>
            <Field name="type" label="Type, or order.*" />
            <Field name="stream" label="Stream" />
            <Field name="id" label="Event id" />
            <Field name="correlation" label="Correlation id" />
            <Field name="since" label="From (UTC)" kind="datetime-local" />
            <Field name="until" label="Until (UTC)" kind="datetime-local" />
            <div class="condition"><Field name="where" label="Condition, like data.order == 1042" /></div>
            <button class="button">"Filter"</button>
            <a class="button" href=move || clear().href(paths::EVENTS) hidden=move || query.get().without(&["before"]) == clear()>
                "Clear"
            </a>
        </FilterForm>
        <section class="card">{loaded(page, move |page| found(page, head))}</section>
    }
    .into_any()
}

fn findings(page: EventPage) -> Findings<LoggedEvent> {
    Findings { rows: page.events, next: page.next, search: page.search.unwrap_or_default() }
}

fn found(page: Signal<EventPage>, head: Memo<i64>) -> AnyView {
    let (first, query) = (Signal::derive(move || findings(page.get())), Query::current());
    rebuilt(
        move || page.read().search.is_some(),
        move |has_condition| {
            if !has_condition {
                return list(first, head);
            }
            let step = move |before| {
                let filter = filter_of(&query.read()).map_err(Refusal::of_input);
                Box::pin(async move { queries::events(filter?, Some(before)).await.map(findings) }) as _
            };
            let share = move |all: &Findings<_>| 1.0 - all.next.unwrap_or(0) as f64 / (head.get() + 1) as f64;
            let (all, progress) = continued_search(first, step, share);
            view! { {progress} {list(all, head)} }.into_any()
        },
    )
}

fn list(page: Signal<Findings<LoggedEvent>>, head: Memo<i64>) -> AnyView {
    let events = Signal::derive(move || page.get().rows);
    let (next, query) = (Memo::new(move |_| page.read().next), Query::current());
    let advice = move || match (head.get(), next.get()) {
        (0, _) if sequence_of(&query.read()) != DEFAULT_SEQUENCE => {
            "No sequence of that name has any. Check the name.".to_owned()
        }
        (0, _) => "Publish one from your application, by SQL, or with ensue import.".to_owned(),
        (_, Some(next)) => {
            format!(
                "The search has come down to position {}. Older events may match.",
                format::position(next)
            )
        }
        _ if query.read().get::<i64>("before").is_some() => "No older event matches.".to_owned(),
        _ => "No event matches. Clear a filter, or try another sequence.".to_owned(),
    };
    view! {
        <Show when=move || !events.read().is_empty() fallback=move || view! { <Empty title="No events">{advice}</Empty> }>
            <ul class="list" aria-label="Events">
                {keyed(events, |event| format!("{} {}", event.sequence, event.position), move |event| row(event, Some(query)))}
            </ul>
        </Show>
        <Paging path=paths::EVENTS parameter="before" next labels=["Newest", "Older"] />
    }
    .into_any()
}

/// Renders an event in a list. `search` is the query of the log that the event's page will link back to.
fn row(event: Memo<LoggedEvent>, search: Option<Memo<Query>>) -> AnyView {
    let event = event.get_untracked();
    let (position, time) = (event.position, event.time);
    let sequence =
        if event.sequence == DEFAULT_SEQUENCE { String::new() } else { format!("{} ", event.sequence) };
    view! {
        <li data-row data-position=position>
            {event_summary(event, (), search)}
            <div class="note aside"><p><Ago at=time /></p> <p>{format!("{sequence}#{}", format::position(position))}</p></div>
        </li>
    }
    .into_any()
}
