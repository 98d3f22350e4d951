//! The Audit page, which lists what operators have done through any interface.

use ensue_model::{AuditAction, AuditEntry, AuditFilter, record};
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{Ago, ChoiceField, Empty, Field, FilterForm, Page, Paging, keyed, loaded, with_name_link},
    paths, queries,
    query::Query,
};

#[component]
pub fn AuditPage() -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    let page = Resource::new(
        move || (filter_of(&query.read()), query.read().get::<i64>("before"), live.slow_tick()),
        |(filter, before, _)| queries::audit(filter, before),
    );
    let known = AuditAction::VARIANTS.iter().filter(|action| **action != AuditAction::Other);
    let words: Vec<&'static str> = known.map(|action| action.as_str()).collect();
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
                <Field name="name" label="Observer, poller or schedule" />
                <Field name="by" label="Person" />
                <ChoiceField name="action" label="Action" words />
                <button class="button">"Filter"</button>
            </FilterForm>
            <section class="card">{loaded(page, list)}</section>
        </Page>
    }
}

fn filter_of(query: &Query) -> AuditFilter {
    record!(AuditFilter {
        name: query.get("name"),
        by: query.get("by"),
        action: query.get("action"),
        swaps: false
    })
}

pub(super) fn table(label: &'static str, entries: Signal<Vec<AuditEntry>>) -> AnyView {
    let row = |entry: Memo<AuditEntry>| {
        let AuditEntry { at, by, name, what, .. } = entry.get_untracked();
        let what = match name {
            Some(name) => with_name_link(&what, name),
            None => what.into_any(),
        };
        view! {
            <tr>
                <td>{what}</td>
                <td>{by}</td>
                <td class="note count"><span class="wide-only">{move || format::moment(at)} " · "</span> <Ago at /></td>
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
