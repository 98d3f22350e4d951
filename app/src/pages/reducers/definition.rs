//! A generation's definition, and how one definition differs from another.

use ensue_model::{Definition, Generation, GenerationState};
use leptos::prelude::*;

use super::Reducer;
use crate::parts::{changed_lines, verbatim};

/// Names a generation in a question, like `version 2`. A projection has no versions, so the generation's number is
/// used for it.
pub(super) fn version_or_number(generation: &Generation) -> String {
    match generation.definition.projection {
        Some(_) => format!("generation {}", generation.number),
        None => format!("version {}", generation.version),
    }
}

/// Renders the notice that the hot generation is outdated, and that nothing is under way to replace it.
pub(super) fn outdated_notice(reducer: Reducer) -> impl IntoView {
    let notice = Memo::new(move |_| {
        let part = reducer.with(|status| status.outdated_part().filter(|_| status.stranded().is_none()))?;
        Some(format!(
            "The hot generation was built under other {part} than the deployed ones, so a replay may give other \
            models. Replay it and swap, or deploy its {part} again."
        ))
    });
    move || notice.get().map(|text| view! { <p class="caution" data-outdated>{text}</p> }.into_any())
}

/// Renders the definition on a generation's tile. A reducer in code that no upcast reaches has none.
pub(super) fn of_generation(reducer: Reducer, generation: Memo<Generation>) -> AnyView {
    let definition = generation.get_untracked().definition;
    if definition.is_empty() {
        return ().into_any();
    }
    let label = match (definition.projection.is_some(), definition.upcasts.is_empty()) {
        (true, true) => "Rules",
        (true, false) => "Rules and upcasts",
        (false, _) => "Upcasts",
    };
    view! {
        <details class="definition" data-definition>
            <summary>{label}</summary>
            {verbatim(definition.to_toml(&reducer.name()))}
        </details>
    }
    .into_any()
}

/// Renders how the cold generation's definition differs from the hot one's, if it does.
pub(super) fn change_in_swap(reducer: Reducer) -> Option<AnyView> {
    let (hot, cold) = (reducer.generation(GenerationState::Hot)?, reducer.generation(GenerationState::Cold)?);
    (hot.definition != cold.definition)
        .then(|| change("Change of definition", &hot.definition, &cold.definition, &reducer.name()))
}

/// Renders the lines of two definitions, with a sign before each line that only one of them has.
pub(super) fn change(caption: &'static str, earlier: &Definition, later: &Definition, name: &str) -> AnyView {
    let lines = changed_lines(later.changes_from(earlier, name));
    view! {
        <figure class="definition-change" data-definition-change>
            <figcaption class="note">{caption}</figcaption>
            {lines}
        </figure>
    }
    .into_any()
}
