//! The journal: failed messages, to retry or discard.

mod causes;
mod detail;
mod editor;
mod filters;
mod list;
mod operations;
mod remedies;

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::{FailedMessage, FailureClass, JournalFilter, ObserverStatus, record};
use leptos::prelude::*;

use crate::{
    command::Subject,
    live::Live,
    parts::{Commands, Page, RefusalOf, loaded, loaded_quietly, rebuilt},
    paths, queries,
    query::Query,
};

/// Names the observer that failed on a message, with the generation or backfill in which it failed.
fn pass_of(FailedMessage { observer, generation, backfill, .. }: &FailedMessage) -> String {
    match (generation, backfill) {
        (Some(number), _) => format!("{observer}, generation {number}"),
        (_, Some(number)) => format!("{observer}, backfill {number}"),
        _ => observer.clone(),
    }
}

/// What the URL asks this page to show, and what the operator has ticked.
#[derive(Clone, Copy)]
struct Journal {
    query: Memo<Query>,
    filter: Memo<JournalFilter>,
    /// An expression that narrows the list of messages. It does not narrow `filter`, which actions go by.
    condition: Memo<Option<String>>,
    shows_messages: Memo<bool>,
    ticked: RwSignal<BTreeSet<i64>>,
    /// The edits that have been begun and not sent, by message id.
    drafts: RwSignal<BTreeMap<i64, editor::EditedData>>,
    /// A value that changes whenever the lists should be read again.
    changes: Memo<(Vec<u64>, i64, usize)>,
}

impl Journal {
    fn new() -> Self {
        let (live, commands, query) = (Live::expect(), Commands::expect(), Query::current());
        let filter = Memo::new(move |_| {
            let query = query.read();
            record!(JournalFilter {
                observer: query.get("observer"),
                key: query.get("key"),
                event_type: query.get("type"),
                class: query.get("class"),
                cause: query.get("cause"),
                ..JournalFilter::default().into()
            })
        });
        let condition = Memo::new(move |_| query.read().get::<String>("where"));
        let shows_messages = Memo::new(move |_| {
            condition.read().is_some() || query.read().get::<String>("view").as_deref() == Some("messages")
        });
        let changes = Memo::new(move |_| {
            let sizes =
                live.with(|status| status.observers.iter().map(ObserverStatus::journal_size).collect());
            (sizes, live.slow_tick(), commands.answered())
        });
        let (ticked, drafts) = (RwSignal::default(), RwSignal::new(editor::refused_draft(commands)));
        let journal = Self { query, filter, condition, shows_messages, ticked, drafts, changes };
        // Only messages that are on screen may be ticked, so the ticks are cleared when the URL asks for another list.
        // They stay after a command fails, so that it can be sent again.
        let list = Memo::new(move |_| query.get().without(&["message"]));
        Effect::watch(move || list.get(), move |_, _, _| journal.ticked.write().clear(), false);
        Effect::new(move |_| {
            let (_, subject) = commands.done()?;
            journal.ticked.write().clear();
            let Subject::Edit(id) = subject else { return None };
            journal.drafts.write().remove(&id)
        });
        journal
    }

    /// Returns a link to the first page of the list, with this change to the query.
    fn href(self, change: impl FnOnce(Query) -> Query) -> String {
        change(self.query.get().without(&["before", "message"])).href(paths::FAILED)
    }
}

#[component]
pub fn FailedPage() -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    // An unknown class or observer in the URL is reported. If the page ignored that filter, it would offer to discard
    // every message.
    let mistake = move || {
        let query = query.read();
        let class = query.get::<String>("class").and_then(|class| class.parse::<FailureClass>().err());
        let name = query
            .get::<String>("observer")
            .filter(|name| !live.with(|status| status.observer(name).is_some()));
        class
            .map(|error| format!("The class is not known: {error}."))
            .or(name.map(|name| format!("No observer is named {name}.")))
    };
    let refuse = |text: String| {
        view! { <p class="refusal" role="alert">{text} " " <a href=paths::href(paths::FAILED)>"Show all"</a></p> }
            .into_any()
    };
    view! {
        <Page title="Failed messages" summary="Each holds up its own key until you retry or discard it.">
            {rebuilt(mistake, move |mistake| mistake.map_or_else(content, refuse))}
        </Page>
    }
}

fn content() -> AnyView {
    let journal = Journal::new();
    let triage = Resource::new(
        move || (journal.filter.get(), journal.changes.get()),
        |(filter, _)| queries::triage(filter),
    );
    let body = move |view| match view {
        (_, Some(condition)) => list::search(journal, condition),
        (true, _) => list::messages(journal),
        _ => loaded(triage, move |triage| causes::list(journal, triage)),
    };
    let opened = move |id: Option<i64>| id.map_or(().into_any(), |id| detail::panel(journal, id));
    view! {
        {filters::bar(journal)}
        {operations::latest(journal)}
        <RefusalOf subject=Subject::Journal />
        <div class="beside">
            <section class="card">
                <div class="toolbar card-title">
                    {filters::views(journal)}
                    {loaded_quietly(triage, move |triage| remedies::for_many(journal, triage))}
                </div>
                {rebuilt(move || (journal.shows_messages.get(), journal.condition.get()), body)}
            </section>
            {rebuilt(move || journal.query.read().get("message"), opened)}
        </div>
    }
    .into_any()
}
