//! The controls of a retired generation: rolling back to it, and dropping it.

use ensue_model::{Generation, GenerationState};
use leptos::prelude::*;

use super::{Reducer, consequences, definition, expect_generation, progress};
use crate::{
    command::Command,
    format,
    parts::{CommandButton, ConfirmedButton},
};

pub(super) fn controls(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    let returning = Memo::new(move |_| retired.read().swapping);
    let controls = move || {
        let part = if returning.get() { rollback_controls } else { idle_controls };
        untrack(|| part(reducer, retired))
    };
    controls.into_any()
}

fn idle_controls(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    let name = reducer.name();
    let generation = retired.get_untracked();
    let (number, target) = (generation.number, definition::version_or_number(&generation));
    let remedy = match generation.definition.projection {
        Some(_) => "only a replay under the same rules can bring those models back".to_owned(),
        None => format!("only a replay can bring {target} back"),
    };
    let is_retired = |generation: &&Generation| generation.state == GenerationState::Retired;
    let loss = Memo::new(move |_| {
        let deleted = match reducer.with(|status| status.generations.iter().filter(is_retired).count()) {
            ..=1 => format!("Generation {number} is"),
            all => format!("Generation {number} and {} are", format::counted(all as u64 - 1, "earlier one")),
        };
        format!("{deleted} deleted, so {remedy}. This cannot be undone.")
    });
    view! {
        <div class="toolbar">
            <ConfirmedButton
                id=format!("drop-{name}")
                command=Command::DropRetired(name.clone())
                expected=expect_generation(retired)
                label="Drop"
                question=format!("Drop what {name} has retired?")
                consequence=loss
                answer="Drop for good"
            />
            <ConfirmedButton
                id=format!("rollback-{name}")
                command=Command::Rollback(name.clone())
                expected=expect_generation(retired)
                consequences=consequences(retired)
                label="Roll back"
                question=format!("Roll {name} back to {target}?")
                consequence=format!("Generation {number} catches up, and then readers get it. The hot one is retired.")
                answer="Roll back now"
            />
        </div>
    }
    .into_any()
}

fn rollback_controls(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    // A risk may appear only once the generation has caught up, long after the request was answered. The rollback then
    // waits for the operator to confirm it again.
    let at_risk = Memo::new(move |_| retired.read().risk.is_some());
    let go_on = move || {
        let (name, generation) = (reducer.name(), retired.get_untracked());
        let (number, target) = (generation.number, definition::version_or_number(&generation));
        let button = || {
            view! {
                <ConfirmedButton
                    id=format!("rollback-{name}")
                    command=Command::Rollback(name.clone())
                    expected=expect_generation(retired)
                    consequences=consequences(retired)
                    label="Finish the rollback"
                    question=format!("Roll {name} back to {target}?")
                    consequence=format!("Readers get generation {number}, and the hot one is retired.")
                    answer="Roll back now"
                />
            }
        };
        at_risk.get().then(|| untrack(|| button().into_any()))
    };
    view! {
        {progress::bar(reducer, retired, format!("Rollback of {}", reducer.name()))}
        <div class="toolbar">
            <CommandButton command=Command::CancelRollback(reducer.name()) expected=expect_generation(retired) label="Cancel the rollback" />
            {go_on}
        </div>
    }
    .into_any()
}
