//! Views of events, their data and their attempts, which several pages share.

use ensue_model::{Attempt, Erased, LoggedEvent};
use leptos::prelude::*;

use super::{Ago, data_view, prose};
use crate::{format, paths, query::Query};

/// Renders an event as a two-line link to its page. `more` is added to the end of the first line. `search` is the query
/// of the list that the event's page will link back to.
pub(crate) fn event_summary(
    event: LoggedEvent,
    more: impl IntoView + 'static,
    search: Option<Memo<Query>>,
) -> AnyView {
    let path = paths::event(&event.sequence, event.position);
    view! {
        <a class="summary" href=move || path.clone() + &search.map(|search| search.read().suffix()).unwrap_or_default()>
            <span class="line">
                <span class="name">{event.event_type}</span>
                <span class="quiet">{event.stream}</span>
                {erased_badge(event.erased)}
                {more.into_any()}
            </span>
            {preview(event.data, event.data_cut, event.is_binary)}
        </a>
    }
    .into_any()
}

/// Renders the mark of an event that an erasure has changed.
pub(crate) fn erased_badge(erased: Option<Erased>) -> AnyView {
    let label = erased.map(|erased| if erased == Erased::All { "Data erased" } else { "Fields erased" });
    label.map(|label| view! { <span class="badge">{label}</span> }).into_any()
}

pub(crate) fn preview(data: Option<String>, is_cut: bool, is_binary: bool) -> AnyView {
    let none = if is_binary { "binary data" } else { "no data" };
    let text = data.unwrap_or_else(|| none.to_owned()) + if is_cut { "…" } else { "" };
    view! { <code class="preview">{text}</code> }.into_any()
}

/// Renders all of an event's data, under a heading.
pub(crate) fn event_data(data: Option<String>, is_binary: bool) -> AnyView {
    let why = if is_binary { "This event's data is binary." } else { "This event has no data." };
    let none = || view! { <p class="quiet">{why}</p> }.into_any();
    view! { <h3>"Data"</h3> {data.map_or_else(none, data_view)} }.into_any()
}

/// Renders a text exactly as it is. The inner element keeps a leading newline, which HTML drops straight after `<pre>`.
pub(crate) fn verbatim(text: String) -> AnyView {
    view! { <pre><code>{text}</code></pre> }.into_any()
}

/// Renders a message's attempts, newest first.
pub(crate) fn timeline(attempts: Vec<Attempt>) -> AnyView {
    view! { <ol class="attempts" reversed>{attempts.into_iter().rev().map(attempt).collect_view()}</ol> }
        .into_any()
}

fn attempt(attempt: Attempt) -> AnyView {
    let outcome = match attempt.status {
        Some(status) => format!("HTTP {status}"),
        None => attempt.class.to_string(),
    };
    view! {
        <li>
            <div class="line">
                <span class="badge danger">{outcome}</span>
                <span class="note">
                    <Ago at=attempt.at /> {format!(", took {}", format::micros(attempt.micros))}
                </span>
            </div>
            <p>{prose(&attempt.message)}</p>
            {attempt.answer.filter(|answer| !answer.is_empty()).map(verbatim)}
            {attempt.backtrace.map(backtrace)}
        </li>
    }
    .into_any()
}

fn backtrace(text: String) -> AnyView {
    view! { <details><summary>"Backtrace"</summary> {verbatim(text)}</details> }.into_any()
}
