//! One timer with all of its data, beside the list.

use ensue_model::Timer;
use leptos::prelude::*;

use super::{actions, due, timers::link_in_place};
use crate::{
    format,
    live::Live,
    parts::{Empty, event_data, fact, keyed, loaded, name_link, rebuilt, still_while_asking},
    paths, queries,
    query::Query,
};

/// Renders the timer with this id, and reads it again whenever `changes` does.
pub(super) fn panel(id: i64, changes: Memo<(i64, usize)>) -> AnyView {
    let (live, query) = (Live::expect(), Query::current());
    let found = Resource::new(move || changes.get(), move |_| queries::timer(id));
    view! {
        <aside class="card padded detail" aria-label="Timer">
            <a class="button close" href=move || link_in_place(live, &query.get().without(&["timer"])) data-noscroll>
                "Close"
            </a>
            {loaded(found, content)}
        </aside>
    }
    .into_any()
}

fn content(latest: Signal<Option<Timer>>) -> AnyView {
    let found = still_while_asking(latest);
    let listed = Signal::derive(move || Vec::from_iter(found.get()));
    view! {
        {keyed(listed, |timer| timer.id, detail)}
        <Show when=move || found.read().is_none()>
            <Empty title="No longer pending">
                "No timer has this id now. It has fired, or been cancelled or started anew."
            </Empty>
        </Show>
    }
    .into_any()
}

fn detail(timer: Memo<Timer>) -> AnyView {
    view! {
        <h2>{move || timer.get().event_type}</h2>
        {rebuilt(move || timer.get(), facts)}
        {actions::buttons("detail", timer)}
        {rebuilt(move || timer.get().data, |data| event_data(data, false))}
    }
    .into_any()
}

fn facts(timer: Timer) -> AnyView {
    let code = |text: String| view! { <code>{text}</code> }.into_any();
    let events = |search: Query, name: &str, value: String| {
        let href = search.with(name, &value).href(paths::EVENTS);
        view! { <a href=href><code>{value}</code></a> }.into_any()
    };
    let (due, in_sequence) = (due::of_timer(&timer), Query::default().with("sequence", &timer.sequence));
    let due_at = move || format!("{}, ", format::moment(timer.due_at));
    let lines = [
        Some(fact("Id", timer.id.to_string())),
        timer.name.map(|name| fact("Name", code(name))),
        timer.rule.map(|rule| fact("Rule", name_link(rule))),
        Some(fact("Due", view! { {due_at} {due} })),
        timer.latest.map(|latest| fact("At the latest", move || format::moment(latest))),
        Some(fact("Set", move || format::moment(timer.set_at))),
        Some(fact("Sequence", timer.sequence)),
        timer.stream.map(|stream| fact("Stream", events(in_sequence, "stream", stream))),
        Some(fact("Event id", code(timer.event_id))),
        Some(fact("Source", code(timer.source))),
        Some(fact("Correlation id", events(Query::default(), "correlation", timer.correlation_id))),
        timer.causation_id.map(|id| fact("Causation id", code(id))),
    ];
    view! { <dl class="facts">{lines.into_iter().flatten().collect_view()}</dl> }.into_any()
}
