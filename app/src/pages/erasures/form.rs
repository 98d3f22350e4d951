//! The page for a new erasure. Its forms are plain ones, which the server answers with the page again.

use leptos::prelude::*;

use super::{NEEDS_ERASER, preview};
use crate::{
    erasure_form::{ErasureForm, PostedErasure},
    format,
    parts::{Empty, Page, prose, textarea_markup},
    paths,
    visit::Visit,
};

#[component]
pub fn NewErasurePage() -> impl IntoView {
    let posted = SharedValue::new(use_context::<PostedErasure>).into_inner();
    let (typed, answer) = posted.map(|posted| (posted.form, Some(posted.answer))).unwrap_or_default();
    let result = match answer {
        Some(Ok(preview)) => preview::card(&typed, preview),
        Some(Err(refusal)) => view! { <p class="refusal" role="alert">{prose(&format::sentence(&refusal.reason))}</p> }.into_any(),
        None => view! {
            <section class="card" aria-label="Preview">
                <Empty title="No preview yet">"Press Preview to see every copy that would go. Nothing is erased until you confirm that."</Empty>
            </section>
        }
        .into_any(),
    };
    let content = match expect_context::<Visit>().may_erase {
        true => view! { <div class="scratch-editor">{form(typed)} <div class="stack">{result}</div></div> }
            .into_any(),
        false => view! { <p class="caution">{NEEDS_ERASER}</p> }.into_any(),
    };
    view! {
        <Page
            title="Erase or export a person's data"
            summary="Choose their events. An erasure also reaches the models, timers, messages and sinks that have copies."
            within=(paths::href(paths::ERASURES), "Erasures")
        >
            {content}
        </Page>
    }
    .into_any()
}

fn form(typed: ErasureForm) -> AnyView {
    let ErasureForm {
        sequence, streams, ids, condition, fields, all_data, follow_ups, delete_models, ..
    } = typed;
    view! {
        <form class="card padded erasure-form" method="post" action=paths::href(paths::NEW_ERASURE) autocomplete="off">
            {user_field()}
            <fieldset>
                <legend>"Which events"</legend>
                <p class="note">"Fill in at least one of the first three. An event must match each that you fill in."</p>
                {line("condition", "Condition", "data.customer == 14646", condition)}
                <div class="fields">
                    {lines("streams", "Streams, one a line", "customer-14646", &streams)}
                    {lines("ids", "Ids, one a line", "", &ids)}
                </div>
                {line("sequence", "Sequence", "All sequences", sequence)}
            </fieldset>
            <fieldset>
                <legend>"What to erase"</legend>
                {lines("fields", "Fields, one a line. Each becomes null, or the value after =", "email\naddress.street\nname=Anonymous", &fields)}
                {tick("all_data", "All of the data, in place of fields", all_data)}
                {tick("follow_ups", "Also the events that these have caused", follow_ups)}
                {line("delete_models", "Reducers whose models may be deleted if they cannot be folded again", "None", delete_models)}
            </fieldset>
            <div class="actions">
                <button class="button primary" name="step" value="preview">"Preview"</button>
                <button class="button" name="step" value="export">"Export the events"</button>
            </div>
        </form>
    }
    .into_any()
}

/// Renders the name that the page shows, so that the server refuses the form if someone else has signed in since.
pub(super) fn user_field() -> AnyView {
    expect_context::<Visit>()
        .user
        .map(|user| view! { <input type="hidden" name="user" value=user /> })
        .into_any()
}

fn line(name: &'static str, label: &'static str, example: &'static str, value: String) -> AnyView {
    view! { <label class="field"><span>{label}</span> <input name=name placeholder=example value=value spellcheck="false" /></label> }.into_any()
}

fn lines(name: &'static str, label: &'static str, example: &'static str, value: &str) -> AnyView {
    view! {
        <label class="field">
            <span>{label}</span>
            <textarea name=name rows="3" placeholder=example spellcheck="false" inner_html=textarea_markup(value)></textarea>
        </label>
    }
    .into_any()
}

fn tick(name: &'static str, label: &'static str, is_ticked: bool) -> AnyView {
    view! { <label class="tick"><input type="checkbox" name=name value="true" checked=is_ticked /> {label}</label> }.into_any()
}
