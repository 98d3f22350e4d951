use ensue_model::{Generation, GenerationState};
use leptos::prelude::*;

use super::{Reducer, models, replay};
use crate::{
    format,
    parts::{Ago, RunNotices},
    paths,
};

/// The newest generation in this state, if there is one.
pub(super) fn tile(reducer: Reducer, state: GenerationState) -> impl IntoView {
    let current = Memo::new(move |_| reducer.generation(state));
    let number = Memo::new(move |_| current.read().as_ref().map(|generation| generation.number));
    move || {
        number.get()?;
        let first = current.get_untracked()?;
        let generation = Memo::new(move |_| current.get().unwrap_or_else(|| first.clone()));
        Some(untrack(|| figures(reducer, generation)))
    }
}

fn figures(reducer: Reducer, generation: Memo<Generation>) -> AnyView {
    let Generation { number, version, state, started_at, .. } = generation.get_untracked();
    let served = Signal::derive(move || state == GenerationState::Retired || generation.read().served);
    let failed = Memo::new(move |_| generation.read().failed);
    let failures = move || {
        (failed.get() > 0).then(|| {
            let text = format!("{} failed", format::count(failed.get()));
            view! { <a class="badge danger" href=paths::failed_of(&reducer.name())>{text}</a> }
        })
    };
    let (label, browse) = match state {
        GenerationState::Hot => ("Hot", None),
        GenerationState::Cold => ("Cold", Some(number)),
        GenerationState::Retired => ("Retired", Some(number)),
    };
    view! {
        <div class="generation" data-generation=state.as_str()>
            <div class="line">
                <span class=format!("badge {state}")>{label}</span>
                <span class="name">{format!("Version {version}")}</span>
                <span class="quiet">{format!("generation {number}")}</span>
                <RunNotices served />
                {failures}
            </div>
            <dl class="figures">
                <div>
                    <dt>"Models"</dt>
                    <dd>
                        <a href=models::href(reducer, browse, None) title="Browse the models" data-noscroll>
                            {move || format::count(generation.read().models)}
                        </a>
                    </dd>
                </div>
                <div>
                    <dt>"Position"</dt>
                    <dd>{move || format::position(generation.read().cursor)}</dd>
                </div>
                <div>
                    <dt>"Started"</dt>
                    <dd><Ago at=started_at /></dd>
                </div>
            </dl>
            {(state == GenerationState::Cold).then(|| replay::progress(reducer, generation))}
        </div>
    }
    .into_any()
}
