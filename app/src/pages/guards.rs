//! What the pages say of a guard, and of the handler that keeps a guard's refused timers.

use ensue_model::{ObserverStatus, Status};
use leptos::prelude::*;

use crate::{live::Live, parts::rebuilt, paths};

/// The part that a handler has in guarding events. A handler with such a part has no mode to switch.
#[derive(Clone, PartialEq)]
pub(super) enum GuardRole {
    Guard { allows_unguarded: bool },
    RefusedTimers { guard: String },
}

impl GuardRole {
    pub(super) fn of(observer: &ObserverStatus) -> Option<Self> {
        let handler = observer.handler.as_ref()?;
        match &handler.guard {
            Some(guard) => Some(Self::Guard { allows_unguarded: guard.allows_unguarded }),
            None => handler.refused_timers_of.clone().map(|guard| Self::RefusedTimers { guard }),
        }
    }

    /// Returns the sentences that tell an operator what the role means.
    pub(super) fn meaning(&self) -> String {
        match self {
            Self::Guard { allows_unguarded } => {
                let unguarded = if *allows_unguarded {
                    "is stored, and put to the guard afterwards. A refusal then goes to the journal, and the event \
                     stays in the log"
                } else {
                    "is refused"
                };
                format!(
                    "A guard runs inside each publish of its events, and can refuse it. So it cannot be switched or \
                     paused. An unguarded event, which comes by SQL or another way on which the guard cannot run, \
                     {unguarded}."
                )
            }
            Self::RefusedTimers { guard } => format!(
                "Each message here is a timer that came due and did not pass {guard}, so its event was not published. \
                 Retry puts the event to the guard again, and Discard gives it up."
            ),
        }
    }
}

pub(super) fn is_guard(observer: &ObserverStatus) -> bool {
    matches!(GuardRole::of(observer), Some(GuardRole::Guard { .. }))
}

/// Returns the guard whose refused timers the observer keeps, if that is its work.
pub(super) fn guard_of_timers(observer: &ObserverStatus) -> Option<String> {
    observer.handler.as_ref()?.refused_timers_of.clone()
}

/// Returns the handler that keeps a guard's refused timers. The status has it only once the guard has refused one.
pub(super) fn refused_timers<'a>(status: &'a Status, guard: &str) -> Option<&'a ObserverStatus> {
    status.observers.iter().find(|one| guard_of_timers(one).as_deref() == Some(guard))
}

/// Returns the word that stands beside an observer's name.
pub(super) fn noun(observer: &ObserverStatus) -> &'static str {
    match GuardRole::of(observer) {
        Some(GuardRole::Guard { .. }) => "guard",
        Some(GuardRole::RefusedTimers { .. }) => "refused timers",
        None => observer.kind.noun(),
    }
}

/// Renders what stands in the place of the mode switch, with a link between a guard and its refused timers.
pub(super) fn mode_note(name: String, role: GuardRole) -> AnyView {
    let meaning = role.meaning();
    let content = match role {
        GuardRole::Guard { allows_unguarded } => {
            let live = Live::expect();
            let unguarded =
                if allows_unguarded { "Allows unguarded events" } else { "Refuses unguarded events" };
            let timers =
                move || live.with(|status| refused_timers(status, &name).map(|one| one.name.clone()));
            let link = |timers: String| {
                view! { <a class="note" href=paths::queue(&timers, None)>"Refused timers"</a> }.into_any()
            };
            view! {
                <span class="badge cold">"Guard: always inline"</span>
                <span class="note">{unguarded}</span>
                {rebuilt(timers, move |timers: Option<String>| timers.map(link).into_any())}
            }
            .into_any()
        }
        GuardRole::RefusedTimers { guard } => {
            let href = paths::queue(&guard, None);
            view! { <span class="note">"Timers refused by " <a href=href>{guard}</a></span> }.into_any()
        }
    };
    view! { <div class="line guard-role" title=meaning>{content}</div> }.into_any()
}

/// Renders a paragraph on what the observer with this name does, if it is a guard or keeps one's refused timers.
pub(super) fn explanation(name: String) -> AnyView {
    let live = Live::expect();
    let meaning = move || live.with(|status| Some(GuardRole::of(status.observer(&name)?)?.meaning()));
    rebuilt(meaning, |meaning: Option<String>| {
        meaning.map(|text| view! { <p class="quiet" data-guard-meaning>{text}</p> }).into_any()
    })
}

/// Renders a line for the journal's detail, if the observer with this name keeps a guard's refused timers.
pub(super) fn refused_timer_note(name: String) -> AnyView {
    let live = Live::expect();
    let guard = move || live.with(|status| guard_of_timers(status.observer(&name)?));
    let note = |guard: String| {
        let href = paths::queue(&guard, None);
        view! {
            <p class="quiet" data-refused-timer>
                "This timer came due and did not pass the guard " <a href=href>{guard}</a>
                ", so its event was not published. Retry puts the event to the guard again."
            </p>
        }
        .into_any()
    };
    rebuilt(guard, move |guard: Option<String>| guard.map(note).into_any())
}
