//! Running a handler or a destination over past events.

use ensue_model::{BackfillStatus, ObserverStatus};
use leptos::prelude::*;

use crate::{
    command::{Command, Subject},
    format,
    parts::{CommandButton, ConfirmedButton, RefusalOf, TimeField, rebuilt},
};

pub(super) fn card(observer: Memo<ObserverStatus>) -> AnyView {
    let name = move || observer.read_untracked().name.clone();
    let backfill = Memo::new(move |_| observer.get().backfill);
    let stage = move |running: Option<bool>| match running {
        None => offer(name()),
        Some(running) => under_way(name(), backfill, running),
    };
    view! {
        <section class="card backfill" aria-label="Backfill">
            <div class="toolbar">{rebuilt(move || Some(backfill.get()?.running), stage)}</div>
            <RefusalOf subject=Subject::Backfill(name()) />
        </section>
    }
    .into_any()
}

fn start(name: &str) -> Command {
    Command::Backfill { name: name.to_owned(), since: None, until: None, consent: false }
}

fn offer(name: String) -> AnyView {
    view! {
        <div>
            <h2>"Backfill"</h2>
            <p class="quiet">"Run it over events from before it was registered, or over a stretch of time again."</p>
        </div>
        <ConfirmedButton
            id="backfill".to_owned()
            command=start(&name)
            label="Backfill"
            question=format!("Backfill {name}?")
            consequence="Its effects happen for each of these events. With no times, they are all the earlier ones \
                that it has never had. It runs in this dashboard's process."
            answer="Start the backfill"
        >
            <TimeField confirmation="backfill".to_owned() name="since" label="From (UTC)" />
            <TimeField confirmation="backfill".to_owned() name="until" label="Until (UTC)" />
        </ConfirmedButton>
    }
    .into_any()
}

fn under_way(name: String, backfill: Memo<Option<BackfillStatus>>, running: bool) -> AnyView {
    let passed = move || {
        let span = |status: BackfillStatus| {
            (status.cursor.abs_diff(status.from - 1), status.to.abs_diff(status.from - 1))
        };
        backfill.get().map(span).unwrap_or_default()
    };
    let text = move || {
        let state = if running { "Running" } else { "Interrupted" };
        format!(
            "{state}: {} of {} passed",
            format::count(passed().0),
            format::counted(passed().1, "position")
        )
    };
    view! {
        <div class="progress">
            <h2>"Backfill"</h2>
            <progress max=move || passed().1.max(1) value=move || passed().0 aria-label="Progress"></progress>
            <p class="note">{text}</p>
        </div>
        <div class="actions">
            {(!running).then(|| view! { <CommandButton command=start(&name) label="Resume" look="primary" /> })}
            <ConfirmedButton
                id="cancel-backfill".to_owned()
                command=Command::CancelBackfill(name.clone())
                label="Cancel"
                question=format!("Cancel the backfill of {name}?")
                consequence="What it has done stays done. A later backfill covers the rest."
                answer="Cancel backfill"
            />
        </div>
    }
    .into_any()
}
