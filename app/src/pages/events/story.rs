//! One event's page: its content, what each observer did with it, and its causes and effects.

use ensue_model::{
    Edit, EventStory, FailureClass, GenerationState, Handling, Kind, LoggedEvent, MessageState, Outcome,
    Relative, UpcastEvent,
};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::timeline::timeline_card;
use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    pages::{guards::GuardRole, is_projection, not_found},
    parts::{
        Ago, Commands, ConfirmedButton, Page, RefusalOf, data_change, data_view, erased_badge, event_data,
        fact, keyed, loaded, prose, rebuilt, timeline,
    },
    paths::{self, in_sequence},
    queries,
    query::Query,
};

#[component]
pub fn EventDetailPage() -> impl IntoView {
    let params = use_params_map();
    let place = move || {
        params.with(|params| {
            Some((params.get("sequence")?, params.get("position")?.parse().ok().filter(|at| *at > 0)?))
        })
    };
    rebuilt(place, |place: Option<(String, i64)>| match place {
        Some((sequence, position)) => page(sequence, position),
        None => not_found("An event's position is a whole number, from 1.".to_owned()),
    })
}

fn page(sequence: String, position: i64) -> AnyView {
    let live = Live::expect();
    let (title, summary) =
        (format!("Event {}", format::position(position)), format!("In the sequence {sequence}."));
    // A list's links to events carry the list's query, so that the link back can restore the search.
    let search = Some(Query::current().get_untracked()).filter(|search| *search != Query::default());
    let within = (search.unwrap_or_else(|| in_sequence(&sequence)).href(paths::EVENTS), "Events");
    let body = move || {
        let commands = Commands::expect();
        let changes = move || (live.slow_tick(), commands.answered());
        loaded(Resource::new(changes, move |_| queries::story(sequence.clone(), position)), content)
    };
    view! { <Page title summary within>{body()}</Page> }.into_any()
}

fn content(story: Signal<EventStory>) -> AnyView {
    let EventStory { event, attributes, .. } = story.get_untracked();
    let outcomes = Signal::derive(move || story.get().outcomes);
    let this = (event.sequence.clone(), event.position);
    let is_binary = event.is_binary;
    let upcast =
        move |upcast: Option<UpcastEvent>| upcast.map(|upcast| upcast_card(upcast, is_binary)).into_any();
    view! {
        {timeline_card(story)}
        <div class="halves">
            <div class="stack">
                {event_card(event, attributes)}
                {rebuilt(move || story.with(|story| story.upcast.clone()), upcast)}
            </div>
            <div class="stack">
                <section class="card" aria-label="Observers">
                    <h2 class="card-title">"What observers did"</h2>
                    <ul class="list">{keyed(outcomes, |outcome| format!("{} {}", outcome.observer, pass_name(outcome)), move |one| outcome(one, story))}</ul>
                    <p class="empty" hidden=move || !outcomes.read().is_empty()>"No observer matches this event."</p>
                </section>
                <section class="card" aria-label="Causes and effects">
                    <h2 class="card-title">"Causes and effects"</h2>
                    {rebuilt(move || story.with(|story| (story.tree.clone(), story.tree_cut)), move |all| tree(all, &this))}
                </section>
            </div>
        </div>
    }
    .into_any()
}

fn event_card(event: LoggedEvent, attributes: Option<String>) -> AnyView {
    let search = |name, value: String| {
        let href = in_sequence(&event.sequence).with(name, &value).href(paths::EVENTS);
        view! { <a href=href><code>{value}</code></a> }
    };
    let version = event.version.map(|version| format!(", version {}", format::position(version)));
    view! {
        <section class="card padded" aria-label="Event">
            <h2><a href=paths::event_type(&event.sequence, &event.event_type)>{event.event_type.clone()}</a></h2>
            <dl class="facts">
                {event.stream.clone().map(|stream| fact("Stream", view! { <a href=paths::stream(&event.sequence, &stream)><code>{stream.clone()}</code></a> {version} }))}
                {fact("Id", view! { <code>{event.id.clone()}</code> })}
                {fact("Source", view! { <code>{event.source.clone()}</code> })}
                {fact("Correlation id", search("correlation", event.correlation_id.clone()))}
                {event.causation_id.clone().map(|id| fact("Causation id", view! { <code>{id}</code> }))}
                {fact("Happened", move || format::moment(event.time))}
                {fact("Recorded", move || format::moment(event.recorded_at))}
            </dl>
            {event_data(event.data.clone(), event.is_binary)}
            {event.erased.map(|erased| view! { <p class="line">{erased_badge(Some(erased))}</p> })}
            {attributes.map(|attributes| view! { <h3>"Other attributes"</h3> {data_view(attributes)} })}
        </section>
    }
    .into_any()
}

/// Renders the shape in which observers read the event, or why the upcasts cannot give it one.
fn upcast_card(UpcastEvent { event_type, data, error, .. }: UpcastEvent, is_binary: bool) -> AnyView {
    let body = match error {
        Some(error) => {
            let text = format::sentence(&format!("The event has no new shape, because {error}"));
            view! { <p class="refusal">{prose(&text)}</p> }.into_any()
        }
        None => view! {
            <p class="quiet">
                "Observers read the event in this shape, except a destination that keeps the stored one. The stored \
                event, above, never changes."
            </p>
            <dl class="facts">{fact("Type", view! { <code>{event_type}</code> })}</dl>
            {event_data(data, is_binary)}
        }
        .into_any(),
    };
    view! { <section class="card padded" aria-label="After the upcasts"><h2>"After the upcasts"</h2> {body}</section> }
        .into_any()
}

