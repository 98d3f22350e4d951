//! The choice of observer, and what can be done to all of its failed messages.

use ensue_model::{JournalFilter, ObserverStatus};
use leptos::prelude::*;

use super::{Selection, journal_size};
use crate::{
    command::Command,
    format,
    live::Live,
    parts::{CommandButton, ConfirmedButton, keyed},
};

#[component]
pub fn Filters() -> impl IntoView {
    let (observers, selection) = (Live::expect().observers(), Selection::from_url());
    let total = Signal::derive(move || observers.read().iter().map(journal_size).sum());
    let offered = Signal::derive(move || {
        let chosen = selection.get().observer;
        let mut observers = observers.get();
        observers.retain(|observer| journal_size(observer) > 0 || chosen.as_ref() == Some(&observer.name));
        observers
    });
    let of_observer = |observer: Memo<ObserverStatus>| {
        let name = observer.read_untracked().name.clone();
        filter(Some(name), Signal::derive(move || journal_size(&observer.read())))
    };
    view! {
        <nav class="chips" aria-label="Filter by observer">
            {filter(None, total)}
            {keyed(offered, |observer| observer.name.clone(), of_observer)}
        </nav>
    }
    .into_any()
}

fn filter(observer: Option<String>, count: Signal<u64>) -> AnyView {
    let selection = Selection::from_url();
    let label = observer.clone().unwrap_or_else(|| "All".to_owned());
    let href = Selection { observer: observer.clone(), before: None, message: None }.href();
    view! {
        <a href=href aria-current=move || (selection.read().observer == observer).then_some("true")>
            {label} " " <span class="quiet">{move || format::count(count.get())}</span>
        </a>
    }
    .into_any()
}

#[component]
pub fn BulkActions() -> impl IntoView {
    let (live, selection) = (Live::expect(), Selection::from_url());
    let chosen = Memo::new(move |_| selection.get().observer);
    let count = move || live.with(|status| status.observer(&chosen.get()?).map(journal_size)).unwrap_or(0);
    let actions = move |name: String| {
        let all = JournalFilter::observer(&name);
        let label = |verb| Signal::derive(move || format!("{verb} all {}", format::count(count())));
        let question = Signal::derive(move || {
            format!("Discard {} of {name}?", format::counted(count(), "failed message"))
        });
        let disabled = Signal::derive(move || count() == 0);
        view! {
            <div class="actions">
                <CommandButton command=Command::Retry(all.clone()) label=label("Retry") look="primary" disabled />
                <ConfirmedButton
                    id="discard-all".to_owned()
                    command=Command::Discard(all)
                    label=label("Discard")
                    question
                    consequence="They never run again, and the messages held behind them go ahead. \
                        This cannot be undone."
                    answer="Discard messages"
                    disabled
                />
            </div>
        }
        .into_any()
    };
    move || chosen.get().map(actions)
}
