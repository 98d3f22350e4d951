//! An erasure's preview, and the form that confirms it.

use ensue_model::{ErasurePreview, FollowUpCount};
use leptos::prelude::*;

use super::{form::user_field, places, sentences};
use crate::{
    erasure_form::ErasureForm,
    format,
    parts::{consequence_list, prose},
    paths,
};

pub(super) fn card(typed: &ErasureForm, preview: ErasurePreview) -> AnyView {
    let (is_risky, what) = (preview.is_risky(), typed.order().unwrap_or_default().extent());
    let ErasurePreview { undecided, follow_ups, consequences, out_of_reach, obstacles, confirmation, .. } =
        preview;
    let undecided = (undecided > 0).then(|| {
        let events = format::counted(undecided, "event");
        view! { <p class="note">{format!("The condition fails on {events}, as it does where a field is missing. Those are not chosen.")}</p> }
    });
    let follow_up = |FollowUpCount { event_type, count, with_copies, .. }| {
        format!(
            "{} of `{event_type}`. Seen to hold an erased value: {}.",
            format::counted(count, "event"),
            format::count(with_copies)
        )
    };
    view! {
        <section class="card padded erasure-preview" aria-label="Preview">
            <h2>{prose(&format!("This would erase {what}"))}</h2>
            {obstacles.iter().map(|text| view! { <p class="refusal" role="alert">{prose(text)}</p> }).collect_view()}
            {places(preview.places)}
            {undecided}
            {sentences("Follow-up events that stay", follow_ups.into_iter().map(follow_up).collect())}
            <h3 hidden=consequences.is_empty()>"Consequences"</h3>
            {consequence_list(consequences.clone())}
            {sentences("Out of reach", out_of_reach)}
            {confirmation.map(|code| confirm(typed.clone(), code, is_risky))}
        </section>
    }
    .into_any()
}

/// The form has its own copy of what was previewed, so that later typing in the other form cannot change what it erases.
fn confirm(typed: ErasureForm, code: String, is_risky: bool) -> AnyView {
    let ErasureForm {
        sequence, streams, ids, condition, fields, all_data, follow_ups, delete_models, ..
    } = typed;
    let previewed = [
        ("confirmation", code),
        ("sequence", sequence),
        ("streams", streams),
        ("ids", ids),
        ("condition", condition),
        ("fields", fields),
        ("all_data", all_data.to_string()),
        ("follow_ups", follow_ups.to_string()),
        ("delete_models", delete_models),
    ];
    let consent = if is_risky {
        "I accept the risks above, and that this cannot be undone"
    } else {
        "I know that this cannot be undone"
    };
    view! {
        <form class="toolbar" method="post" action=paths::href(paths::NEW_ERASURE) autocomplete="off">
            {user_field()}
            {previewed.map(|(name, value)| view! { <input type="hidden" name=name value=value /> })}
            <label class="tick"><input type="checkbox" name="consent" value="true" required /> {consent}</label>
            <button class="button danger" name="step" value="erase">"Erase for good"</button>
        </form>
    }
    .into_any()
}