fn outcome(outcome: Memo<Outcome>, story: Signal<EventStory>) -> AnyView {
    let (observer, pass) = outcome.with_untracked(|outcome| (outcome.observer.clone(), pass_name(outcome)));
    let href = move || {
        let Outcome { observer, handling, message, generation_state, .. } = outcome.get();
        match (handling, message) {
            (Handling::Failed, Some(id)) => paths::message(&observer, id),
            // A reducer's queue page shows only the hot generation, so other generations link to the reducer's card.
            _ if generation_state.is_some_and(|state| state != GenerationState::Hot) => {
                paths::reducer(&observer)
            }
            _ => paths::queue(&observer, handling.as_str().parse::<MessageState>().ok()),
        }
    };
    let has_rules =
        untrack(|| Live::expect().with(|status| status.observer(&observer).is_some_and(is_projection)));
    let badge = move || match outcome.read().handling {
        Handling::Done if outcome.read().edit.is_some() => ("badge hot", "Done, as edited"),
        Handling::Done => ("badge hot", "Done"),
        Handling::Failed if is_undeployed(&outcome.read()) => ("badge warning", "Waits for another release"),
        Handling::Failed => ("badge danger", "Failed"),
        Handling::Retrying => ("badge warning", "Retrying"),
        Handling::Held => ("badge warning", "Held"),
        Handling::Running => ("badge cold", "Running"),
        Handling::Waiting => ("badge", "Waiting"),
        Handling::Discarded => ("badge", "Discarded"),
        Handling::Erased => ("badge", "Erased"),
        Handling::Skipped if has_rules => ("badge", "Skipped: no key or no rule"),
        Handling::Skipped => ("badge", "Skipped: no key"),
        Handling::Filtered => ("badge", "Filtered"),
        Handling::Earlier => ("badge", "Before its start"),
        other => ("badge", other.as_str()),
    };
    view! {
        <li data-row data-outcome=observer.clone()>
            <div class="line"><a class="name" href=href>{observer.clone()}</a> <span class="quiet">{pass}</span></div>
            {send_again(outcome, story)}
            <span class=move || badge().0 data-handling>{move || badge().1}</span>
            <RefusalOf subject=Subject::Named(observer.clone()) />
            {rebuilt(move || outcome.get().edit, move |edit| edit.map(|edit| edited(edit, story)).into_any())}
            {rebuilt(move || outcome.get().attempts, |all| if all.is_empty() { ().into_any() } else { timeline(all) })}
        </li>
    }
    .into_any()
}

/// Names the observer's pass over the log that an outcome belongs to, like `backfill 2` or `cold generation 3`.
pub(super) fn pass_name(outcome: &Outcome) -> String {
    match (outcome.backfill, outcome.generation.zip(outcome.generation_state)) {
        (Some(number), _) => format!("backfill {number}"),
        (_, Some((number, state))) if state != GenerationState::Hot => format!("{state} generation {number}"),
        _ => outcome.kind.noun().to_owned(),
    }
}

/// Renders the button that sends the event again, for the live work of a handler or a destination.
fn send_again(outcome: Memo<Outcome>, story: Signal<EventStory>) -> AnyView {
    let Outcome { observer, kind, backfill, .. } = outcome.get_untracked();
    let is_guard = Live::expect().with(|status| status.observer(&observer).and_then(GuardRole::of).is_some());
    if !matches!(kind, Kind::Handler | Kind::Destination) || backfill.is_some() || is_guard {
        return ().into_any();
    }
    let LoggedEvent { sequence, position, .. } = story.get_untracked().event;
    let is_finished = move || matches!(outcome.read().handling, Handling::Done | Handling::Discarded);
    let effect = match kind {
        Kind::Handler => "Its effects happen again.",
        _ => "It keeps its id, so a receiver that remembers ids will take it for a repeat.",
    };
    view! {
        <div hidden=move || !is_finished()>
            <ConfirmedButton
                id=format!("send-again-{observer}")
                command=Command::SendAgain { observer: observer.clone(), sequence, position }
                label="Send again"
                question=format!("Send this event to {observer} again?")
                consequence=format!("{effect} It runs outside its key's order, and no other observer gets it.")
                answer="Send it"
            />
        </div>
    }
    .into_any()
}

fn edited(edit: Edit, story: Signal<EventStory>) -> AnyView {
    let change = data_change(story.read().event.data.as_deref(), &edit.data);
    view! { <div class="edit"><p class="note">{format!("As edited by {}, ", edit.by)} <Ago at=edit.at /></p> {change}</div> }
        .into_any()
}

fn is_undeployed(outcome: &Outcome) -> bool {
    outcome.attempts.last().is_some_and(|attempt| attempt.class == FailureClass::Undeployed)
}

fn tree((relatives, is_cut): (Vec<Relative>, bool), this: &(String, i64)) -> AnyView {
    if relatives.len() == 1 {
        return view! { <p class="empty">"No event in the log caused this one, or follows from it."</p> }
            .into_any();
    }
    let search = Query::current().read_untracked().suffix();
    let branch = |Relative { depth, event, .. }| {
        let is_this = (&event.sequence, event.position) == (&this.0, this.1);
        view! {
            <li style=format!("--depth:{}", depth.min(8)) class:branch=depth != 0>
                <a class="line" href={paths::event(&event.sequence, event.position) + &search} aria-current=is_this.then_some("page")>
                    <span class="name">{event.event_type}</span>
                    <span class="quiet">{event.stream}</span>
                    {is_this.then(|| view! { <span class="badge">"This event"</span> })}
                </a>
            </li>
        }
    };
    view! {
        <ol class="tree">{relatives.into_iter().map(branch).collect_view()}</ol>
        {is_cut.then(|| view! { <p class="empty">"There are more. Follow the correlation id to see them all."</p> })}
    }
    .into_any()
}
