//! Gives the previewed text to copy into the config, and says what follows from that.

use ensue_model::Definition;
use leptos::{html, prelude::*};

use super::super::definition;
use crate::{
    live::{Connection, Live},
    parts::{copy, prose, textarea_markup},
};

/// Renders the text exactly as it was typed, so that its comments and its other settings are kept.
pub(super) fn card(name: &str, previewed: &Definition, text: &str) -> AnyView {
    let live = Live::expect();
    let deployed =
        untrack(|| live.with(|status| Some(status.observer(name)?.reducer.as_ref()?.definition.clone())));
    let steps = next_steps(name, deployed.as_ref(), previewed);
    let change = deployed
        .filter(|deployed| deployed.projection.is_some() && deployed.projection != previewed.projection)
        .map(|deployed| {
            definition::change("Change from the deployed definition", &deployed, previewed, name)
        });
    let (textarea, notice) = (NodeRef::<html::Textarea>::new(), RwSignal::new(None::<&'static str>));
    let press = move |_| {
        let is_copied = textarea.get_untracked().is_some_and(|textarea| copy(&textarea));
        notice.set(Some(if is_copied { "Copied." } else { "The browser did not copy it. Copy it by hand." }));
    };
    view! {
        <section class="card padded scratch" aria-label="Put it in the config">
            <div class="toolbar">
                <h2>"Put it in the config"</h2>
                <div class="actions">
                    <span class="note" aria-live="polite">{move || notice.get()}</span>
                    <button class="button" hidden=move || live.connection() == Connection::Off on:click=press>"Copy"</button>
                </div>
            </div>
            <p class="quiet">{prose(&steps)}</p>
            <textarea aria-label="TOML to copy" rows="8" readonly node_ref=textarea inner_html=textarea_markup(text)></textarea>
            {change}
        </section>
    }
    .into_any()
}

fn next_steps(name: &str, deployed: Option<&Definition>, previewed: &Definition) -> String {
    let steps = match deployed.map(|deployed| &deployed.projection) {
        None => "Add this text to the config, and restart. The projection is then built from the whole log."
            .to_owned(),
        Some(None) => format!(
            "A reducer in code already has the name `{name}`. Choose another name, or take that reducer out \
            when you add this text."
        ),
        Some(rules) if *rules == previewed.projection => {
            format!("These are the deployed rules of `{name}`, so this text would start no replay.")
        }
        Some(_) => format!(
            "Put this text in place of the sections of `{name}`, keep any settings that it lacks, such as \
            `columns`, and restart. A replay then starts by itself, and the Reducers page has its diff and its swap."
        ),
    };
    format!("Nothing has been stored, since the config is the only source. {steps}")
}
