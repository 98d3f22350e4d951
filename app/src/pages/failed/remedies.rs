//! Retry and Discard, for one message or for many.

use ensue_model::{FailedMessage, JournalFilter, record};
use leptos::prelude::*;

use super::Journal;
use crate::{
    command::Command,
    format,
    parts::{CommandButton, ConfirmedButton},
    queries::Triage,
};

/// `place` tells apart the two sets of buttons that one message can have on the page.
pub(super) fn for_one(place: &str, message: &FailedMessage) -> AnyView {
    let only = JournalFilter::observer(&message.observer).id(message.id);
    let consequence = format!(
        "{} never finishes this {} event, and the messages held behind it go ahead. This cannot be undone.",
        message.observer, message.event_type
    );
    let question = match &message.key {
        Some(key) => format!("Discard the failed message of {key}?"),
        None => "Discard this message?".to_owned(),
    };
    view! {
        <div class="actions">
            <div data-retry><CommandButton command=Command::Retry(only.clone()) label="Retry" /></div>
            <ConfirmedButton
                id=format!("discard-{place}-{}", message.id)
                command=Command::Discard(only)
                label="Discard"
                question
                consequence
                answer="Discard message"
            />
        </div>
    }
    .into_any()
}

/// For the ticked messages if there are any, and otherwise for all that match.
pub(super) fn for_many(journal: Journal, triage: Signal<Triage>) -> AnyView {
    let ticked = Memo::new(move |_| Some(Vec::from_iter(journal.ticked.get())).filter(|ids| !ids.is_empty()));
    let filter = Signal::derive(move || match ticked.get() {
        None => record!(JournalFilter { failed_until: triage.read().last, ..journal.filter.get().into() }),
        ids => record!(JournalFilter { ids, ..journal.filter.get().into() }),
    });
    let amount = Signal::derive(move || match (ticked.get(), triage.get()) {
        (Some(ids), _) => format!("{} selected", ids.len()),
        (None, Triage { counts: (_, all), capped, .. }) => {
            format!("all {}{}", format::count(all), if capped { "+" } else { "" })
        }
    });
    view! {
        <div class="actions" data-bulk hidden=move || ticked.read().is_none() && triage.read().counts.1 == 0>
            <span class="note" hidden=move || ticked.read().is_none()>"The list holds still while you select."</span>
            {pair("all".to_owned(), filter, amount, "primary")}
        </div>
    }
    .into_any()
}

/// Both buttons say how many messages they cover.
pub(super) fn pair(
    id: String,
    filter: Signal<JournalFilter>,
    amount: Signal<String>,
    look: &'static str,
) -> AnyView {
    let label = move |verb| Signal::derive(move || format!("{verb} {}", amount.read()));
    let consequence = Signal::derive(move || {
        let which = record!(JournalFilter { ids: None, ..filter.get().into() }).to_string();
        format!(
            "These messages{}{which} never run again, and those held behind them go ahead. This cannot be undone.",
            if which.is_empty() { "" } else { " " }
        )
    });
    view! {
        <div data-retry>
            <CommandButton command=Signal::derive(move || Command::Retry(filter.get())) label=label("Retry") look />
        </div>
        <ConfirmedButton
            id=format!("discard-{id}")
            command=Signal::derive(move || Command::Discard(filter.get()))
            label=label("Discard")
            question=Signal::derive(move || format!("Discard {}?", amount.read()))
            consequence
            answer="Discard messages"
        />
    }
    .into_any()
}
