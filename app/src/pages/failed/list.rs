use ensue_model::{FailedMessage, JournalFilter};
use leptos::prelude::*;

use super::Selection;
use crate::{
    command::{Command, Subject},
    format,
    parts::{Ago, CommandButton, ConfirmedButton, Empty, RefusalOf, keyed},
    queries::Page,
};

pub(super) fn list(page: Signal<Page<FailedMessage>>) -> AnyView {
    let selection = Selection::from_url();
    let messages = Signal::derive(move || page.get().rows);
    let at = move |before| Selection { before, message: None, ..selection.get() }.href();
    let newest = Memo::new(move |_| selection.read().before.map(|_| at(None)));
    let older = Memo::new(move |_| page.read().next.as_ref().map(|next| at(Some(next.id + 1))));
    let nothing = move || match newest.get() {
        Some(_) => view! { <Empty title="No older messages">"Go back to the newest."</Empty> }.into_any(),
        None => view! {
            <Empty title="No failed messages">
                "There is nothing to do. A message that runs out of attempts waits here for you."
            </Empty>
        }
        .into_any(),
    };
    view! {
        <Show when=move || !messages.read().is_empty() fallback=move || nothing>
            <ul class="messages" aria-label="Failed messages">{keyed(messages, |message| message.id, row)}</ul>
        </Show>
        <nav class="paging" aria-label="Paging">
            {move || newest.get().map(|href| view! { <a class="button" href=href>"Newest"</a> })}
            {move || older.get().map(|href| view! { <a class="button" href=href>"Older"</a> })}
        </nav>
    }
    .into_any()
}

fn row(message: Memo<FailedMessage>) -> AnyView {
    let selection = Selection::from_url();
    let first = message.get_untracked();
    let id = first.id;
    let last_attempt = Memo::new(move |_| message.read().attempts.last().cloned());
    let held = Memo::new(move |_| Some(message.read().held).filter(|held| *held > 0));
    let badge = |held| view! { <span class="badge warning">{format!("{} held", format::count(held))}</span> };
    let cause = move || last_attempt.get().map(|attempt| attempt.message);
    let ago = move || last_attempt.get().map(|attempt| view! { <Ago at=attempt.at /> });
    view! {
        <li data-message=id class:opened=move || selection.read().message == Some(id)>
            <a
                class="summary"
                href=move || Selection { message: Some(id), ..selection.get() }.href()
                data-noscroll
            >
                <div class="line">
                    <span class="name">{first.key.clone().unwrap_or_else(|| first.event_id.clone())}</span>
                    <span class="quiet">{format!("{} → {}", first.event_type, first.observer)}</span>
                    {move || held.get().map(badge)}
                    <span class="cause">{cause}</span>
                </div>
                <code class="preview">{first.data.clone().unwrap_or_else(|| "no data".to_owned())}</code>
            </a>
            <span class="note">{ago}</span>
            {actions("row", &first)}
            <RefusalOf subject=Subject::Message(id) />
        </li>
    }
    .into_any()
}

/// `place` tells apart the two sets of buttons that one message can have on the page.
pub(super) fn actions(place: &str, message: &FailedMessage) -> AnyView {
    let only = JournalFilter::message(message.id);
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
            <CommandButton command=Command::Retry(only.clone()) label="Retry" />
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
