//! The button that forgets an observer, and what its question says will be lost.

use ensue_model::{Expected, MessageState, ObserverStatus};
use leptos::prelude::*;

use crate::{format, live::Live, pages::guards, parts::ForgetButton};

pub(crate) fn forget_button(observer: Memo<ObserverStatus>) -> AnyView {
    let live = Live::expect();
    // A reducer whose hot version is no longer deployed is still in use, in the version that is deployed. So it counts
    // as served, and has no Forget button.
    let served = Signal::derive(move || {
        let is_stranded =
            observer.read().reducer.as_ref().is_some_and(|reducer| reducer.stranded().is_some());
        observer.read().served || is_stranded && live.with(|status| status.workers) > 0
    });
    // A guard's refused timers are forgotten with it. They stay in the status if a deploy makes it a plain handler, so
    // they are looked for whatever the observer is now.
    let refused_timers = Memo::new(move |_| {
        let name = observer.read().name.clone();
        live.with(|status| guards::refused_timers(status, &name).map(|timers| timers.failed))
    });
    let what = Signal::derive(move || {
        let observer = observer.read();
        let models = if observer.reducer.is_some() { "its models and their view, " } else { "" };
        let timers = observer.timer.as_ref().map(|rule| {
            let pending = format::at_least(rule.timers.pending, rule.timers.pending_cut);
            format!("its timers ({pending} now), which then never fire, ")
        });
        let (timers, failed) = (timers.unwrap_or_default(), observer.journal_size());
        let all = MessageState::ALL.into_iter().map(|state| observer.count(state)).sum::<u64>()
            - observer.failed
            + failed;
        let all = format::counted(all, "unfinished event");
        let refused = refused_timers.get().map(|failed| {
            format!(
                "its refused timers ({} in the journal), which are then never published, ",
                format::count(failed)
            )
        });
        let refused = refused.unwrap_or_default();
        format!(
            "{models}{timers}{refused}its cursor and its queue, which now has {all} ({} failed) and may grow",
            format::count(failed)
        )
    });
    let warning = Signal::derive(move || {
        observer.with(guards::is_guard).then(|| {
            let types = observer.read().events.join(", ");
            format!("This lifts the guard, so events of {types} are then stored unchecked.")
        })
    });
    let expected = Signal::derive(move || {
        let refused = refused_timers.get().unwrap_or(0);
        Expected::default().count(observer.read().journal_size() + refused)
    });
    view! { <ForgetButton name=observer.get_untracked().name served what warning expected /> }.into_any()
}
