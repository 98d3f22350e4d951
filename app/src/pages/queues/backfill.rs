//! The card that runs a handler or a destination over past events. The events are counted first, and only the counted
//! ones are run.

use ensue_model::{BackfillStatus, Expected, ObserverStatus, Preview};
use leptos::prelude::*;

use crate::{
    command::{Command, Refusal, Subject},
    format::{self, Times},
    parts::{
        Ago, CommandButton, Commands, ConfirmedButton, Field, FilterForm, RefusalOf, consequence_list,
        loaded, rebuilt,
    },
    paths, queries,
    query::Query,
};

pub(super) fn card(observer: Memo<ObserverStatus>) -> AnyView {
    let (name, commands) = (observer.get_untracked().name, Commands::expect());
    // The range stays in the URL after its backfill has begun. This flag keeps the range from being counted again until
    // the operator asks.
    let has_begun = RwSignal::new(false);
    Effect::new(move |_| {
        matches!(commands.done(), Some((_, Subject::Backfill(_)))).then(|| has_begun.set(true))
    });
    let stage = move |unfinished: Option<(u32, bool)>| match unfinished {
        None => offer(observer, has_begun),
        Some((number, running)) => under_way(observer, number, running),
    };
    view! {
        <section class="card backfill" id="backfill" aria-label="Backfill">
            {rebuilt(move || observer.get().backfill.map(|backfill| (backfill.number, backfill.running)), stage)}
            <RefusalOf subject=Subject::Backfill(name) />
        </section>
    }
    .into_any()
}

/// Renders the form that counts a new backfill's events, and the result of the last backfill.
fn offer(observer: Memo<ObserverStatus>, has_begun: RwSignal<bool>) -> AnyView {
    let (name, query, asked) = (observer.get_untracked().name, Query::current(), RwSignal::new(0));
    let wanted = move || {
        let query = query.read();
        query.get::<String>("backfill").filter(|_| !has_begun.get())?;
        Some((format::parse_times(query.get("since"), query.get("until")), asked.get()))
    };
    let ask = move |_| {
        has_begun.set(false);
        *asked.write() += 1;
    };
    view! {
        <h2>"Backfill"</h2>
        <p class="quiet">
            "Run it over past events. With no times, those are all the earlier ones that it has never had. With only From, \
             they go up to now."
        </p>
        <div on:submit=ask>
            <FilterForm path={paths::queue_route(&name) + "#backfill"} keeps=&["state", "key", "period"]>
                <input type="hidden" name="backfill" value="count" />
                <Field name="since" label="From (UTC)" kind="datetime-local" />
                <Field name="until" label="Until (UTC)" kind="datetime-local" />
                <button class="button">"Count the events"</button>
            </FilterForm>
        </div>
        {rebuilt(wanted, move |wanted| wanted.map(|(times, _)| count(observer, times)).into_any())}
        {rebuilt(move || observer.get().last_backfill, move |last| last.map(|last| result(observer, last)).into_any())}
    }
    .into_any()
}

/// Counts the events in the range, and then asks whether to run them.
fn count(observer: Memo<ObserverStatus>, times: Result<Times, String>) -> AnyView {
    let (name, commands) = (StoredValue::new(observer.get_untracked().name), Commands::expect());
    let counted = Resource::new(
        move || (commands.answered(), observer.read().paused),
        move |_| {
            let (name, times) = (name.get_value(), times.clone());
            async move {
                let times = times.map_err(Refusal::of_input)?;
                Ok((times, queries::preview_backfill(name, times).await?))
            }
        },
    );
    loaded(counted, move |counted| {
        rebuilt(move || counted.get(), move |counted| question(name.get_value(), counted))
    })
}

