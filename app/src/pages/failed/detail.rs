use ensue_model::{Attempt, FailedMessage};
use leptos::prelude::*;

use super::{Selection, list};
use crate::{
    command::Subject,
    format,
    parts::{Ago, Empty, RefusalOf, keyed},
    queries::Page,
};

pub(super) fn panel(found: Signal<Page<FailedMessage>>) -> AnyView {
    let selection = Selection::from_url();
    let found = Signal::derive(move || found.get().rows);
    view! {
        <a class="button close" href=move || Selection { message: None, ..selection.get() }.href() data-noscroll>
            "Close"
        </a>
        {keyed(found, |message| message.id, detail)}
        <Show when=move || found.read().is_empty()>
            <Empty title="No longer in the journal">
                "This message was retried or discarded. If it fails again, it comes back here."
            </Empty>
        </Show>
    }
    .into_any()
}

fn detail(message: Memo<FailedMessage>) -> AnyView {
    let first = message.get_untracked();
    let actions = list::actions("detail", &first);
    let observer = match first.generation {
        Some(generation) => format!("{}, generation {generation}", first.observer),
        None => first.observer,
    };
    let held = move || match message.read().held {
        0 => "Nothing".to_owned(),
        held => format!("{} with this key", format::counted(held, "later message")),
    };
    let attempts = Memo::new(move |_| message.read().attempts.clone());
    view! {
        <h2>{first.event_type}</h2>
        <dl class="facts">
            <dt>"Observer"</dt> <dd>{observer}</dd>
            <dt>"Key"</dt> <dd>{first.key.unwrap_or_else(|| "None: unordered".to_owned())}</dd>
            <dt>"Event id"</dt> <dd><code>{first.event_id}</code></dd>
            <dt>"Position"</dt> <dd>{format::position(first.position)}</dd>
            <dt>"Held behind it"</dt> <dd>{held}</dd>
        </dl>
        {actions}
        <RefusalOf subject=Subject::Message(first.id) />
        <h3>{if first.data_cut { "Start of the data" } else { "Data" }}</h3>
        {match first.data {
            Some(data) => verbatim(data),
            None => view! { <p class="quiet">"This event has no data."</p> }.into_any(),
        }}
        {first.edit.map(|edit| view! { <h3>{format!("As edited by {}", edit.by)}</h3> {verbatim(edit.data)} })}
        <h3>"Attempts, newest first"</h3>
        <ol class="attempts" reversed>{move || attempts.get().into_iter().rev().map(attempt).collect_view()}</ol>
    }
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
            <p>{attempt.message}</p>
            {attempt.answer.filter(|answer| !answer.is_empty()).map(verbatim)}
        </li>
    }
    .into_any()
}

/// The inner element keeps a leading newline, which HTML drops straight after `<pre>`.
fn verbatim(text: String) -> AnyView {
    view! { <pre><code>{text}</code></pre> }.into_any()
}
