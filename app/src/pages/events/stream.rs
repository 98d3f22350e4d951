//! One stream's page: its events, its models, its timers and its failures.

use ensue_model::{EventFilter, EventPage, FailedMessage, StreamModel, StreamStory, Timer, TimerFilter};
use leptos::prelude::*;

use super::sequence_of;
use crate::{
    command::Refusal,
    format,
    live::Live,
    pages::{not_found, scheduled::due},
    parts::{Page, Paging, data_view, keyed, loaded, preview, prose, rebuilt},
    paths, queries,
    query::Query,
};

type StreamData = (StreamStory, EventPage, Vec<Timer>);

#[component]
pub fn StreamPage() -> impl IntoView {
    let query = Query::current();
    rebuilt(
        move || query.with(|query| Some((sequence_of(query), query.get::<String>("stream")?))),
        |place| place.map_or_else(|| not_found("This address names no stream.".to_owned()), page),
    )
}

fn page((sequence, stream): (String, String)) -> AnyView {
    let (live, query) = (Live::expect(), Query::current());
    let (title, summary) = (stream.clone(), format!("A stream in the sequence {sequence}."));
    let within = (paths::in_sequence(&sequence).href(paths::EVENTS), "Events");
    let data = Resource::new(
        move || (query.read().get("before"), live.slow_tick()),
        move |(before, _)| read(sequence.clone(), stream.clone(), before),
    );
    view! { <Page title summary within>{loaded(data, content)}</Page> }.into_any()
}

async fn read(sequence: String, stream: String, before: Option<i64>) -> Result<StreamData, Refusal> {
    let story = queries::stream(sequence.clone(), stream.clone()).await?;
    let events = queries::events(EventFilter::default().sequence(&sequence).stream(&stream), before).await?;
    let mut timers = queries::timers(TimerFilter::default().stream(stream), None).await?.timers;
    timers.retain(|timer| timer.sequence == sequence);
    Ok((story, events, timers))
}

fn content(data: Signal<StreamData>) -> AnyView {
    let events = Signal::derive(move || data.read().1.events.clone());
    let models = Signal::derive(move || data.read().0.models.clone());
    let failed = Signal::derive(move || data.read().0.failed.clone());
    let timers = Signal::derive(move || data.read().2.clone());
    let card = |title: &'static str, rows: AnyView, is_empty: Signal<bool>, nothing: &'static str| {
        view! {
            <section class="card" aria-label=title>
                <h2 class="card-title">{title}</h2>
                <ul class="list">{rows}</ul>
                <p class="nothing" hidden=move || !is_empty.get()>{nothing}</p>
            </section>
        }
    };
    view! {
        <div class="halves">
            <section class="card" aria-label="Events">
                <h2 class="card-title">{move || format::counted(data.read().0.version.unsigned_abs(), "event")}</h2>
                <ul class="list">{keyed(events, |event| event.position, |event| super::row(event, None))}</ul>
                <p class="nothing" hidden=move || !events.read().is_empty()>"The log has none of them any more."</p>
                <Paging path=paths::STREAM parameter="before" next=Signal::derive(move || data.read().1.next) labels=["Newest", "Older"] />
            </section>
            <div class="stack">
                {card("Failed messages", keyed(failed, |message| message.id, failure), Signal::derive(move || failed.read().is_empty()), "Nothing of this stream is in the journal.")}
                {card("Timers", keyed(timers, |timer| timer.id, timer), Signal::derive(move || timers.read().is_empty()), "No timer is set for this stream.")}
                {card("Models", keyed(models, |one| format!("{} {}", one.reducer, one.model.key), model), Signal::derive(move || models.read().is_empty()), "No reducer has a model for this stream.")}
            </div>
        </div>
    }
    .into_any()
}

fn failure(message: Memo<FailedMessage>) -> AnyView {
    let first = message.get_untracked();
    view! {
        <li>
            <a class="summary" href=paths::message(&first.observer, first.id)>
                <span class="line"><span class="name">{first.observer.clone()}</span> <span class="quiet">{first.event_type}</span></span>
                <span class="cause">{move || message.read().attempts.last().map(|attempt| prose(&attempt.message))}</span>
            </a>
        </li>
    }
    .into_any()
}

fn timer(timer: Memo<Timer>) -> AnyView {
    let row = |timer: Timer| {
        let due = due::of_timer(&timer);
        view! {
            <a class="summary" href=Query::default().with("timer", timer.id).href(paths::TIMERS)>
                <span class="line"><span class="name">{timer.event_type}</span> <span class="quiet">{timer.name.or(timer.rule)}</span></span>
                {preview(timer.data, timer.data_cut, false)}
            </a>
            <span class="note aside">{due}</span>
        }
        .into_any()
    };
    view! { <li>{rebuilt(move || timer.get(), row)}</li> }.into_any()
}

fn model(one: Memo<StreamModel>) -> AnyView {
    let StreamModel { reducer, model, .. } = one.get_untracked();
    view! {
        <li>
            <a class="summary line" href=paths::model(&reducer, &model.key)>
                <span class="name">{reducer.clone()}</span> " " <span class="quiet">{model.key.clone()}</span>
            </a>
            {rebuilt(move || one.get().model.json, data_view)}
        </li>
    }
    .into_any()
}
