//! The catalogue of event types, and one type's own page.

use ensue_model::{Catalogue, EventType, EventTypeDetail, SeenField, TypePublisher, UnmatchedFilter};
use leptos::prelude::*;

use super::sequence_of;
use crate::{
    format,
    live::Live,
    parts::{Ago, Empty, Page, event_data, fact, keyed, loaded, name_link, prose, rebuilt},
    paths::{self, DEFAULT_SEQUENCE},
    queries,
    query::Query,
};

/// How many names a row of the catalogue lists. A type's own page has them all.
const MOST_NAMES: usize = 6;

#[component]
pub fn TypesPage() -> impl IntoView {
    let query = Query::current();
    rebuilt(
        move || query.with(|query| Some((sequence_of(query), query.get::<String>("type")?))),
        |chosen| chosen.map_or_else(catalogue_page, type_page),
    )
}

fn catalogue_page() -> AnyView {
    let live = Live::expect();
    let catalogue = Resource::new(move || live.slow_tick(), |_| queries::catalogue());
    view! {
        <Page title="Event types" summary="What is published, by whom, how often, and who takes it.">{loaded(catalogue, table)}</Page>
    }
    .into_any()
}

fn table(catalogue: Signal<Catalogue>) -> AnyView {
    let types = Signal::derive(move || catalogue.read().types.clone());
    let gaps = move || {
        let text = match *catalogue.read() {
            Catalogue { uncounted: count @ 1.., .. } => {
                format!(
                    "A worker has yet to count {}, so this list may lack types.",
                    format::counted(count, "event")
                )
            }
            Catalogue { unlisted: count @ 1.., .. } => {
                format!(
                    "A sequence has over 1,000 types, and those of {} are not listed.",
                    format::counted(count, "event")
                )
            }
            _ => return None,
        };
        Some(view! { <p class="caution">{text}</p> })
    };
    let nothing = || view! { <Empty title="No event types">"Each type appears here when its first event is published."</Empty> };
    view! {
        {gaps}
        {rebuilt(move || catalogue.read().unmatched.clone(), unmatched)}
        <section class="card">
            <Show when=move || !types.read().is_empty() fallback=nothing>
                <table class="plain types" aria-label="Event types">
                    <thead>
                        <tr>
                            <th scope="col">"Type"</th>
                            <th scope="col" class="count">"Rate"</th>
                            <th scope="col" class="count">"In all"</th>
                            <th scope="col" class="count">"Last seen"</th>
                            <th scope="col">"Published by"</th>
                            <th scope="col">"Taken by"</th>
                        </tr>
                    </thead>
                    <tbody>{keyed(types, |one| format!("{} {}", one.sequence, one.name), row)}</tbody>
                </table>
            </Show>
        </section>
    }
    .into_any()
}

fn unmatched(filters: Vec<UnmatchedFilter>) -> AnyView {
    let item = |filter: UnmatchedFilter| {
        let hint = filter
            .hint()
            .unwrap_or_else(|| "Check its spelling, unless its first event is yet to come.".to_owned());
        view! {
            <li data-urgency="slowed">
                <p>{name_link(filter.observer)} " follows " <code>{filter.pattern}</code> ", which no event has matched. " {prose(&hint)}</p>
            </li>
        }
    };
    let list = || view! { <ul class="card concerns" aria-label="Unmatched filters">{filters.iter().cloned().map(item).collect_view()}</ul> };
    (!filters.is_empty()).then(list).into_any()
}

fn row(one: Memo<EventType>) -> AnyView {
    let EventType { sequence, name, .. } = one.get_untracked();
    view! {
        <tr data-row data-type=name.clone()>
            <th scope="row">
                <a class="name" href=paths::event_type(&sequence, &name)>{name.clone()}</a>
                {(sequence != DEFAULT_SEQUENCE).then(|| view! { " " <span class="note">{format!("in {sequence}")}</span> })}
            </th>
            <td class="count">{move || rate(&one.read())}</td>
            <td class="count" data-label="in all">{move || format::count(one.read().counts.total)}</td>
            <td class="count quiet">{last_seen(one)}</td>
            <td data-label="From">{publishers(one, MOST_NAMES)}</td>
            <td data-label="To">{takers(one, MOST_NAMES)}</td>
        </tr>
    }
    .into_any()
}

fn rate(one: &EventType) -> String {
    one.counts.rate().unwrap_or("–".to_owned())
}

fn last_seen(one: Memo<EventType>) -> AnyView {
    rebuilt(
        move || one.read().last_seen,
        |at| at.map_or("never".into_any(), |at| view! { <Ago at /> }.into_any()),
    )
}

