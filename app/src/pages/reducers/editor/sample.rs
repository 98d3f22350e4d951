//! What a draft makes of a sample of the events: its counts, its failures and its first models.

use ensue_model::{EventFailure, ReducerPreview, StoredModel};
use leptos::prelude::*;

use crate::{format, parts::prose, paths};

pub(super) fn card(name: &str, preview: ReducerPreview) -> AnyView {
    let ReducerPreview {
        after,
        events,
        skipped,
        failed,
        held,
        until,
        head,
        model_count,
        models,
        failures,
        ..
    } = preview;
    let count = |word: &'static str, label: &'static str, hint: &'static str, number: u64| {
        view! { <div title=hint><dt>{label}</dt> <dd data-sample=word>{format::count(number)}</dd></div> }
    };
    let title = format!("Preview of {name}");
    view! {
        <section class="card padded sample" aria-label="Preview">
            <h2>{title}</h2>
            <dl class="figures differences">
                {count("events", "Events", "Events that have one of the rules' types", events)}
                {count("models", "Models", "Models that those events give", model_count)}
                {count("skipped", "Skipped", "Events that have no key, or that no rule is for", skipped)}
                {count("failed", "Failed", "Events that a key, a rule or an upcast fails on", failed)}
                {count("held", "Held", "Events that come after a failed event of their key", held)}
            </dl>
            {extent(after, until, head)}
            {(events == 0).then(|| view! { <p class="caution">"No event in the sample has one of the rules' types."</p> })}
            {(failed > 0).then(|| failure_list(failures, failed))}
            {(model_count > 0).then(|| model_table(models, model_count))}
        </section>
    }
    .into_any()
}

/// Says how much of the log the sample covers, because models that lack some events look like any others.
fn extent(after: i64, until: i64, head: i64) -> AnyView {
    let (is_whole, last) = (after == 0 && until >= head, format::position(head));
    let text = if is_whole {
        format!("The sample is the whole log, up to position {last}.")
    } else if after >= head {
        format!("The sample is empty, because the log ends at position {last}.")
    } else {
        format!(
            "The sample is only a part of the log: positions {} to {}, of {last}. The models lack the other events.",
            format::position(after + 1),
            format::position(until)
        )
    };
    let look = if is_whole { "note" } else { "caution" };
    view! { <p class=look data-extent>{text}</p> }.into_any()
}

/// Returns a list's heading, like `Models` or `Models: the first 20 of 4,372`.
fn heading(label: &str, shown: usize, total: u64) -> String {
    match (shown as u64) < total {
        true => format!("{label}: the first {} of {}", format::count(shown as u64), format::count(total)),
        false => label.to_owned(),
    }
}

fn failure_list(mut failures: Vec<EventFailure>, total: u64) -> AnyView {
    // One mistake in a rule tends to fail many events alike, and a long list of them would push the models out of
    // sight.
    const MAX_SHOWN: usize = 10;
    failures.truncate(MAX_SHOWN);
    let item = |EventFailure { sequence, position, event_type, key, cause, .. }| {
        // The event opens in another tab, because leaving this page would lose the text.
        view! {
            <li>
                <div class="line">
                    <a class="name" href=paths::event(&sequence, position) target="_blank">
                        {format!("Event {}", format::position(position))}
                    </a>
                    <span class="quiet">{event_type}</span>
                    {key.map(|key| view! { <code>{key}</code> })}
                </div>
                <p class="cause">{prose(&cause)}</p>
            </li>
        }
    };
    let title = heading("Failures", failures.len(), total);
    view! {
        <h3>{title}</h3>
        <ul class="list" aria-label="Failures">{failures.into_iter().map(item).collect_view()}</ul>
    }
    .into_any()
}

fn model_table(models: Vec<StoredModel>, total: u64) -> AnyView {
    let row = |StoredModel { key, json, .. }| {
        let model = model_text(&key, json);
        view! { <tr data-key=key.clone()><th scope="row">{key.clone()}</th> <td>{model}</td></tr> }
    };
    let title = heading("Models", models.len(), total);
    view! {
        <h3>{title}</h3>
        <div class="panel">
            <table class="models" aria-label="Models">
                <thead>
                    <tr><th scope="col">"Key"</th> <th scope="col">"Model"</th></tr>
                </thead>
                <tbody>{models.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

/// Puts a long model in a box that scrolls, since one with many children would fill several screens. The box takes the
/// focus so that a keyboard can scroll it. A short model has no box, and so adds no stop for the Tab key.
fn model_text(key: &str, json: String) -> AnyView {
    const MAX_SHORT_BYTES: usize = 250;
    if json.len() <= MAX_SHORT_BYTES {
        return view! { <code>{json}</code> }.into_any();
    }
    let label = format!("Model of {key}");
    view! { <code class="long-model" tabindex="0" role="group" aria-label=label>{json}</code> }.into_any()
}
