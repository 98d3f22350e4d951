//! Retry and Discard, for one message or for many.

use ensue_model::{Expected, FailedMessage, FailureClass, JournalFilter, record};
use leptos::prelude::*;

use super::Journal;
use crate::{
    command::Command,
    format,
    live::Live,
    pages::guards,
    parts::{CommandButton, ConfirmedButton},
    queries::Triage,
};

/// Renders Retry and Discard for one message. `place` tells apart the two sets of buttons that one message can have on
/// the page.
pub(super) fn for_one(place: &str, message: &FailedMessage) -> AnyView {
    let mut only = JournalFilter::observer(&message.observer).id(message.id);
    only.key.clone_from(&message.key);
    let (live, observer, event_type) = (Live::expect(), message.observer.clone(), message.event_type.clone());
    let consequence = Signal::derive(move || {
        match live.with(|status| guards::guard_of_timers(status.observer(&observer)?)) {
            Some(_) => format!("This timer's {event_type} event is never published. This cannot be undone."),
            None => format!(
                "{observer} never finishes this {event_type} event, and the messages held behind it go ahead. This \
                 cannot be undone."
            ),
        }
    });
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

/// Renders Retry and Discard for the ticked messages if there are any, and otherwise for all that match the filter.
pub(super) fn for_many(journal: Journal, triage: Signal<Triage>) -> AnyView {
    let ticked = Memo::new(move |_| Some(Vec::from_iter(journal.ticked.get())).filter(|ids| !ids.is_empty()));
    let counted = Signal::derive(move || match (ticked.get(), triage.get()) {
        (Some(ids), _) => (journal.filter.get().ids(ids.clone()), ids.len() as u64),
        // An action cannot be narrowed by a condition, so it would cover messages that the list does not show.
        (None, _) if journal.condition.read().is_some() => (journal.filter.get().ids(Vec::new()), 0),
        (None, Triage { counted, counts: (_, messages), .. }) => (counted, messages),
    });
    let amount = Signal::derive(move || match ticked.get() {
        Some(ids) => format!("{} selected", ids.len()),
        None => format!("all {}", format::count(triage.read().counts.1)),
    });
    view! {
        <div class="actions" data-bulk hidden=move || counted.read().1 == 0>
            <span class="note" hidden=move || ticked.read().is_none()>"The list holds still while you select."</span>
            {for_counted("all".to_owned(), counted, amount, "primary")}
        </div>
    }
    .into_any()
}

/// Renders Retry and Discard for a counted set of messages. Both buttons show the count, and their commands are refused
/// if they would cover more.
pub(super) fn for_counted(
    id: String,
    counted: Signal<(JournalFilter, u64)>,
    amount: Signal<String>,
    look: &'static str,
) -> AnyView {
    let label = move |verb| Signal::derive(move || format!("{verb} {}", amount.read()));
    let filter = Signal::derive(move || counted.get().0);
    let expected = Signal::derive(move || Expected::default().count(counted.read().1));
    let consequence = Signal::derive(move || {
        let ends_wants = matches!(
            filter.get(),
            JournalFilter { class: Some(FailureClass::Undeployed), ids: None, key: None, .. }
        );
        let which = record!(JournalFilter { ids: None, ..filter.get().into() }).to_string();
        format!(
            "These messages{}{which} never run again, and those held behind them go ahead.{} This cannot be undone.",
            if which.is_empty() { "" } else { " " },
            if ends_wants {
                " Later events of their types are passed over, unless a live process wants them."
            } else {
                ""
            }
        )
    });
    view! {
        <div data-retry>
            <CommandButton command=Signal::derive(move || Command::Retry(filter.get())) label=label("Retry") look expected />
        </div>
        <ConfirmedButton
            id=format!("discard-{id}")
            command=Signal::derive(move || Command::Discard(filter.get()))
            label=label("Discard")
            expected
            question=Signal::derive(move || format!("Discard {}?", amount.read()))
            consequence
            answer="Discard messages"
        />
    }
    .into_any()
}
