//! A queue's events, one state at a time.

use ensue_model::{JournalFilter, MessageState, ObserverStatus, QueuePage, QueuedMessage, record};
use leptos::prelude::*;

use super::observer::count_text;
use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{
        Ago, Chip, CommandButton, Commands, ConfirmedButton, Empty, Field, FilterForm, Paging, RefusalOf,
        event_summary, keyed, loaded, prose, rebuilt,
    },
    paths, queries,
    query::Query,
};

#[derive(Clone, Copy)]
struct Queue {
    observer: Memo<ObserverStatus>,
    state: Memo<MessageState>,
}

impl Queue {
    fn name(self) -> String {
        self.observer.read_untracked().name.clone()
    }

    fn path(self) -> String {
        paths::queue_route(&self.name())
    }
}

pub(super) fn by_state(observer: Memo<ObserverStatus>) -> AnyView {
    let (live, commands, query) = (Live::expect(), Commands::expect(), Query::current());
    // The default state is the one with the most messages. `max_by_key` gives the last of equal counts, so the states
    // are reversed to prefer the first.
    let fullest =
        MessageState::ALL.into_iter().rev().max_by_key(|state| observer.read_untracked().count(*state));
    let state = Memo::new(move |_| query.read().get("state").or(fullest).unwrap_or(MessageState::Waiting));
    let queue = Queue { observer, state };
    let changes = move || (observer.read().count(state.get()), live.slow_tick(), commands.answered());
    let page = Resource::new(
        move || (state.get(), query.read().get("key"), query.read().get("after"), changes()),
        move |(state, key, after, _)| queries::queued(queue.name(), state, key, after),
    );
    let chip = move |choice: MessageState| {
        let href =
            Signal::derive(move || query.get().with("state", choice).without(&["after"]).href(&queue.path()));
        let count = Signal::derive(move || count_text(&observer.read(), choice));
        view! { <Chip href label=choice.as_str() count chosen=Signal::derive(move || state.get() == choice) /> }
    };
    let all = Signal::derive(move || {
        Command::RetryNow(record!(JournalFilter {
            key: query.read().get("key"),
            ..JournalFilter::observer(queue.name()).into()
        }))
    });
    view! {
        <div class="toolbar">
            <nav class="chips states" aria-label="Filter by state">{MessageState::ALL.map(chip)}</nav>
            <div class="actions">
                <Show when=move || state.get() == MessageState::Retrying && observer.read().retrying != 0>
                    <CommandButton command=all label="Retry all now" />
                </Show>
                <FilterForm path=queue.path() keeps=&["state", "period"]>
                    <Field name="key" label="Key" />
                    <button class="button">"Filter"</button>
                </FilterForm>
            </div>
        </div>
        <RefusalOf subject=Subject::Journal />
        <section class="card">{loaded(page, move |page| list(queue, page))}</section>
    }
    .into_any()
}

fn list(queue: Queue, page: Signal<QueuePage>) -> AnyView {
    let messages = Signal::derive(move || page.get().messages);
    let query = Query::current();
    let why_empty = move || match (queue.state.get(), query.read().get::<String>("key")) {
        _ if page.read().next.is_some() => "No event in this part of the log matches. Go on to the next.",
        _ if query.read().get::<i64>("after").is_some() => {
            "This page is empty, and earlier ones may not be. Go to the first."
        }
        (MessageState::Waiting, Some(_)) => {
            "An event has no key until a worker reads it. Clear the filter to see those."
        }
        (_, Some(_)) => "No message in this state has that key. Try another state, or clear the filter.",
        (MessageState::Waiting, _)
            if MessageState::ALL.iter().any(|state| queue.observer.read().count(*state) > 0) =>
        {
            "No event waits for its first run. Choose another state to see those that are unfinished."
        }
        (MessageState::Waiting, _) => {
            "It is up to date. Events wait here when they arrive faster than they run."
        }
        (MessageState::Running, _) => "Runs that take over a second, and retries, show here while they last.",
        (MessageState::Retrying, _) => "A message that fails waits here for its next attempt.",
        (MessageState::Held, _) => "Events wait here behind an unfinished earlier one of their key.",
        (MessageState::Failed, _) => "A message that runs out of attempts waits here for you.",
    };
    view! {
        <Show when=move || !messages.read().is_empty() fallback=move || view! { <Empty title="Nothing here">{why_empty}</Empty> }>
            <ul class="list" aria-label="Messages">
                {keyed(messages, |message| format!("{} {:?}", message.event.position, message.id.filter(|_| message.is_backfill)), move |message| row(queue, message))}
            </ul>
        </Show>
        <Paging path=queue.path() parameter="after" next=Signal::derive(move || page.read().next) labels=["First", "Next"] />
    }
    .into_any()
}

fn row(queue: Queue, message: Memo<QueuedMessage>) -> AnyView {
    let live = Live::expect();
    let event = message.get_untracked().event;
    let (position, recorded_at) = (event.position, event.recorded_at);
    let event_type = event.event_type.clone();
    let badge =
        message.read_untracked().is_backfill.then(|| view! { <span class="badge cold">"Backfill"</span> });
    let error =
        view! { {badge} <span class="cause">{move || message.read().error.as_deref().map(prose)}</span> };
    let next_try = move || {
        let (message, now) = (message.read(), live.now()?);
        let due = message.due_at?;
        let wait = match queue.observer.with(|observer| (observer.paused, observer.served)) {
            (true, _) => "waits: paused".to_owned(),
            (_, false) => "waits: no worker".to_owned(),
            _ if due > now => format!("in {}", format::span(now, due)),
            _ => "is due".to_owned(),
        };
        Some(
            view! { <time title=move || format::moment(due) data-due>{format!("Try {} {wait}", message.attempts + 1)}</time> },
        )
    };
    let remedy = move |(state, id): (MessageState, Option<i64>)| match (state, id) {
        (MessageState::Retrying, Some(id)) => {
            let only = JournalFilter::observer(queue.name()).id(id);
            view! {
                <div class="actions">
                    <div data-retry><CommandButton command=Command::RetryNow(only) label="Retry now" /></div>
                    {discard_button(queue, state, id, &event_type)}
                </div>
                <RefusalOf subject=Subject::Message(id) />
            }
            .into_any()
        }
        (MessageState::Held, Some(id)) => view! {
            <div class="actions">{discard_button(queue, state, id, &event_type)}</div>
            <RefusalOf subject=Subject::Message(id) />
        }
        .into_any(),
        (MessageState::Failed, Some(id)) => {
            view! { <a class="button" href=paths::message(&queue.name(), id)>"Open in the journal"</a> }
                .into_any()
        }
        _ => ().into_any(),
    };
    view! {
        <li data-row data-position=position>
            {event_summary(event, error, None)}
            <div class="note aside"><p>{next_try}</p> <p><Ago at=recorded_at /></p></div>
            {rebuilt(move || (queue.state.get(), message.read().id), remedy)}
        </li>
    }
    .into_any()
}

fn discard_button(queue: Queue, state: MessageState, id: i64, event_type: &str) -> AnyView {
    let name = queue.name();
    let consequence = format!(
        "{name} never finishes this {event_type} event, and the later messages of its key go on without it. \
         This cannot be undone."
    );
    view! {
        <ConfirmedButton
            id=format!("discard-{id}")
            command=Command::Discard(JournalFilter::observer(name).state(state).id(id))
            label="Discard"
            question=format!("Discard this {state} message?")
            consequence
            answer="Discard message"
        />
    }
    .into_any()
}
