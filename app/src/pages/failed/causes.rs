//! The list of the journal's messages grouped by cause, which is the page's default view.

use ensue_model::{Cause, JournalFilter, record};
use leptos::prelude::*;

use super::{Journal, list::NoMessages, remedies};
use crate::{
    format,
    parts::{Ago, keyed, prose},
    queries::Triage,
    query::Query,
};

pub(super) fn list(journal: Journal, triage: Signal<Triage>) -> AnyView {
    let causes = Signal::derive(move || triage.get().causes);
    let more = move || {
        let Triage { causes, counts: (all, _), capped, .. } = triage.get();
        let all = Some(all).filter(|all| *all > causes.len() as u64)?;
        let text = format!(
            "These are the {} largest of {}{} causes.",
            causes.len(),
            format::count(all),
            if capped { "+" } else { "" }
        );
        Some(view! { <p class="empty">{text}</p> })
    };
    view! {
        <Show when=move || !causes.read().is_empty() fallback=move || view! { <NoMessages journal /> }>
            <ul class="list causes" aria-label="Causes">{keyed(causes, id, move |cause| row(journal, triage, cause))}</ul>
        </Show>
        {more}
    }
    .into_any()
}

fn narrowed(query: Query, cause: &Cause) -> Query {
    query.with("observer", &cause.observer).with("class", cause.class).with("cause", &cause.cause)
}

/// Returns a text that identifies the cause. The text is URL-encoded, so that it can be part of an element's id.
fn id(cause: &Cause) -> String {
    narrowed(Query::default(), cause).suffix()
}

fn row(journal: Journal, triage: Signal<Triage>, cause: Memo<Cause>) -> AnyView {
    let first = cause.get_untracked();
    let href =
        move || journal.href(|query| narrowed(query, &cause.read_untracked()).with("view", "messages"));
    let count = Signal::derive(move || format::count(cause.read().count));
    let counted = Signal::derive(move || {
        let (JournalFilter { key, event_type, .. }, cause) = (triage.get().counted, cause.get());
        let filter = record!(JournalFilter { key, event_type, ..cause.filter().into() });
        (filter.failed_until(cause.last), cause.count)
    });
    view! {
        <li data-row data-cause>
            <span class="count figure" data-count="failed">{count}</span>
            <a class="summary" href=href>
                <span class="name clamp">{prose(&first.cause)}</span>
                <span class="note">
                    {format!("{} · {} · first ", first.observer, first.class)}
                    <Ago at=Signal::derive(move || cause.read().first) /> ", last "
                    <Ago at=Signal::derive(move || cause.read().last) />
                </span>
            </a>
            <div class="actions">{remedies::for_counted(id(&first), counted, count, "")}</div>
        </li>
    }
    .into_any()
}
