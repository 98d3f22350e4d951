//! The journal: failed messages, to retry or discard.

mod detail;
mod filters;
mod list;

use ensue_model::{GenerationState, JournalFilter, ObserverStatus};
use leptos::prelude::*;
use leptos_router::hooks::use_query_map;

use crate::{
    command::Subject,
    live::Live,
    parts::{Commands, Page, RefusalOf, loaded},
    paths, queries,
};

/// How many of an observer's messages are in the journal. Its own figure leaves out those of a generation that
/// a replay or a rollback is catching up.
pub(crate) fn journal_size(observer: &ObserverStatus) -> u64 {
    let generations = observer.reducer.iter().flat_map(|reducer| &reducer.generations);
    let others = generations.filter(|one| one.state == GenerationState::Cold || one.swapping);
    observer.failed + others.map(|generation| generation.failed).sum::<u64>()
}

/// What the URL asks this page to show.
#[derive(Debug, Clone, PartialEq)]
struct Selection {
    observer: Option<String>,
    before: Option<i64>,
    message: Option<i64>,
}

impl Selection {
    fn from_url() -> Memo<Self> {
        let query = use_query_map();
        Memo::new(move |_| {
            let query = query.read();
            let id = |name| query.get_str(name)?.parse().ok();
            Self { observer: query.get("observer"), before: id("before"), message: id("message") }
        })
    }

    fn href(self) -> String {
        let text = |id: Option<i64>| id.map(|id| id.to_string());
        let parameters =
            [("observer", self.observer), ("before", text(self.before)), ("message", text(self.message))];
        paths::href_with(paths::FAILED, &parameters)
    }
}

#[component]
pub fn FailedPage() -> impl IntoView {
    view! {
        <Page title="Failed messages" summary="Each holds up its own key until you retry or discard it.">
            <Journal />
        </Page>
    }
}

#[component]
fn Journal() -> impl IntoView {
    let (live, commands, selection) = (Live::expect(), Commands::expect(), Selection::from_url());
    let changes = Memo::new(move |_| {
        let sizes: Vec<_> = live.observers().read().iter().map(journal_size).collect();
        (sizes, live.slow_tick(), commands.answered())
    });
    let page = Resource::new(
        move || (selection.get(), changes.get()),
        |(Selection { observer, before, .. }, _)| {
            queries::failed(JournalFilter { observer, ..JournalFilter::default() }, before)
        },
    );
    let opened = Memo::new(move |_| selection.read().message);
    let detail = move |id| {
        let found =
            Resource::new(move || changes.get(), move |_| queries::failed(JournalFilter::message(id), None));
        view! { <aside class="card detail" aria-label="Message">{loaded(found, detail::panel)}</aside> }
    };
    view! {
        <div class="toolbar">
            <filters::Filters />
            <filters::BulkActions />
        </div>
        <RefusalOf subject=Subject::Journal />
        <div class="beside">
            <section class="card">{loaded(page, list::list)}</section>
            {move || opened.get().map(detail)}
        </div>
    }
    .into_any()
}
