//! The Audit page, which lists what operators have done through any interface.

use ensue_model::{AuditEntry, AuditFilter, record};
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{Ago, Empty, Field, FilterForm, Page, Paging, keyed, loaded},
    paths, queries,
    query::Query,
};

#[component]
pub fn AuditPage() -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    let page = Resource::new(
        move || {
            (query.read().get("name"), query.read().get("by"), query.read().get("before"), live.slow_tick())
        },
        |(name, by, before, _)| {
            queries::audit(record!(AuditFilter { name, by, action: None, swaps: false }), before)
        },
    );
    let list = move |page: Signal<queries::ListPage<AuditEntry>>| {
        let entries = Signal::derive(move || page.get().rows);
        let next = Signal::derive(move || Some(page.get().next?.id + 1));
        let advice = move || match *query.read() == Query::default() {
            true => "Every retry, pause, replay and switch is listed here, whoever asks for it.",
            false => "No entry matches. Check the names, or clear the filters.",
        };
        view! {
            <Show when=move || !entries.read().is_empty() fallback=move || view! { <Empty title="Nothing on record">{advice}</Empty> }>
                {table("Audit", entries)}
            </Show>
            <Paging path=paths::AUDIT parameter="before" next labels=["Newest", "Older"] />
        }
        .into_any()
    };
    view! {
        <Page title="Audit" summary="What operators did, from the dashboard, the API, the command line or a program.">
            <FilterForm path=paths::AUDIT keeps=&[]>
                <Field name="name" label="Observer or poller" />
                <Field name="by" label="Person" />
                <button class="button">"Filter"</button>
            </FilterForm>
            <section class="card">{loaded(page, list)}</section>
        </Page>
    }
}

pub(super) fn table(label: &'static str, entries: Signal<Vec<AuditEntry>>) -> AnyView {
    let row = |entry: Memo<AuditEntry>| {
        let AuditEntry { at, by, what, .. } = entry.get_untracked();
        view! {
            <tr>
                <td>{what}</td>
                <td>{by}</td>
                <td class="note count"><span class="wide-only">{format::moment(at)} " · "</span> <Ago at /></td>
            </tr>
        }
        .into_any()
    };
    view! {
        <table class="plain audit" aria-label=label>
            <thead>
                <tr><th scope="col">"What"</th> <th scope="col">"Who"</th> <th scope="col" class="count">"When"</th></tr>
            </thead>
            <tbody>{keyed(entries, |entry| entry.id, row)}</tbody>
        </table>
    }
    .into_any()
}
