//! The journal message by message, newest first.

use ensue_model::{FailedMessage, JournalFilter};
use leptos::prelude::*;

use super::{Journal, remedies};
use crate::{
    command::Subject,
    format,
    live::{Connection, Live},
    parts::{Ago, Empty, Paging, RefusalOf, keyed, loaded, preview, prose, rebuilt},
    paths,
    queries::{self, ListPage},
    visit::Visit,
};

pub(super) fn messages(journal: Journal) -> AnyView {
    let page = Resource::new(
        move || (journal.filter.get(), journal.query.read().get("before"), journal.changes.get()),
        |(filter, before, _)| queries::failed(filter, before),
    );
    loaded(page, move |latest| {
        // The rows are not updated while any of them is ticked.
        let shown = Memo::new(move |shown: Option<&ListPage<FailedMessage>>| match shown {
            Some(shown) if !journal.ticked.read().is_empty() => shown.clone(),
            _ => (journal.ticked.track(), latest.get()).1,
        });
        let messages = Signal::derive(move || shown.get().rows);
        let next = Signal::derive(move || Some(shown.get().next?.id + 1));
        view! {
            <Show when=move || !messages.read().is_empty() fallback=move || view! { <NoMessages journal /> }>
                <ul class="list messages" aria-label="Failed messages">
                    {keyed(messages, |message| message.id, move |message| row(journal, message))}
                </ul>
            </Show>
            <Paging path=paths::FAILED parameter="before" next labels=["Newest", "Older"] />
        }
        .into_any()
    })
}

#[component]
pub(super) fn NoMessages(journal: Journal) -> impl IntoView {
    let is_later_page =
        move || journal.shows_messages.get() && journal.query.read().get::<i64>("before").is_some();
    let notice = move |place| {
        let (title, advice) = match place {
            (true, _) => {
                let href = untrack(|| journal.href(|query| query));
                ("No older messages", view! { "This page is empty, and newer ones may not be. " <a href=href>"Go to the newest"</a> }.into_any())
            }
            (_, true) => (
                "No failed messages",
                "There is nothing to do. A message that runs out of attempts waits here for you.".into_any(),
            ),
            _ => (
                "No failed messages",
                view! { "None matches the filters. " <a href=paths::href(paths::FAILED)>"Show all"</a> }
                    .into_any(),
            ),
        };
        view! { <Empty title>{advice}</Empty> }.into_any()
    };
    rebuilt(move || (is_later_page(), journal.filter.get() == JournalFilter::default()), notice)
}

fn row(journal: Journal, message: Memo<FailedMessage>) -> AnyView {
    let (live, may_act) = (Live::expect(), expect_context::<Visit>().may_act);
    let first = message.get_untracked();
    let (id, name) = (first.id, first.key.clone().unwrap_or_else(|| first.event_id.clone()));
    let last_attempt = Memo::new(move |_| message.read().attempts.last().cloned());
    let held = Memo::new(move |_| Some(message.read().held).filter(|held| *held > 0));
    let badge = |held| view! { <span class="badge warning">{format!("{} held", format::count(held))}</span> };
    let cause = move || last_attempt.get().map(|attempt| prose(&attempt.message));
    let ago = move || last_attempt.get().map(|attempt| view! { <Ago at=attempt.at /> });
    let toggle = move |_| journal.ticked.update(|ticked| _ = ticked.remove(&id) || ticked.insert(id));
    view! {
        <li data-row data-message=id class:opened=move || journal.query.read().get("message") == Some(id)>
            <input
                type="checkbox"
                aria-label=format!("Select {name}")
                disabled=move || !may_act || live.connection() == Connection::Off
                prop:checked=move || journal.ticked.read().contains(&id)
                on:change=toggle
            />
            <a class="summary" href=move || journal.query.get().with("message", id).href(paths::FAILED) data-noscroll>
                <span class="line">
                    <span class="name">{name.clone()}</span>
                    <span class="quiet">{format!("{} → {}", first.event_type, super::pass_of(&first))}</span>
                    {move || held.get().map(badge)}
                    <span class="cause">{cause}</span>
                </span>
                {preview(first.data.clone(), first.data_cut, first.is_binary)}
            </a>
            <span class="note aside">{ago}</span>
            {remedies::for_one("row", &first)}
            <RefusalOf subject=Subject::Message(id) />
        </li>
    }
    .into_any()
}
