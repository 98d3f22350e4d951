//! The Scheduled page, which shows schedules, timer rules, and the timers that have yet to fire.

mod actions;
mod detail;
pub(super) mod due;
mod rules;
mod schedules;
mod timers;

use leptos::prelude::*;

use crate::{parts::Page, query::Query};

#[component]
pub fn ScheduledPage() -> impl IntoView {
    // A link to a timer must show it on the first screen, even without a script, so the timers then come first. The
    // order is chosen only once, so that the list does not jump away when a timer is opened or closed in place.
    let opens_timer = Query::current().read_untracked().get::<i64>("timer").is_some();
    let [first, second, third]: [fn() -> AnyView; 3] = if opens_timer {
        [timers::section, schedules::section, rules::section]
    } else {
        [schedules::section, rules::section, timers::section]
    };
    view! {
        <Page title="Scheduled" summary="Events that will be published later, once or again and again.">
            {first()}
            {second()}
            {third()}
        </Page>
    }
}
