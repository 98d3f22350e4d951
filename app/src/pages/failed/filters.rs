//! The filters of the Failed messages page, and the switch between its two views.

use ensue_model::ObserverStatus;
use leptos::prelude::*;

use super::Journal;
use crate::{
    format,
    live::Live,
    parts::{Chip, Field, FilterForm, keyed, prose},
    paths,
};

pub(super) fn bar(journal: Journal) -> AnyView {
    let observers = Live::expect().observers();
    let total = Signal::derive(move || observers.read().iter().map(ObserverStatus::journal_size).sum());
    let offered = Signal::derive(move || {
        let chosen = journal.filter.get().observer;
        let mut observers = observers.get();
        observers.retain(|observer| observer.journal_size() > 0 || chosen.as_ref() == Some(&observer.name));
        observers
    });
    let of_observer = move |observer: Memo<ObserverStatus>| {
        let name = observer.read_untracked().name.clone();
        chip(journal, Some(name), Signal::derive(move || observer.read().journal_size()))
    };
    let cause = move || {
        let cause = journal.filter.get().cause?;
        let href = journal.href(|query| query.without(&["cause", "class", "view"]));
        Some(
            view! { <p class="line">"Cause:" <span class="name">{prose(&cause)}</span> <a class="note" href=href>"All causes"</a></p> },
        )
    };
    view! {
        <div class="toolbar">
            <nav class="chips" aria-label="Filter by observer">
                {chip(journal, None, total)}
                {keyed(offered, |observer| observer.name.clone(), of_observer)}
            </nav>
            <FilterForm path=paths::FAILED keeps=&["observer", "class", "cause", "view"]>
                <Field name="key" label="Key" />
                <Field name="type" label="Type, or order.*" />
                <div class="condition"><Field name="where" label="Condition, like data.order == 1042" /></div>
                <button class="button">"Filter"</button>
            </FilterForm>
        </div>
        {cause}
    }
    .into_any()
}

fn chip(journal: Journal, observer: Option<String>, count: Signal<u64>) -> AnyView {
    let label = observer.clone().unwrap_or_else(|| "All".to_owned());
    let own = observer.clone();
    let href =
        move || journal.href(|query| query.without(&["cause", "class"]).with_any("observer", own.as_ref()));
    let chosen = Signal::derive(move || journal.filter.read().observer == observer);
    view! { <Chip href=Signal::derive(href) label chosen count=Signal::derive(move || format::count(count.get())) /> }
        .into_any()
}

pub(super) fn views(journal: Journal) -> AnyView {
    let view = move |label: &'static str, messages: bool| {
        let href = move || {
            journal.href(|query| {
                if messages { query.with("view", "messages") } else { query.without(&["view", "where"]) }
            })
        };
        let chosen = move || (journal.shows_messages.get() == messages).then_some("true");
        view! { <a class="button" href=href aria-current=chosen data-noscroll>{label}</a> }
    };
    view! { <nav class="switch" aria-label="View">{view("Causes", false)} {view("Messages", true)}</nav> }
        .into_any()
}
