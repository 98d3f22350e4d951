//! Fire now and Cancel, for one timer.

use ensue_model::Timer;
use leptos::prelude::*;

use crate::{command::Command, format, parts::ConfirmedButton};

/// Renders Fire now and Cancel. `place` tells apart the two sets of buttons that one timer can have on the page.
pub(super) fn buttons(place: &str, timer: Memo<Timer>) -> AnyView {
    let (id, shown_as) = timer.with_untracked(|timer| (timer.id, format::timer(timer)));
    let (fire, cancel) =
        (Command::FireTimer { id, shown_as: shown_as.clone() }, Command::CancelTimer { id, shown_as });
    let text = move |write: fn(&Timer) -> String| Signal::derive(move || timer.with(write));
    let (fire_question, cancel_question) = (
        text(|timer| format!("Fire {} now?", format::timer(timer))),
        text(|timer| format!("Cancel {}?", format::timer(timer))),
    );
    let (if_fired, if_cancelled) = (text(firing_consequence), text(cancelling_consequence));
    view! {
        <div class="actions">
            <ConfirmedButton
                id=format!("fire-{place}-{id}")
                command=fire
                label="Fire now"
                question=fire_question
                consequence=if_fired
                answer="Fire the timer"
            />
            <ConfirmedButton
                id=format!("cancel-{place}-{id}")
                command=cancel
                label="Cancel"
                question=cancel_question
                consequence=if_cancelled
                answer="Cancel the timer"
            />
        </div>
    }
    .into_any()
}

fn firing_consequence(timer: &Timer) -> String {
    let order = if timer.stream.is_some() { ", ahead of any earlier timer of its stream" } else { "" };
    format!(
        "Its {} event is published now{order}, and not at {}.{} This cannot be undone.",
        timer.event_type,
        format::moment(timer.due_at),
        replacement_note(timer)
    )
}

fn cancelling_consequence(timer: &Timer) -> String {
    let restart =
        timer.rule.as_ref().map(|rule| format!(" A later event may make {rule} start a new timer."));
    format!(
        "Its {} event, which is due at {}, is never published.{}{} This cannot be undone.",
        timer.event_type,
        format::moment(timer.due_at),
        restart.unwrap_or_default(),
        replacement_note(timer)
    )
}

/// Returns a sentence to append for a named timer. A command finds its timer by the id, which a replacement keeps.
fn replacement_note(timer: &Timer) -> &'static str {
    match timer.name {
        Some(_) => " If the application replaces the timer meanwhile, this applies to the replacement.",
        None => "",
    }
}
