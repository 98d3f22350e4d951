//! The commands on timers and schedules.

mod listing;
pub(super) mod tables;

use clap::{Args, Subcommand};
use ensue::{
    Error, Operator, PublishedEvent, Registration,
    model::{Kind, Timer, TimerFilter},
};
use serde_json::{Value, json};

use crate::cli::{
    Output, Result,
    output::{printable, timestamp},
};

#[derive(Subcommand)]
pub(in crate::cli) enum TimerCommand {
    /// List the timers that have yet to fire, in the order in which they are due
    Timers(listing::TimersArgs),
    /// Show one timer, with all of its data
    Timer(OneTimerArgs),
    /// Publish a timer's event now, ahead of its time
    FireTimer(OneTimerArgs),
    /// Delete a timer, so that its event is never published
    CancelTimer(OneTimerArgs),
    /// List the schedules, with their last and next tick
    Schedules,
    /// Publish a schedule's event now, and leave its ticks as they are
    FireSchedule(ScheduleNameArgs),
}

// An id has a flag of its own, because a name may be all digits too.
#[derive(Args)]
#[group(required = true, multiple = false)]
pub(in crate::cli) struct OneTimerArgs {
    /// The name that the application gave the timer
    name: Option<String>,
    /// The timer's id as `timers` lists it, in place of a name
    #[arg(long)]
    id: Option<i64>,
}

#[derive(Args)]
pub(in crate::cli) struct ScheduleNameArgs {
    /// The schedule
    name: String,
}

impl TimerCommand {
    pub(super) fn registration(&self) -> Registration {
        match self {
            Self::Timers(_) | Self::Timer(_) | Self::Schedules => Registration::ReadOnly,
            Self::FireTimer(_) | Self::CancelTimer(_) => Registration::Existing(None),
            Self::FireSchedule(schedule) => Registration::Only(schedule.name.clone()),
        }
    }

    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self {
            Self::Timers(timers) => timers.perform(operator, output).await,
            Self::Timer(one) => {
                let timer = one.find(operator).await?;
                output.report(&timer, listing::details(&timer))
            }
            Self::FireTimer(one) => {
                let timer = one.find(operator).await?;
                let event = operator.fire_timer(timer.id).await.map_err(why_not_fired)?;
                let text = format!("Fired {}. {}", in_words(&timer), what_was_published(&event));
                output.report(json!({ "fired": timer.id, "event": as_json(&event) }), text)
            }
            Self::CancelTimer(one) => {
                let timer = one.find(operator).await?;
                operator.cancel_timer(timer.id).await?;
                output.report(json!({ "cancelled": timer.id }), format!("Cancelled {}.", in_words(&timer)))
            }
            Self::Schedules => {
                let status = operator.status().await?;
                let text = tables::schedules(&status).unwrap_or("No schedule is registered.".to_owned());
                output.report(json!({ "schedules": status.schedules }), text)
            }
            Self::FireSchedule(ScheduleNameArgs { name }) => {
                let event = operator.fire_schedule(&name).await?;
                let text = format!("Fired {name}. {}", what_was_published(&event));
                output.report(json!({ "fired": name, "event": as_json(&event) }), text)
            }
        }
    }
}

impl OneTimerArgs {
    async fn find(self, operator: &Operator) -> Result<Timer> {
        let id = match self.id {
            Some(id) => id,
            None => id_of(operator, &self.name.unwrap_or_default()).await?,
        };
        Ok(operator.timer(id).await?)
    }
}

async fn id_of(operator: &Operator, name: &str) -> Result<i64> {
    let page = operator.timers(&TimerFilter::default().name(name), None, 1).await?;
    if let Some(timer) = page.timers.first() {
        return Ok(timer.id);
    }
    let remedy = remedy_for_name(operator, name).await;
    Err(format!("no timer has the name `{}`; {remedy}", printable(name)).into())
}

/// Says what to do about a name that no timer has. The command fails in any case, so a status that cannot be read only
/// makes the advice less exact.
async fn remedy_for_name(operator: &Operator, name: &str) -> String {
    if let Ok(status) = operator.status().await {
        if status.schedules.iter().any(|schedule| schedule.name == name) {
            return format!(
                "that is a schedule, which `fire-schedule {name}` fires and `pause {name}` stops"
            );
        }
        if status.observer(name).is_some_and(|observer| observer.kind == Kind::Timer) {
            return format!(
                "that is a timer rule, so find its timer with `timers --rule {name}`, and give the --id"
            );
        }
    }
    match name.parse::<i64>() {
        Ok(id) => format!("for the timer with that id, write --id {id}"),
        Err(_) => "it may have fired or been cancelled, and `timers` lists those that wait".to_owned(),
    }
}

/// Words the error of `fire-timer`. A guard's error does not say what has become of the timer, and may quote the event.
fn why_not_fired(error: Error) -> String {
    match error {
        Error::Handler { .. } | Error::Deferred { .. } | Error::Unguarded { .. } | Error::TooDeep { .. } => {
            format!("{}. The timer is still pending", printable(&error.to_string()))
        }
        other => other.to_string(),
    }
}

/// Describes a timer, like `the timer hold-7 for hold.expired, which was due at 2030-01-31T09:00:00Z`.
fn in_words(Timer { id, name, event_type, due_at, .. }: &Timer) -> String {
    let name = name.clone().unwrap_or_else(|| format!("with the id {id}"));
    printable(&format!("the timer {name} for {event_type}, which was due at {}", timestamp(*due_at)))
}

fn what_was_published(PublishedEvent { id, sequence, duplicate, .. }: &PublishedEvent) -> String {
    let id = printable(id);
    if *duplicate {
        format!("Nothing was published, since {sequence} already has the event {id}.")
    } else {
        format!("Published the event {id} to {sequence}.")
    }
}

fn as_json(PublishedEvent { id, source, sequence, version, duplicate, .. }: &PublishedEvent) -> Value {
    json!({ "id": id, "source": source, "sequence": sequence, "version": version, "duplicate": duplicate })
}
