//! The timer rules, each with the figures of its timers.

use chrono::{DateTime, Utc};
use ensue_model::{ObserverStatus, TimerCounts, TimerRuleStatus};
use leptos::prelude::*;

use super::due;
use crate::{
    command::Subject,
    format,
    live::Live,
    pages::queues::forget_button,
    parts::{Empty, PauseButton, RefusalOf, RunNotices, Trouble, keyed, prose, rebuilt, small_figure},
    paths,
};

pub(super) fn section() -> AnyView {
    let observers = Live::expect().observers();
    let rules = Signal::derive(move || {
        observers.get().into_iter().filter(|one| one.timer.is_some()).collect::<Vec<_>>()
    });
    view! {
        <h2 class="section">"Timer rules"</h2>
        <section class="card">
            <ul class="list scheduled" aria-label="Timer rules" hidden=move || rules.read().is_empty()>
                {keyed(rules, |rule| rule.name.clone(), row)}
            </ul>
            <div hidden=move || !rules.read().is_empty()>
                <Empty title="No timer rules">
                    "A timer rule keeps a timer for each stream, which some events start and others cancel. Add "
                    <code>"[timers.NAME]"</code> " to " <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
        </section>
    }
    .into_any()
}

fn row(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.get_untracked().name;
    let (paused, served) =
        (Signal::derive(move || observer.read().paused), Signal::derive(move || observer.read().served));
    let counts: Memo<TimerCounts> =
        Memo::new(move |_| observer.get().timer.map(|rule| rule.timers).unwrap_or_default());
    let text = Memo::new(move |_| observer.get().timer.as_ref().map(description).unwrap_or_default());
    let delay = move || observer.get().timer.map(|rule| format::delay(rule.after_millis));
    let next_due = |(at, overdue_since): (Option<DateTime<Utc>>, Option<DateTime<Utc>>)| match at {
        Some(at) => due::time(at, overdue_since),
        None => "–".into_any(),
    };
    view! {
        <li id=paths::scheduled_id(&name) data-rule=name.clone()>
            <div>
                <div class="line">
                    <h3>{name.clone()}</h3>
                    <RunNotices paused served />
                    <a class="badge danger" href=paths::failed_of(&name) hidden=move || observer.read().failed == 0>
                        {move || format!("{} failed", format::count(observer.read().failed))}
                    </a>
                </div>
                <p class="note" data-summary>{move || prose(&text.get())}</p>
            </div>
            <dl class="figures">
                {small_figure("Delay", delay)}
                {small_figure("Next due", rebuilt(move || counts.with(|all| (all.next_due_at, all.overdue_since)), next_due))}
                {small_figure("Pending", move || counts.with(|all| format::at_least(all.pending, all.pending_cut)))}
            </dl>
            <div class="actions">
                <a class="button" href=paths::timers_of(&name)>"Timers"</a>
                <a class="button" href=paths::queue(&name, None)>"Queue"</a>
                {forget_button(observer)}
                <PauseButton name=name.clone() paused />
            </div>
            {due::overdue_notice(counts)}
            <Trouble text=Memo::new(move |_| observer.get().trouble) />
            <RefusalOf subject=Subject::Named(name.clone()) />
        </li>
    }
    .into_any()
}

/// Says what starts and cancels a rule's timers, and what they publish. The types are in backticks, for `prose`.
fn description(rule: &TimerRuleStatus) -> String {
    let any_of = |types: &[String]| format!("`{}`", types.join("` or `"));
    let cancelled = match rule.cancel.is_empty() {
        true => String::new(),
        false => format!(", and cancelled by {}", any_of(&rule.cancel)),
    };
    format!("Started by {}{cancelled}. Publishes `{}`.", any_of(&rule.events), rule.event_type)
}
