//! One failed message, beside the list.

use ensue_model::{FailedMessage, MessageState, QueuePage};
use leptos::prelude::*;

use super::{Journal, editor, remedies};
use crate::{
    command::Subject,
    format,
    pages::guards,
    parts::{
        Empty, RefusalOf, data_change, event_data, event_summary, fact, keyed, loaded, rebuilt, timeline,
    },
    paths, queries,
    query::Query,
};

type MessageDetail = (FailedMessage, QueuePage);

pub(super) fn panel(journal: Journal, id: i64) -> AnyView {
    let found = Resource::new(move || journal.changes.get(), move |_| queries::message(id));
    let content = move |found: Signal<Option<MessageDetail>>| {
        let message = Memo::new(move |_| found.get().map(|(message, _)| message));
        let listed = Signal::derive(move || Vec::from_iter(message.get()));
        view! {
            {keyed(listed, |message| format!("{} {}", message.id, message.edits()), detail)}
            <Show when=move || message.read().is_none()>
                <Empty title="No longer in the journal">
                    "No failed message has this id now. One that was retried comes back here if it fails again."
                </Empty>
            </Show>
            {editor::form(journal, id, message)}
            <RefusalOf subject=Subject::Edit(id) />
            {rebuilt(move || found.get(), |found| found.map(held).into_any())}
        }
        .into_any()
    };
    view! {
        <aside class="card padded detail" aria-label="Message">
            <a class="button close" href=move || journal.query.get().without(&["message"]).href(paths::FAILED) data-noscroll>
                "Close"
            </a>
            {loaded(found, content)}
        </aside>
    }
    .into_any()
}

fn detail(message: Memo<FailedMessage>) -> AnyView {
    let first = message.get_untracked();
    let actions = remedies::for_one("detail", &first);
    let observer = super::pass_of(&first);
    let timer_note = guards::refused_timer_note(first.observer.clone());
    let event = paths::event(&first.sequence, first.position);
    view! {
        <h2>{first.event_type}</h2>
        <dl class="facts">
            {fact("Observer", observer)}
            {fact("Key", first.key.unwrap_or_else(|| "None: unordered".to_owned()))}
            {fact("Event", view! { <a href=event><code>{first.event_id}</code></a> })}
        </dl>
        {timer_note}
        {actions}
        <RefusalOf subject=Subject::Message(first.id) />
        <h3>"Attempts, newest first"</h3>
        {rebuilt(move || message.get().attempts, timeline)}
        {event_data(first.data.clone(), first.is_binary)}
        {first.edit.map(|edit| view! { <h3>{format!("As edited by {}", edit.by)}</h3> {data_change(first.data.as_deref(), &edit.data)} })}
    }
    .into_any()
}

fn held((message, page): MessageDetail) -> AnyView {
    if message.held == 0 {
        return view! { <h3>"Nothing is held behind it"</h3> }.into_any();
    }
    let all = Query::default().with("state", MessageState::Held).with_any("key", message.key);
    let all = all.href(&paths::queue_route(&message.observer));
    let rows = page.messages.into_iter().map(|held| view! { <li>{event_summary(held.event, (), None)}</li> });
    view! {
        <h3>{format!("{} held behind it", format::counted(message.held, "message"))}</h3>
        <ul class="list" aria-label="Held messages">{rows.collect_view()}</ul>
        {page.next.map(|_| view! { <a class="note" href=all>"See them all"</a> })}
    }
    .into_any()
}
