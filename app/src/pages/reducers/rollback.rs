//! The way back to a retired generation, and the end of it.

use ensue_model::{Generation, GenerationState};
use leptos::prelude::*;

use super::{Reducer, progress};
use crate::{
    command::Command,
    format,
    parts::{CommandButton, ConfirmedButton},
};

pub(super) fn controls(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    let returning = Memo::new(move |_| retired.read().swapping);
    let controls = move || {
        let part = if returning.get() { under_way } else { at_rest };
        untrack(|| part(reducer, retired))
    };
    controls.into_any()
}

fn at_rest(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    let name = reducer.name();
    let Generation { number, version, .. } = retired.get_untracked();
    let is_retired = |generation: &&Generation| generation.state == GenerationState::Retired;
    let loss = Memo::new(move |_| {
        let deleted = match reducer.with(|status| status.generations.iter().filter(is_retired).count()) {
            ..=1 => format!("Generation {number} is"),
            all => format!("Generation {number} and {} are", format::counted(all as u64 - 1, "earlier one")),
        };
        format!(
            "{deleted} deleted, so only a replay can bring version {version} back. This cannot be undone."
        )
    });
    view! {
        <div class="toolbar">
            <ConfirmedButton
                id=format!("drop-{name}")
                command=Command::DropRetired(name.clone())
                label="Drop"
                question=format!("Drop what {name} has retired?")
                consequence=loss
                answer="Drop for good"
            />
            <ConfirmedButton
                id=format!("rollback-{name}")
                command=Command::Rollback { name: name.clone(), consent: false }
                label="Roll back"
                question=format!("Roll {name} back to version {version}?")
                consequence=format!("Generation {number} catches up, and then readers get it. The hot one is retired.")
                answer="Roll back now"
            />
        </div>
    }
    .into_any()
}

fn under_way(reducer: Reducer, retired: Memo<Generation>) -> AnyView {
    // A risk shows only once it has caught up, long after the request was answered. The order then waits.
    let at_risk = Memo::new(move |_| retired.read().risk.is_some());
    let go_on = move || {
        let command = Command::Rollback { name: reducer.name(), consent: true };
        at_risk.get().then(|| view! { <CommandButton command label="Roll back anyway" look="danger" /> })
    };
    view! {
        {progress::bar(retired, format!("Rollback of {}", reducer.name()))}
        <div class="toolbar">
            <CommandButton command=Command::CancelRollback(reducer.name()) label="Cancel the rollback" />
            {go_on}
        </div>
    }
    .into_any()
}
