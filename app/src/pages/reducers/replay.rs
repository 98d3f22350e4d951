use ensue_model::Generation;
use leptos::prelude::*;

use super::{
    Reducer,
    pace::{Pace, Sample},
};
use crate::{command::Command, format, live::Live, parts::ConfirmedButton};

/// How far a cold generation has come, and the two ways for it to end.
pub(super) fn progress(reducer: Reducer, cold: Memo<Generation>) -> AnyView {
    let (live, name) = (Live::expect(), reducer.name());
    let Generation { number, version, .. } = cold.get_untracked();
    let pace = Memo::new(move |earlier: Option<&Pace>| {
        let millis = live.now().map_or(0, |now| now.timestamp_millis());
        let Generation { cursor, head, .. } = cold.get();
        earlier.cloned().unwrap_or_default().with(Sample { millis, cursor, head })
    });
    let ready = Memo::new(move |_| cold.read().caught_up);
    let permille = move || match cold.get() {
        Generation { caught_up: true, .. } => 1000,
        Generation { cursor, head, .. } => cursor * 1000 / head.max(1),
    };
    let outlook = move || {
        if ready.get() {
            return "Caught up, and ready to swap".to_owned();
        }
        let pace = pace.read();
        let parts = [
            Some(format!("{}% of {}", permille() / 10, format::position(cold.read().head))),
            pace.events_per_second().map(|rate| format!("{} events/s", format::count(rate))),
            pace.seconds_left().map(|left| format!("{} left", format::seconds(left))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    };
    view! {
        <progress max="1000" value=permille aria-label=format!("Replay of {name}")></progress>
        <div class="toolbar">
            <span class="note" data-outlook>{outlook}</span>
            <div class="actions">
                <ConfirmedButton
                    id=format!("cancel-{name}")
                    command=Command::CancelReplay(name.clone())
                    label="Cancel"
                    question=format!("Cancel the replay of {name}?")
                    consequence=format!("Generation {number} is deleted. The hot generation is not touched.")
                    answer="Cancel replay"
                />
                <ConfirmedButton
                    id=format!("swap-{name}")
                    command=Command::Swap { name: name.clone(), consent: false }
                    label="Swap"
                    question=format!("Swap {name} to version {version}?")
                    consequence=format!("Readers get generation {number} at once, and the hot one is retired.")
                    answer="Swap now"
                    primary=true
                    disabled=Signal::derive(move || !ready.get())
                />
            </div>
        </div>
    }
    .into_any()
}