fn publishers(one: Memo<EventType>, most: usize) -> AnyView {
    let name = |(name, is_registered): (String, bool)| match is_registered {
        true => name_link(name),
        false if name.is_empty() => view! { <span>"other sources"</span> }.into_any(),
        false => view! { <span>{name}</span> }.into_any(),
    };
    let all = move || {
        Vec::from_iter(
            one.read()
                .publishers
                .iter()
                .map(|TypePublisher { name, kind, .. }| (name.clone(), kind.is_some())),
        )
    };
    rebuilt(all, move |all| names(all.into_iter().map(name), most))
}

fn takers(one: Memo<EventType>, most: usize) -> AnyView {
    rebuilt(
        move || one.with(|one| (one.is_untaken(), one.takers.clone())),
        move |(is_untaken, takers)| match is_untaken {
            true => view! { <span class="badge warning">"Nobody takes it"</span> }.into_any(),
            false => names(takers.into_iter().map(name_link), most),
        },
    )
}

fn names(all: impl ExactSizeIterator<Item = AnyView>, most: usize) -> AnyView {
    let more = all.len().checked_sub(most).filter(|more| *more > 0);
    let more = more.map(|more| view! { <span class="quiet">{format!("and {more} more")}</span> });
    view! { <span class="line names">{all.take(most).collect_view()} {more}</span> }.into_any()
}

fn type_page((sequence, name): (String, String)) -> AnyView {
    let live = Live::expect();
    let (title, summary) = (name.clone(), format!("A type of event in the sequence {sequence}."));
    let detail =
        Resource::new(move || live.slow_tick(), move |_| queries::event_type(sequence.clone(), name.clone()));
    view! { <Page title summary within=(paths::href(paths::TYPES), "Event types")>{loaded(detail, type_detail)}</Page> }.into_any()
}

fn type_detail(detail: Signal<EventTypeDetail>) -> AnyView {
    let one = Memo::new(move |_| detail.read().event_type.clone());
    // The sample stays the one that the page was opened with, so that it can be read, folded and copied.
    let EventTypeDetail { event_type: EventType { sequence, name, .. }, sample, .. } = detail.get_untracked();
    let of_type = paths::in_sequence(&sequence).with("type", &name);
    let like = sample.as_ref().map(|sample| sample.position);
    let sample = sample.map(|event| {
        let place = format!("Event {}", format::position(event.position));
        view! {
            <section class="card padded" aria-label="Sample">
                <div class="toolbar"><h2>"A sample"</h2> <a class="note" href=paths::event(&event.sequence, event.position)>{place}</a></div>
                {event_data(event.data, event.is_binary)}
            </section>
        }
    });
    view! {
        <div class="halves">
            <div class="stack">
                <section class="card padded" aria-label="Figures">
                    <div class="actions">
                        <a class="button" href=of_type.href(paths::EVENTS)>"See its events"</a>
                        <a class="button" href=crate::pages::map::href_of_type(&sequence, &name)>"Show on the map"</a>
                        <a class="button" href=of_type.clone().with_any("like", like).href(paths::PUBLISH)>"Publish one"</a>
                    </div>
                    <dl class="facts">
                        {fact("Rate", move || rate(&one.read()))}
                        {fact("In all", move || format::count(one.read().counts.total))}
                        {fact("Last seen", last_seen(one))}
                        {fact("Published by", publishers(one, usize::MAX))}
                        {fact("Taken by", takers(one, usize::MAX))}
                    </dl>
                </section>
                {rebuilt(move || detail.with(|detail| (detail.fields.clone(), detail.sampled)), fields)}
            </div>
            {sample}
        </div>
    }
    .into_any()
}

fn fields((fields, sampled): (Vec<SeenField>, u32)) -> AnyView {
    let row = move |SeenField { path, kinds, events, .. }| {
        let share = if events == sampled { "all".to_owned() } else { format!("{events} of {sampled}") };
        view! { <tr><th scope="row"><code>{path}</code></th> <td class="quiet">{kinds.join(" or ")}</td> <td class="count quiet">{share}</td></tr> }
    };
    let is_empty = fields.is_empty();
    view! {
        <section class="card" aria-label="Fields">
            <div class="toolbar card-title">
                <h2>"Fields"</h2>
                <span class="note">{format!("Seen in the latest {}", format::counted(sampled.into(), "event"))}</span>
            </div>
            <table class="plain" hidden=is_empty>
                <thead><tr><th scope="col">"Field"</th> <th scope="col">"Values"</th> <th scope="col" class="count">"Events with it"</th></tr></thead>
                <tbody>{fields.into_iter().map(row).collect_view()}</tbody>
            </table>
            <p class="nothing" hidden=!is_empty>"None of them has a field."</p>
        </section>
    }
    .into_any()
}
