//! One observer's page.

use ensue_model::{Kind, ObserverStatus, TimerRuleStatus};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::{
    backfill, forget_button, messages, mode,
    observer::{notices, oldest_wait, pause_button},
};
use crate::{
    format,
    live::Live,
    pages::{guards, is_projection, not_found},
    parts::{Charts, Page, RunNotices, figure, rebuilt},
    paths,
    query::Query,
};

#[component]
pub fn QueueDetailPage() -> impl IntoView {
    let (live, params) = (Live::expect(), use_params_map());
    let find = move |name: &str| live.with(|status| status.observer(name).cloned());
    let named =
        move || params.read().get("name").map(|name| (find(&name).map(|found| summary(&found)), name));
    let was_shown = StoredValue::new(None);
    rebuilt(named, move |named| {
        let name = named.unwrap_or_default().1;
        match find(&name) {
            Some(first) => {
                was_shown.set_value(Some(name.clone()));
                page(Memo::new(move |_| find(&name).unwrap_or_else(|| first.clone())))
            }
            None if was_shown.get_value().as_ref() == Some(&name) => forgotten(name),
            None => not_found(format!("No observer is named {name}. It may have been forgotten.")),
        }
    })
}

fn forgotten(name: String) -> AnyView {
    view! {
        <Page title=name summary="It has been forgotten. Its events stay in the log.">
            <a href=paths::href(paths::QUEUES)>"Go to the queues"</a>
        </Page>
    }
    .into_any()
}

fn summary(observer: &ObserverStatus) -> String {
    let ObserverStatus { kind, sequence, events, .. } = observer;
    if let Some(rule) = &observer.timer {
        return rule_summary(rule, sequence);
    }
    if let Some(guard) = guards::guard_of_timers(observer) {
        return format!("The timers that the guard {guard} has refused.");
    }
    match kind {
        Kind::Inbound => {
            format!("An inbound source of the sequence {sequence}. Its queue holds what it has rejected.")
        }
        _ if guards::is_guard(observer) => {
            format!("A guard of {} in the sequence {sequence}.", events.join(", "))
        }
        _ if is_projection(observer) => {
            format!("A projection of {} in the sequence {sequence}.", events.join(", "))
        }
        _ => format!("A {kind} of {} in the sequence {sequence}.", events.join(", ")),
    }
}

fn rule_summary(rule: &TimerRuleStatus, sequence: &str) -> String {
    let unless = match rule.cancel.is_empty() {
        true => String::new(),
        false => format!(", unless {} comes first", rule.cancel.join(" or ")),
    };
    format!(
        "A timer rule in the sequence {sequence}. It publishes {} {} after a stream's last {}{unless}. Its queue holds \
         the events that it has yet to act on, and not its timers.",
        rule.event_type,
        format::delay(rule.after_millis),
        rule.events.join(" or ")
    )
}

fn page(observer: Memo<ObserverStatus>) -> AnyView {
    let (ObserverStatus { name, kind, .. }, summary) =
        (observer.get_untracked(), observer.with_untracked(summary));
    // A backfill of refused timers would publish those that an operator has discarded.
    let has_backfill = matches!(kind, Kind::Handler | Kind::Destination)
        && observer.with_untracked(guards::guard_of_timers).is_none();
    view! {
        <Page title=name summary within=(paths::href(paths::QUEUES), "Queues")>
            {controls(observer)}
            {guards::explanation(observer.get_untracked().name)}
            {condition(observer)}
            {totals(observer)}
            {messages::by_state(observer)}
            {has_backfill.then(|| backfill::card(observer))}
            {charts(observer)}
        </Page>
    }
    .into_any()
}

fn controls(observer: Memo<ObserverStatus>) -> AnyView {
    let ObserverStatus { name, kind, .. } = observer.get_untracked();
    let paused = Signal::derive(move || observer.read().paused);
    let generations = || view! { <a class="button" href=paths::reducer(&name)>"Generations"</a> };
    let timers = || view! { <a class="button" href=paths::timers_of(&name)>"Timers"</a> };
    view! {
        <div data-observer=name.clone()>
            <div class="actions">
                {pause_button(observer)}
                {(kind == Kind::Reducer).then(generations)}
                {(kind == Kind::Timer).then(timers)}
                <a class="button" href=Query::default().with("name", &name).href(paths::AUDIT)>"Audit"</a>
                {forget_button(observer)}
                {mode::switch(observer)}
                <RunNotices paused cause=Signal::derive(move || observer.get().pause_cause) served=Signal::derive(move || observer.read().served) />
            </div>
            {notices(observer)}
        </div>
    }
    .into_any()
}

/// Shows the observer's `when`, and how many events it has left out. An upcast that changes a type can leave events out
/// too, so the count is also shown if there is no condition. Erased events are counted apart.
fn condition(observer: Memo<ObserverStatus>) -> AnyView {
    let shown =
        move || observer.with(|one| (one.when.is_some() || one.filtered > 0).then(|| one.when.clone()));
    let line = move |when: Option<String>| {
        view! {
            <p class="quiet">
                {when.map(|when| view! { <span>"It runs only when " <code data-when>{when}</code> ". "</span> })}
                <span data-filtered>{move || format!("{} filtered.", format::counted(observer.read().filtered, "event"))}</span>
            </p>
        }
    };
    let erased =
        move || format!("{} passed over as erased.", format::counted(observer.read().erased, "event"));
    view! {
        {rebuilt(shown, move |shown: Option<Option<String>>| shown.map(line).into_any())}
        <p class="quiet" data-erased hidden=move || observer.read().erased == 0>{erased}</p>
    }
    .into_any()
}

fn totals(observer: Memo<ObserverStatus>) -> AnyView {
    let live = Live::expect();
    let total = move |id, label, hint, read: fn(&ObserverStatus, Live) -> Option<String>| {
        figure(
            id,
            label,
            hint,
            Signal::derive(move || read(&observer.read(), live).unwrap_or("–".to_owned())),
        )
    };
    view! {
        <dl class="card totals">
            {total("wait", "Oldest wait", "not counting failed and held events", oldest_wait)}
            {total("rate", "Rate", "events in the last minute", |one, _| Some(format::count(one.recent.per_minute)))}
            {total("run", "Run time", "mean of the last five minutes", |one, _| one.recent.mean_run_micros.map(format::micros))}
            {total("done", "Done", "since it was registered, without backfills", |one, _| Some(format::count(one.done)))}
        </dl>
    }
    .into_any()
}

fn charts(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.read_untracked().name.clone();
    view! { <Charts path=paths::queue_route(&name) observer=name /> }.into_any()
}
