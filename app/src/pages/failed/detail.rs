//! One failed message, beside the list.

use ensue_model::{FailedMessage, MessageState, QueuePage};
use leptos::prelude::*;

use super::{Journal, remedies};
use crate::{
    command::{Command, Subject},
    format,
    parts::{
        CommandButton, Empty, RefusalOf, event_data, event_summary, fact, keyed, loaded, rebuilt, timeline,
        verbatim,
    },
    paths, queries,
    query::Query,
    visit::Visit,
};

type Found = (FailedMessage, QueuePage);

pub(super) fn panel(journal: Journal, id: i64) -> AnyView {
    let found = Resource::new(move || journal.changes.get(), move |_| queries::message(id));
    let content = |found: Signal<Option<Found>>| {
        let found = Signal::derive(move || Vec::from_iter(found.get()));
        view! {
            {keyed(found, |(message, _)| format!("{} {}", message.id, message.edits()), detail)}
            <Show when=move || found.read().is_empty()>
                <Empty title="No longer in the journal">
                    "No failed message has this id now. One that was retried comes back here if it fails again."
                </Empty>
            </Show>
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

fn detail(found: Memo<Found>) -> AnyView {
    let first = found.get_untracked().0;
    let (actions, editor) = (remedies::for_one("detail", &first), editor(&first));
    let observer = match first.generation {
        Some(generation) => format!("{}, generation {generation}", first.observer),
        None => first.observer,
    };
    let event = paths::event(&first.sequence, first.position);
    view! {
        <h2>{first.event_type}</h2>
        <dl class="facts">
            {fact("Observer", observer)}
            {fact("Key", first.key.unwrap_or_else(|| "None: unordered".to_owned()))}
            {fact("Event", view! { <a href=event><code>{first.event_id}</code></a> })}
        </dl>
        {actions}
        <RefusalOf subject=Subject::Message(first.id) />
        <h3>"Attempts, newest first"</h3>
        {rebuilt(move || found.get().0.attempts, timeline)}
        {event_data(first.data)}
        {first.edit.map(|edit| view! { <h3>{format!("As edited by {}", edit.by)}</h3> {verbatim(edit.data)} })}
        {editor}
        <RefusalOf subject=Subject::Edit(first.id) />
        {rebuilt(move || found.get(), held)}
    }
    .into_any()
}

/// A reducer's message has none, since a replay reads the event itself.
fn editor(message: &FailedMessage) -> Option<AnyView> {
    let command = Command::EditAndRetry { id: message.id, edits: message.edits(), data: String::new() };
    let data = message.edit.as_ref().map(|edit| &edit.data).or(message.data.as_ref());
    // Leptos does not escape the children of a textarea, and the browser reads them as markup.
    let text = data.map_or("", |data| data.trim()).replace('&', "&amp;").replace('<', "&lt;");
    let form = view! {
        <details class="editor">
            <summary>"Edit and retry"</summary>
            <textarea form="edit" name="fields[data]" aria-label="New data" rows="6" spellcheck="false" inner_html=text></textarea>
            <p class="note">{format!("Only {} gets this data. The event stays as it is.", message.observer)}</p>
            <CommandButton command form="edit" label="Retry with this data" look="primary" />
        </details>
    };
    (message.generation.is_none() && expect_context::<Visit>().may_act).then(|| form.into_any())
}

fn held((message, page): Found) -> AnyView {
    if message.held == 0 {
        return view! { <h3>"Nothing is held behind it"</h3> }.into_any();
    }
    let all = Query::default().with("state", MessageState::Held).with_any("key", message.key);
    let all = all.href(&paths::queue_route(&message.observer));
    let rows = page.messages.into_iter().map(|held| view! { <li>{event_summary(held.event, ())}</li> });
    view! {
        <h3>{format!("{} held behind it", format::counted(message.held, "message"))}</h3>
        <ul class="list" aria-label="Held messages">{rows.collect_view()}</ul>
        {page.next.map(|_| view! { <a class="note" href=all>"See them all"</a> })}
    }
    .into_any()
}
