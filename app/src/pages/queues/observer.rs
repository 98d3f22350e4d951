//! One observer's row in the table on the Queues page.

use ensue_model::{MessageState, ObserverStatus};
use leptos::prelude::*;

use super::mode;
use crate::{
    command::Subject,
    format,
    live::Live,
    pages::guards,
    parts::{PauseButton, RefusalOf, RunNotices, Sparkline, Trouble, rebuilt},
    paths,
};

pub(super) fn count_text(observer: &ObserverStatus, state: MessageState) -> String {
    format::estimate(observer.count(state), state == MessageState::Waiting && observer.waiting_estimated)
}

/// Returns how long the oldest event has waited, if that is two seconds or more. Every event waits for a moment, so
/// showing shorter waits would only make the page flicker.
pub(super) fn oldest_wait(observer: &ObserverStatus, live: Live) -> Option<String> {
    let (since, now) = (observer.waiting_since?, live.now()?);
    ((now - since).num_seconds() >= 2).then(|| format::span(since, now))
}

pub(super) fn row(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.read_untracked().name.clone();
    let paused = Signal::derive(move || observer.read().paused);
    let run_time =
        move || observer.read().recent.mean_run_micros.map(|mean| format!("{} each", format::micros(mean)));
    view! {
        <tr data-row data-observer=name.clone()>
            <th scope="row">
                <div class="line">
                    <a class="name" href=paths::queue(&name, None)>{name.clone()}</a>
                    <span class="quiet">{move || observer.with(guards::noun)}</span>
                    <RunNotices paused cause=Signal::derive(move || observer.get().pause_cause) served=Signal::derive(move || observer.read().served) />
                    <span class="badge cold" hidden=move || observer.read().backfill.is_none()>"Backfill"</span>
                </div>
                <code class="preview">{move || observer.with(event_types)}</code>
                {notices(observer)}
            </th>
            {MessageState::ALL.map(|state| count(observer, state))}
            <td class="rate">
                <Sparkline counts=Signal::derive(move || observer.get().recent.done) />
                <div>
                    <p>{move || format::rate(observer.read().recent.per_minute)}</p>
                    <p class="note">{run_time}</p>
                </div>
            </td>
            <td class="mode">{mode::switch(observer)}</td>
            <td class="control">{pause_button(observer)}</td>
        </tr>
    }
    .into_any()
}

/// Renders Pause or Resume, except for a guard, which cannot be paused.
pub(super) fn pause_button(observer: Memo<ObserverStatus>) -> AnyView {
    let button = move |is_guard: bool| {
        if is_guard {
            return ().into_any();
        }
        let (name, paused) = (observer.get_untracked().name, Signal::derive(move || observer.read().paused));
        view! { <PauseButton name paused /> }.into_any()
    };
    rebuilt(move || observer.with(guards::is_guard), button)
}

/// Lists the event types that the observer reads. A timer rule's are told apart by what they do to a timer.
fn event_types(observer: &ObserverStatus) -> String {
    match observer.timer.as_ref().filter(|rule| !rule.cancel.is_empty()) {
        Some(rule) => format!("{}; cancelled by {}", rule.events.join(", "), rule.cancel.join(", ")),
        None => observer.events.join(", "),
    }
}

/// Shows what is stopping the observer, and why the latest command on it was refused.
pub(super) fn notices(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.read_untracked().name.clone();
    let version = Memo::new(move |_| Some(observer.read().reducer.as_ref()?.stranded()?.version));
    let href = paths::reducer(&name);
    let stranded = move || {
        let text = format!("It stands still, because version {} is no longer deployed. ", version.get()?);
        Some(view! { <p class="caution" data-stranded>{text} <a href=href.clone()>"Replay it"</a></p> })
    };
    view! {
        {stranded}
        <Trouble text=Memo::new(move |_| observer.get().trouble) />
        <RefusalOf subject=Subject::Named(name) />
    }
    .into_any()
}

fn count(observer: Memo<ObserverStatus>, state: MessageState) -> AnyView {
    let (live, name) = (Live::expect(), observer.read_untracked().name.clone());
    let href = if state == MessageState::Failed {
        paths::failed_of(&name)
    } else {
        paths::queue(&name, Some(state))
    };
    let is_waiting = state == MessageState::Waiting;
    let estimated = move || is_waiting && observer.read().waiting_estimated;
    let wait = move || {
        let observer = observer.read();
        let longest_first = [MessageState::Retrying, MessageState::Running, MessageState::Waiting];
        let oldest = longest_first.into_iter().find(|state| observer.count(*state) > 0);
        oldest_wait(&observer, live).filter(|_| oldest == Some(state)).map(|wait| format!("for {wait}"))
    };
    view! {
        <td
            class="count"
            class:zero=move || observer.read().count(state) == 0
            data-count=state.as_str()
            title=move || estimated().then_some("Estimated from a sample of the backlog")
        >
            <a href=href>{move || count_text(&observer.read(), state)}</a>
            <p class="note">{wait}</p>
        </td>
    }
    .into_any()
}
