//! The schedules, each with its last and next tick.

use chrono::{DateTime, Utc};
use ensue_model::{Missed, ScheduleStatus, SkippedTicks};
use leptos::prelude::*;

use super::due;
use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{
        Ago, ConfirmedButton, Empty, ForgetButton, PauseButton, RefusalOf, RunNotices, Trouble, keyed,
        rebuilt, small_figure,
    },
    paths,
};

pub(super) fn section() -> AnyView {
    let live = Live::expect();
    let schedules = Signal::derive(move || live.with(|status| status.schedules.clone()));
    view! {
        <h2>"Schedules"</h2>
        <section class="card">
            <ul class="list scheduled" aria-label="Schedules" hidden=move || schedules.read().is_empty()>
                {keyed(schedules, |schedule| schedule.name.clone(), row)}
            </ul>
            <div hidden=move || !schedules.read().is_empty()>
                <Empty title="No schedules">
                    "A schedule publishes an event at the times of a cron expression. Add " <code>"[schedules.NAME]"</code>
                    " to " <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
        </section>
    }
    .into_any()
}

fn row(schedule: Memo<ScheduleStatus>) -> AnyView {
    let name = schedule.get_untracked().name;
    let (paused, served) =
        (Signal::derive(move || schedule.read().paused), Signal::derive(move || schedule.read().served));
    let is_stopped = move || paused.get() || !served.get();
    let last_tick = |tick: Option<DateTime<Utc>>| match tick {
        Some(at) => view! { <Ago at /> }.into_any(),
        None => "None yet".into_any(),
    };
    view! {
        <li id=paths::scheduled_id(&name) data-schedule=name.clone()>
            <div>
                <div class="line">
                    <h3>{name.clone()}</h3>
                    <RunNotices paused served />
                </div>
                <p class="note" data-summary>
                    "Publishes " <code>{move || schedule.get().event_type}</code>
                    " at " <code class="cron">{move || schedule.get().cron}</code>
                    {move || format!(" in {}.", schedule.read().zone)}
                </p>
                <p class="note" data-missed hidden=move || !is_stopped()>{move || after_a_gap(schedule.read().missed)}</p>
                {rebuilt(move || schedule.get().last_skip, |skip: Option<SkippedTicks>| skip.map(last_skip).into_any())}
            </div>
            <dl class="figures">
                {small_figure("Last tick", rebuilt(move || schedule.read().last_tick, last_tick))}
                {small_figure("Next tick", next_tick(schedule))}
                {small_figure("Published", move || format::count(schedule.read().published))}
                {small_figure("Skipped", move || format::count(schedule.read().skipped))}
            </dl>
            <div class="actions">
                {fire_button(schedule)}
                <ForgetButton name=name.clone() served what="its last and next tick, and its counts" />
                <PauseButton name=name.clone() paused />
            </div>
            <Trouble text=Memo::new(move |_| schedule.get().trouble) />
            <RefusalOf subject=Subject::Named(name.clone()) />
        </li>
    }
    .into_any()
}

/// Renders the time of the next tick. A paused schedule's tick is not late, however long ago it came.
fn next_tick(schedule: Memo<ScheduleStatus>) -> AnyView {
    let live = Live::expect();
    let state = move || {
        let (schedule, now) = (schedule.get(), live.now().unwrap_or_default());
        (schedule.paused, schedule.next_tick, schedule.overdue_since(now))
    };
    rebuilt(state, |state| match state {
        (true, _, _) => "When resumed".into_any(),
        (_, None, _) => "Never".into_any(),
        (_, Some(tick), overdue_since) => due::time(tick, overdue_since),
    })
}

/// Says what will become of the ticks that a stopped schedule is missing.
fn after_a_gap(missed: Missed) -> String {
    let which = match missed {
        Missed::Latest => "only the latest",
        Missed::Skip => "none",
        other => other.as_str(),
    };
    let exception = if missed == Missed::All {
        " Of those from before a change of its expression or zone, it publishes only the latest."
    } else {
        ""
    };
    format!("When it goes on, it publishes {which} of the ticks that it has missed.{exception}")
}

fn last_skip(SkippedTicks { count, since, at, is_due_to_change, .. }: SkippedTicks) -> AnyView {
    let what = format!("It skipped {} ", format::counted(count, "tick"));
    let cause = if is_due_to_change { ", because its expression or zone was changed" } else { "" };
    let which = if count == 1 { "That tick" } else { "The first" };
    let rest = move || format!("{cause}. {which} was due at {}.", format::moment(since));
    view! { <p class="note" data-skip>{what} <Ago at /> {rest}</p> }.into_any()
}

fn fire_button(schedule: Memo<ScheduleStatus>) -> AnyView {
    let name = schedule.get_untracked().name;
    let consequence = Signal::derive(move || {
        format!(
            "This publishes one more {} event, and every observer of that type runs on it. The ticks stay as they are. \
             This cannot be undone.",
            schedule.read().event_type
        )
    });
    view! {
        <ConfirmedButton
            id=format!("fire-schedule-{name}")
            command=Command::FireSchedule(name.clone())
            label="Fire now"
            question=format!("Fire {name} now?")
            consequence
            answer="Publish the event"
        />
    }
    .into_any()
}
