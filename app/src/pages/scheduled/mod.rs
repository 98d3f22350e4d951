//! The Scheduled page, which shows schedules, timer rules, and the timers that have yet to fire.

mod actions;
mod detail;
mod due;
mod rules;
mod schedules;
mod timers;

use leptos::prelude::*;

use crate::parts::Page;

#[component]
pub fn ScheduledPage() -> impl IntoView {
    view! {
        <Page title="Scheduled" summary="Events that will be published later, once or again and again.">
            {schedules::section()}
            {rules::section()}
            {timers::section()}
        </Page>
    }
}
