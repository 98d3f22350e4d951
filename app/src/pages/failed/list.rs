//! The journal message by message, newest first.

use ensue_model::{FailedMessage, JournalFilter, ObserverStatus};
use leptos::prelude::*;

use super::{Journal, remedies};
use crate::{
    command::Subject,
    format,
    live::{Connection, Live},
    parts::{
        Ago, Commands, Empty, Findings, Paging, RefusalOf, continued_search, keyed, loaded, preview, prose,
        rebuilt,
    },
    paths, queries,
    visit::Visit,
};

pub(super) fn messages(journal: Journal) -> AnyView {
    let page = Resource::new(
        move || (journal.filter.get(), journal.query.read().get("before"), journal.changes.get()),
        |(filter, before, _)| queries::failed(filter, before),
    );
    loaded(page, move |page| {
        let latest =
            move || page.with(|page| (page.rows.clone(), page.next.as_ref().map(|next| next.id + 1)));
        list(journal, Signal::derive(latest))
    })
}

/// Renders the messages of whose events a condition is true. A search takes a while, so it starts anew only after a
/// command, and not whenever the journal changes.
pub(super) fn search(journal: Journal, condition: String) -> AnyView {
    let (live, commands, condition) = (Live::expect(), Commands::expect(), StoredValue::new(condition));
    let step = move |filter, before| {
        let answer = queries::search_failed(filter, condition.get_value(), before);
        async {
            answer.await.map(|page| Findings { rows: page.messages, next: page.next, search: page.search })
        }
    };
    let first = Resource::new(
        move || (journal.filter.get(), journal.query.read().get("before"), commands.answered()),
        // The number of the answer makes the findings differ, so that the later steps are taken again too.
        move |(filter, before, answered)| async move { Ok((step(filter, before).await?, answered)) },
    );
    loaded(first, move |first| {
        let share = move |all: &Findings<_>| {
            let size: u64 =
                live.with(|status| status.observers.iter().map(ObserverStatus::journal_size).sum());
            all.search.tested as f64 / size.max(1) as f64
        };
        let later = move |before| Box::pin(step(journal.filter.get(), Some(before))) as _;
        let (all, progress) = continued_search(Signal::derive(move || first.get().0), later, share);
        let latest = Signal::derive(move || all.with(|all| (all.rows.clone(), all.next)));
        view! { {progress} {list(journal, latest)} }.into_any()
    })
}

/// Renders a page of messages, which comes with the place where the next page begins.
fn list(journal: Journal, latest: Signal<(Vec<FailedMessage>, Option<i64>)>) -> AnyView {
    // The rows are not updated while any of them is ticked.
    let shown = Memo::new(move |shown: Option<&(Vec<FailedMessage>, Option<i64>)>| match shown {
        Some(shown) if !journal.ticked.read().is_empty() => shown.clone(),
        _ => (journal.ticked.track(), latest.get()).1,
    });
    let (messages, next) = (Signal::derive(move || shown.get().0), Signal::derive(move || shown.read().1));
    let nothing = move || journal.condition.read().is_none().then(|| view! { <NoMessages journal /> });
    view! {
        <Show when=move || !messages.read().is_empty() fallback=nothing>
            <ul class="list messages" aria-label="Failed messages">
                {keyed(messages, |message| message.id, move |message| row(journal, message))}
            </ul>
        </Show>
        <Paging path=paths::FAILED parameter="before" next labels=["Newest", "Older"] />
    }
    .into_any()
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
