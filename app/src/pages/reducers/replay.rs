//! The controls that start, pause, cancel and swap in a replay.

use ensue_model::{Generation, GenerationState, ReducerStatus};
use leptos::prelude::*;

use super::{Reducer, consequences, definition, expect_generation, place::Place, progress};
use crate::{
    command::Command,
    parts::{CommandButton, ConfirmedButton, PauseButton},
};

/// What the page offers while a reducer has no cold generation.
#[derive(Clone, PartialEq)]
struct Offer {
    text: String,
    /// Whether the hot generation differs from what is deployed, so that a replay is the expected next step.
    is_due: bool,
    /// The version that the main button replays with. A projection has none.
    highest: Option<u32>,
    lower: Vec<u32>,
}

impl Offer {
    fn of(reducer: &ReducerStatus) -> Option<Self> {
        let hot = reducer.generation(GenerationState::Hot)?;
        if reducer.generation(GenerationState::Cold).is_some() {
            return None;
        }
        let is_projection = reducer.definition.projection.is_some();
        let mut lower = if is_projection { Vec::new() } else { reducer.versions.clone() };
        let highest = lower.pop();
        let (text, is_due) = match (highest, reducer.outdated_part()) {
            (Some(highest), _) if highest > hot.version || reducer.stranded().is_some() => {
                (format!("Version {highest} is waiting for a replay."), true)
            }
            (_, Some(part)) => (format!("The deployed {part} are waiting for a replay."), true),
            (Some(highest), None) => (format!("Rebuild the collection with version {highest}."), false),
            (None, None) => ("Rebuild the collection from the log.".to_owned(), false),
        };
        Some(Self { text, is_due, highest, lower })
    }
}

/// Renders the buttons that start a replay, in place of the cold generation's tile while there is no cold generation.
pub(super) fn offer(reducer: Reducer) -> impl IntoView {
    let offer = Memo::new(move |_| reducer.with(Offer::of));
    let button = move |version, label: String, look| {
        view! { <CommandButton command=Command::Replay { name: reducer.name(), version } label look /> }
    };
    move || {
        let Offer { text, is_due, highest, lower } = offer.get()?;
        let look = if is_due { "primary" } else { "" };
        let others =
            lower.into_iter().map(|other| button(Some(other), format!("Replay with version {other}"), ""));
        let offer = view! {
            <div class="generation vacant">
                <p class="quiet">{text}</p>
                <div class="actions">{button(highest, "Replay".to_owned(), look)} {others.collect_view()}</div>
            </div>
        };
        Some(offer.into_any())
    }
}

pub(super) fn controls(reducer: Reducer, cold: Memo<Generation>) -> AnyView {
    let name = reducer.name();
    let (number, target) = cold.with_untracked(|cold| (cold.number, definition::version_or_number(cold)));
    let swap_question = format!("Swap {name} to {target}?");
    let paused = Signal::derive(move || cold.read().paused);
    let is_rolling_back = move || {
        reducer.with(|status| status.generation(GenerationState::Retired).is_some_and(|one| one.swapping))
    };
    let effect = Signal::derive(move || {
        let sinks =
            match reducer.with(|status| (status.sinks.len(), status.sinks.iter().any(|sink| sink.paused))) {
                (0, _) => "",
                (_, false) => " Each sink follows when it has all the new models.",
                (_, true) => " A sink is paused, and its readers get nothing new until you resume it.",
            };
        format!("Readers of its view get generation {number} at once, and the hot one is retired.{sinks}")
    });
    view! {
        {progress::bar(reducer, cold, format!("Replay of {name}"))}
        <div class="toolbar">
            <div class="actions">
                <PauseButton name=name.clone() paused expected=expect_generation(cold) pause=Command::PauseReplay resume=Command::ResumeReplay />
                <ConfirmedButton
                    id=format!("cancel-{name}")
                    command=Command::CancelReplay(name.clone())
                    expected=expect_generation(cold)
                    label="Cancel"
                    question=format!("Cancel the replay of {name}?")
                    consequence=format!("Generation {number} is deleted. The hot generation is not touched.")
                    answer="Cancel replay"
                />
                <a class="button" href=Place::diff(number).href(reducer) data-noscroll>"Diff"</a>
            </div>
            <div class="actions">
                {swap_order_button(reducer, cold)}
                <ConfirmedButton
                    id=format!("swap-{name}")
                    command=Command::Swap(name.clone())
                    expected=expect_generation(cold)
                    consequences=consequences(cold)
                    label="Swap"
                    question=swap_question
                    consequence=effect
                    answer="Swap now"
                    primary=true
                    disabled=Signal::derive(move || !cold.read().caught_up || is_rolling_back())
                />
            </div>
        </div>
    }
    .into_any()
}

/// Renders the button that orders a worker to swap when the replay has caught up, or the button that cancels that
/// order.
fn swap_order_button(reducer: Reducer, cold: Memo<Generation>) -> impl IntoView {
    let (number, target) = cold.with_untracked(|cold| (cold.number, definition::version_or_number(cold)));
    let ordered = Memo::new(move |_| cold.read().swapping);
    let ready = Memo::new(move |_| cold.read().caught_up);
    let side_effects = Signal::derive(move || {
        cold.get().consequences.into_iter().filter(|one| !one.is_risk).collect::<Vec<_>>()
    });
    let command = move |wanted| Command::SwapWhenCaughtUp { name: reducer.name(), wanted };
    move || {
        if ordered.get() {
            return Some(
                view! { <CommandButton command=command(false) expected=expect_generation(cold) label="Call off the swap" /> }.into_any(),
            );
        }
        let name = reducer.name();
        let order = || {
            view! {
                <ConfirmedButton
                    id=format!("order-{name}")
                    command=command(true)
                    expected=expect_generation(cold)
                    consequences=side_effects
                    label="Swap when caught up"
                    question=format!("Swap {name} to {target} when it has caught up?")
                    consequence=format!(
                        "Readers then get generation {number}, with no further question. A swap that needs \
                        your consent waits for it."
                    )
                    answer="Order the swap"
                />
            }
        };
        (!ready.get()).then(|| order().into_any())
    }
}
