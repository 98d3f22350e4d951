//! The links to the pages. The header has one for each group, and the pages of the current group are listed beneath it.

use ensue_model::ObserverStatus;
use leptos::prelude::*;
use leptos_router::hooks::use_location;

use crate::{format, live::Live, parts::rebuilt, paths, visit::Visit};

type Pages = &'static [(&'static str, &'static str)];

/// Each group's label and pages. A group's link leads to its first page.
const GROUPS: [(&str, Pages); 8] = [
    ("Overview", &[(paths::OVERVIEW, "Overview")]),
    ("Map", &[(paths::MAP, "Map")]),
    ("Queues", &[(paths::QUEUES, "Queues")]),
    ("Failed messages", &[(paths::FAILED, "Failed messages")]),
    ("Reducers", &[(paths::REDUCERS, "Reducers")]),
    ("Events", &[(paths::EVENTS, "Log"), (paths::TYPES, "Types"), (paths::PUBLISH, "Publish")]),
    ("Inputs", &[(paths::SOURCES, "Sources"), (paths::SCHEDULED, "Scheduled")]),
    (
        "System",
        &[
            (paths::ALERTS, "Alerts"),
            (paths::WORKERS, "Workers"),
            (paths::ERASURES, "Erasures"),
            (paths::AUDIT, "Audit"),
        ],
    ),
];

/// Returns the listed page that the current one is, or is under.
fn current_page() -> Memo<Option<&'static str>> {
    let (location, Visit { base, .. }) = (use_location(), expect_context());
    Memo::new(move |_| {
        let path = location.pathname.get();
        let path = path.strip_prefix(&base).filter(|rest| !rest.is_empty()).unwrap_or("/");
        let is_under = |page: &&str| {
            path.strip_prefix(*page).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        GROUPS
            .iter()
            .flat_map(|(_, pages)| *pages)
            .map(|(page, _)| *page)
            .filter(is_under)
            .max_by_key(|page| page.len())
    })
}

pub(super) fn groups() -> AnyView {
    let current = current_page();
    let group = move |(label, pages): (&'static str, Pages)| {
        let is_current = move || pages.iter().any(|(page, _)| Some(*page) == current.get());
        let word = if pages.len() == 1 { "page" } else { "true" };
        link(pages[0].0, label, Signal::derive(move || is_current().then_some(word)))
    };
    view! { <nav aria-label="Pages">{GROUPS.map(group)}</nav> }.into_any()
}

/// Renders the links to the current group's pages, if it has several.
pub(super) fn pages_of_group() -> AnyView {
    let current = current_page();
    let group = move || {
        GROUPS
            .into_iter()
            .find(|(_, pages)| pages.len() > 1 && pages.iter().any(|(page, _)| Some(*page) == current.get()))
    };
    let page = move |&(page, label): &(&'static str, &'static str)| {
        link(page, label, Signal::derive(move || (current.get() == Some(page)).then_some("page")))
    };
    rebuilt(group, move |group| {
        let list = |(label, pages): (&'static str, Pages)| {
            view! { <nav class="tabs" aria-label=label>{pages.iter().map(page).collect_view()}</nav> }
        };
        group.map(list).into_any()
    })
}

fn link(path: &'static str, label: &'static str, current: Signal<Option<&'static str>>) -> AnyView {
    let live = Live::expect();
    let count = Memo::new(move |_| {
        live.with(|status| match path {
            paths::FAILED => status.observers.iter().map(ObserverStatus::journal_size).sum(),
            paths::ALERTS => status.alerts.open,
            _ => 0,
        })
    });
    let tally = || view! { <span class="tally" hidden=move || count.get() == 0>{move || format::count(count.get())}</span> };
    view! {
        <a href=paths::href(path) aria-current=current>{label} {[paths::FAILED, paths::ALERTS].contains(&path).then(tally)}</a>
    }
    .into_any()
}
