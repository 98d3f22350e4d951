//! The tile that shows one generation of a reducer.

use ensue_model::{Generation, GenerationState};
use leptos::prelude::*;

use super::{Reducer, definition, place::Place, replay, rollback};
use crate::{
    format,
    parts::{Ago, RunNotices, Trouble, prose},
    paths,
};

/// Renders the tile of the newest generation in this state, if there is one.
///
/// When a new status removes the tile, an effect that is nested in another of the tile's effects can still run once,
/// after the tile's signals have been disposed of. So a nested effect must read the status only through a memo of the
/// tile's own, which is disposed of with those signals.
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
    let is_projection = generation.read_untracked().definition.projection.is_some();
    let name = if is_projection { "Projection".to_owned() } else { format!("Version {version}") };
    let outdated = Memo::new(move |_| generation.read().outdated);
    let swapping = Memo::new(move |_| generation.read().swapping);
    // A retired generation needs no worker and has nothing in the journal, until a rollback has to catch it up.
    let is_idle = move || state == GenerationState::Retired && !swapping.get();
    let served = Signal::derive(move || is_idle() || generation.read().served);
    let paused = Signal::derive(move || generation.read().paused || !is_idle() && reducer.0.read().paused);
    let risk = Memo::new(move |_| generation.get().risk);
    let (step, order) = match state {
        GenerationState::Cold => ("A swap", "Swaps when caught up"),
        _ => ("A rollback", "Rolling back"),
    };
    let caution = move |risk: String| {
        view! { <p class="caution">{prose(&format::sentence(&format!("{step} needs your consent: {risk}")))}</p> }
    };
    let failed = Memo::new(move |_| if is_idle() { 0 } else { generation.read().failed });
    let failures = move || {
        (failed.get() > 0).then(|| {
            let text = format!("{} failed", format::count(failed.get()));
            view! { <a class="badge danger" href=paths::failed_of(&reducer.name())>{text}</a> }
        })
    };
    let (label, browse, footer) = match state {
        GenerationState::Hot => ("Hot", None, skipped(reducer, is_projection)),
        GenerationState::Cold => ("Cold", Some(number), replay::controls(reducer, generation)),
        GenerationState::Retired => ("Retired", Some(number), rollback::controls(reducer, generation)),
    };
    view! {
        <div class="generation" data-generation=state.as_str()>
            <div class="line">
                <span class=format!("badge {state}")>{label}</span>
                <span class="name">{name}</span>
                <span class="quiet">{format!("generation {number}")}</span>
                <RunNotices paused served />
                {move || swapping.get().then(|| view! { <span class="badge cold">{order}</span> })}
                {move || outdated.get().then(|| view! { <span class="badge warning">"Not the deployed definition"</span> })}
                {failures}
            </div>
            <dl class="figures">
                <div>
                    <dt>"Models"</dt>
                    <dd>
                        <a href=Place::models(browse).href(reducer) title="Browse the models" data-noscroll>
                            {move || format::count(generation.read().models)}
                        </a>
                    </dd>
                </div>
                <div>
                    <dt>"Position"</dt>
                    <dd data-position>{move || format::position(generation.read().cursor)}</dd>
                </div>
                <div>
                    <dt>"Started"</dt>
                    <dd><Ago at=started_at /></dd>
                </div>
            </dl>
            {definition::of_generation(reducer, generation)}
            <Trouble text=Memo::new(move |_| generation.get().trouble) />
            {move || risk.get().map(caution)}
            {footer}
        </div>
    }
    .into_any()
}

fn skipped(reducer: Reducer, is_projection: bool) -> AnyView {
    let count = Memo::new(move |_| reducer.0.read().skipped);
    let lacking = if is_projection { "no key or no rule" } else { "no key" };
    let text = move || format!("Skipped {} with {lacking}", format::counted(count.get(), "event"));
    (move || (count.get() > 0).then(|| view! { <p class="note" data-skipped>{text()}</p> })).into_any()
}
