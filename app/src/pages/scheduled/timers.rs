//! The timers that have yet to fire, a page at a time, in the order in which they are due.

use ensue_model::{Status, Timer, TimerFilter, TimerPage, record};
use leptos::prelude::*;

use super::{actions, detail, due};
use crate::{
    command::{Refusal, Subject},
    format,
    live::{Connection, Live},
    parts::{
        Commands, Empty, Field, FilterForm, RefusalOf, keyed, loaded, paging, preview, rebuilt,
        still_while_asking,
    },
    paths, queries,
    query::Query,
};

fn filter_of(query: &Query) -> Result<TimerFilter, String> {
    let (since, until) = format::parse_times(query.get("since"), query.get("until"))?;
    Ok(record!(TimerFilter {
        name: query.get("name"),
        rule: query.get("rule"),
        event_type: query.get("type"),
        stream: query.get("stream"),
        since,
        until,
    }))
}

pub(super) fn section() -> AnyView {
    let (live, commands, query) = (Live::expect(), Commands::expect(), Query::current());
    // The counts are no reason to read the list again, since on a busy system they change with every status.
    let changes = Memo::new(move |_| (live.slow_tick(), commands.answered()));
    let page = Resource::new(
        move || (filter_of(&query.read()), query.read().get::<String>("after"), changes.get()),
        async |(filter, after, _)| queries::timers(filter.map_err(Refusal::of_input)?, after).await,
    );
    let opened = move |id: Option<i64>| id.map_or(().into_any(), |id| detail::panel(id, changes));
    let without_rule = Memo::new(move |_| live.with(|status| status.timers.clone()));
    view! {
        <div class="line section" id="timers">
            <h2>"Timers"</h2>
            <span class="quiet" data-pending>{move || live.with(total)}</span>
        </div>
        {due::overdue_notice(without_rule)}
        <FilterForm path=paths::TIMERS keeps=&[]>
            <Field name="name" label="Name" />
            <Field name="rule" label="Rule" />
            <Field name="type" label="Type, or order.*" />
            <Field name="stream" label="Stream" />
            <Field name="since" label="From (UTC)" kind="datetime-local" />
            <Field name="until" label="Until (UTC)" kind="datetime-local" />
            <button class="button">"Filter"</button>
            <a class="button" href=paths::href(paths::TIMERS) hidden=move || query.get().without(&["timer"]) == Query::default()>
                "Clear"
            </a>
        </FilterForm>
        <div class="beside">
            <section class="card">{loaded(page, list)}</section>
            {rebuilt(move || query.read().get::<i64>("timer"), opened)}
        </div>
        // The usual reason for a refusal is that the timer has gone, and its row with it. So the refusal floats.
        <div class="toasts"><RefusalOf subject=Subject::Timers /></div>
    }
    .into_any()
}

/// Counts the timers of all rules and of none.
fn total(status: &Status) -> String {
    let of_rules = status.observers.iter().filter_map(|one| one.timer.as_ref()).map(|rule| &rule.timers);
    let (count, is_cut) = of_rules
        .chain([&status.timers])
        .fold((0, false), |(count, is_cut), one| (count + one.pending, is_cut || one.pending_cut));
    format!("{} pending in all", format::at_least(count, is_cut))
}

/// Returns a link that opens or closes a timer. Without a script the page loads anew, and must scroll back to the
/// timers. With one, it stays where it is.
pub(super) fn link_in_place(live: Live, query: &Query) -> String {
    query.href(if live.connection() == Connection::Off { paths::TIMERS } else { paths::SCHEDULED })
}

fn list(latest: Signal<TimerPage>) -> AnyView {
    let (page, query) = (still_while_asking(latest), Query::current());
    let timers = Signal::derive(move || page.get().timers);
    let advice = move || {
        let query = query.get().without(&["timer"]);
        if page.read().next.is_some() {
            "None of the timers searched so far matches. Go on to the later ones."
        } else if query.get::<String>("after").is_some() {
            "No later timer matches, but earlier ones may. Go to the first."
        } else if query != Query::default() {
            "No timer matches. One that has fired or been cancelled is no longer listed."
        } else {
            "A timer publishes one event later, unless it is cancelled. Set one from your application, by SQL or \
             through the API, or add a timer rule."
        }
    };
    view! {
        <Show when=move || !timers.read().is_empty() fallback=move || view! { <Empty title="No timers">{advice}</Empty> }>
            <ul class="list timers" aria-label="Timers">{keyed(timers, |timer| timer.id, row)}</ul>
        </Show>
        {paging(paths::TIMERS.to_owned(), "after", Signal::derive(move || page.get().next), ["First", "Later"])}
    }
    .into_any()
}

/// Renders a timer's row. A named timer keeps its id when it is replaced, so all but the id can change.
fn row(timer: Memo<Timer>) -> AnyView {
    let (live, query, id) = (Live::expect(), Query::current(), timer.read_untracked().id);
    let is_open = move || query.read().get::<i64>("timer") == Some(id);
    view! {
        <li data-row data-timer=id class:opened=is_open>
            <a class="summary" href=move || link_in_place(live, &query.get().with("timer", id)) data-noscroll>
                {rebuilt(move || timer.get(), summary)}
            </a>
            <span class="note aside">{rebuilt(move || timer.get(), |timer: Timer| due::of_timer(&timer))}</span>
            {actions::buttons("row", timer)}
        </li>
    }
    .into_any()
}

fn summary(Timer { name, rule, event_type, stream, data, data_cut, .. }: Timer) -> AnyView {
    let origin = name.map(|name| format!("named {name}")).or(rule.map(|rule| format!("set by {rule}")));
    view! {
        <span class="line">
            <span class="name">{event_type}</span>
            {stream.map(|stream| view! { <span class="quiet">{stream}</span> })}
            {origin.map(|origin| view! { <span class="note">{origin}</span> })}
        </span>
        {preview(data, data_cut, false)}
    }
    .into_any()
}