fn question(name: String, (times @ (since, until), preview): (Times, Preview)) -> AnyView {
    let (events, range) = (preview.count.unwrap_or(0), range_in_words(times));
    if events == 0 {
        let text = match times {
            (None, None) => format!("The log has no earlier event that {name} has never had."),
            _ => format!("The log has no events for {name}{range}."),
        };
        return view! { <p class="question" data-preview>{text}</p> }.into_any();
    }
    let (label, look) =
        if preview.is_risky() { ("Backfill anyway", "danger") } else { ("Start the backfill", "primary") };
    let text = format!("Run {name} on {}{range}?", format::counted(events, "event"));
    view! {
        <div class="question" data-preview>
            <strong>{text}</strong>
            <p class="quiet">"Its effects happen for each of them. It runs in this dashboard's process."</p>
            {consequence_list(preview.consequences.clone())}
            <CommandButton command=Command::Backfill { name, since, until } expected=preview.confirmed() label look />
        </div>
    }
    .into_any()
}

fn range_in_words((since, until): Times) -> String {
    let since = since.map(|since| format!(" from {}", format::moment(since)));
    let until = until.map(|until| {
        format!("{} before {}", if since.is_some() { " and" } else { "" }, format::moment(until))
    });
    since.into_iter().chain(until).collect()
}

/// Describes a backfill's progress, like `21 of 40 events done, 2 failed`.
fn figures(backfill: &BackfillStatus) -> String {
    let total =
        backfill.events.map(|events| format!(" of {}", format::counted(events, "event"))).unwrap_or_default();
    let others = [
        (backfill.filtered, "filtered"),
        (backfill.retrying, "retrying"),
        (backfill.failed, "failed"),
        (backfill.held, "held"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, word)| format!(", {} {word}", format::count(count))).collect();
    let range = range_in_words((backfill.since, backfill.until));
    let range = if range.is_empty() { range } else { format!(" It covers the events{range}.") };
    format!("{}{total} done{others}.{range}", format::count(backfill.done))
}

fn result(observer: Memo<ObserverStatus>, last: BackfillStatus) -> AnyView {
    let outcome = if last.cancelled { "was cancelled" } else { "ended" };
    let journal = (last.failed > 0).then(
        || view! { " " <a href=paths::failed_of(&observer.read_untracked().name)>"See the failed ones"</a> },
    );
    view! {
        <p class="note" data-last-backfill>
            {format!("The last backfill {outcome}")} {last.ended_at.map(|at| view! { " " <Ago at /> })}
            {format!(": {}", figures(&last))} {journal}
        </p>
    }
    .into_any()
}

fn under_way(observer: Memo<ObserverStatus>, number: u32, running: bool) -> AnyView {
    let (name, expected) = (observer.get_untracked().name, Expected::default().backfill(number));
    let backfill = Memo::new(move |_| observer.get().backfill);
    let passed = move || {
        let share = |one: BackfillStatus| match one.events {
            Some(events) => (one.done + one.filtered + one.failed + one.held, events),
            None => (one.cursor.abs_diff(one.from - 1), one.to.abs_diff(one.from - 1)),
        };
        backfill.get().map(share).unwrap_or_default()
    };
    let state = move || match &*observer.read() {
        _ if !running => "Interrupted",
        ObserverStatus { paused: true, .. } => "Paused",
        ObserverStatus { trouble: Some(_), .. } => "Cannot go on",
        _ => "Running",
    };
    let resume = Command::Backfill { name: name.clone(), since: None, until: None };
    let resume = (!running).then(
        || view! { <CommandButton command=resume expected=expected.clone() label="Resume" look="primary" /> },
    );
    view! {
        <div class="toolbar">
            <div class="progress">
                <h2>"Backfill"</h2>
                <progress max=move || passed().1.max(1) value=move || passed().0 aria-label="Progress"></progress>
                <p class="note">{move || format!("{}: {}", state(), backfill.read().as_ref().map(figures).unwrap_or_default())}</p>
            </div>
            <div class="actions">
                {resume}
                <ConfirmedButton
                    id="cancel-backfill".to_owned()
                    command=Command::CancelBackfill(name.clone())
                    expected
                    label="Cancel"
                    question=format!("Cancel the backfill of {name}?")
                    consequence="Its running events finish, and those that wait for another attempt go to the journal. A later \
                        backfill covers the rest."
                    answer="Cancel backfill"
                />
            </div>
        </div>
    }
    .into_any()
}
