//! The commands that pause, resume or switch something, and those that give orders to pollers and sinks.

use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum};
use ensue::{
    Missed, Mode, Operator,
    model::{Expected, Kind},
};
use serde_json::json;

use crate::cli::{Output, Result};

#[derive(Args)]
pub(in crate::cli) struct NameArgs {
    /// Its name, as `status` shows it
    pub(super) name: String,
}

#[derive(Args)]
pub(in crate::cli) struct ConfirmDeletesArgs {
    /// The poller
    pub(super) name: String,
    /// Refuse if there are more deletes than this
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

#[derive(Args)]
pub(in crate::cli) struct ModeArgs {
    /// The handler
    pub(super) name: String,
    mode: ModeValue,
}

#[derive(Args)]
pub(in crate::cli) struct ResendArgs {
    /// The poller, or the sink's target as `status` shows it
    pub(super) name: String,
    /// Only a poller's rows that are stamped from this time on: 2025-03-01 (midnight UTC) or 2025-03-01T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = super::backfill::parse_time)]
    since: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ModeValue {
    /// Inside the publisher's transaction
    Sync,
    /// On a worker, after the commit
    Async,
    /// As its code declares
    Default,
}

impl NameArgs {
    pub(super) async fn pause(self, operator: &Operator, output: Output) -> Result {
        operator.pause(&self.name).await?;
        let effect = Timed::find(operator, &self.name).await.map_or("", Timed::effect_of_pause);
        let text = format!("Paused {}.{effect}", self.name);
        output.report(json!({ "name": self.name, "paused": true }), text)
    }

    pub(super) async fn resume(self, operator: &Operator, output: Output) -> Result {
        operator.resume(&self.name).await?;
        let effect = Timed::find(operator, &self.name).await.map_or("", Timed::effect_of_resume);
        let text = format!("Resumed {}.{effect}", self.name);
        output.report(json!({ "name": self.name, "paused": false }), text)
    }

    pub(super) async fn poll(self, operator: &Operator, output: Output) -> Result {
        operator.poll_now(&self.name).await?;
        output.report(
            json!({ "name": self.name, "polling": true }),
            format!("A worker will poll {}.", self.name),
        )
    }

    pub(super) async fn sweep(self, operator: &Operator, output: Output) -> Result {
        operator.sweep(&self.name).await?;
        output.report(
            json!({ "name": self.name, "sweeping": true }),
            format!("A worker will sweep {}.", self.name),
        )
    }
}

impl ConfirmDeletesArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let count =
            operator.expecting(Expected::default().count(self.count)).confirm_deletes(&self.name).await?;
        output.report(
            json!({ "name": self.name, "deletes": count }),
            format!("A worker will publish the deletes that {} has withheld: {count}.", self.name),
        )
    }
}

impl ResendArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { name, since } = self;
        // Only a sink's name has a colon.
        let text = if name.contains(':') && since.is_none() {
            operator.resend_models(&name).await?;
            format!("A worker will send every model to {name} again.")
        } else {
            operator.resend_rows(&name, since).await?;
            format!("A worker will publish the rows of {name} again.")
        };
        output.report(json!({ "name": name, "resending": true }), text)
    }
}

impl ModeArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { name, mode } = self;
        let switch = match mode {
            ModeValue::Sync => Some(Mode::Sync),
            ModeValue::Async => Some(Mode::Async),
            ModeValue::Default => None,
        };
        operator.switch_mode(&name, switch).await?;
        let status = operator.status().await?;
        let handler = status.observer(&name).and_then(|observer| observer.handler.as_ref());
        let mode = handler.ok_or_else(|| format!("`{name}` has just been forgotten"))?.mode;
        output.report(json!({ "name": name, "mode": mode }), format!("{name} is now {mode}."))
    }
}

/// Something whose times go by while it is paused, so that `pause` and `resume` must say what becomes of them.
#[derive(Clone, Copy)]
enum Timed {
    Schedule(Missed),
    TimerRule,
}

impl Timed {
    /// Looks up a name. The action has already happened, so a status that cannot be read only leaves its effect unsaid.
    async fn find(operator: &Operator, name: &str) -> Option<Self> {
        let status = operator.status().await.ok()?;
        match status.schedules.iter().find(|schedule| schedule.name == name) {
            Some(schedule) => Some(Self::Schedule(schedule.missed)),
            None => (status.observer(name)?.kind == Kind::Timer).then_some(Self::TimerRule),
        }
    }

    fn effect_of_pause(self) -> &'static str {
        match self {
            Self::Schedule(Missed::Latest) => {
                " Of the ticks missed during the pause, only the latest is published after it."
            }
            Self::Schedule(Missed::All) => {
                " The ticks missed during the pause are published after it, unless you change its expression or zone \
                 meanwhile."
            }
            Self::Schedule(Missed::Skip) => " The ticks missed during the pause are never published.",
            Self::Schedule(_) => "",
            Self::TimerRule => " The timers that come due during the pause fire after it.",
        }
    }

    fn effect_of_resume(self) -> &'static str {
        match self {
            Self::Schedule(Missed::Latest) => " If it has missed any ticks, it publishes the latest of them.",
            Self::Schedule(Missed::All) => {
                " It catches up on the ticks that it has missed. If its expression or zone was changed during the \
                 pause, it publishes only the latest of those from before the change."
            }
            Self::Schedule(Missed::Skip) => {
                " It skips any ticks that it has missed, and goes on with the next."
            }
            Self::Schedule(_) => "",
            Self::TimerRule => " It catches up on its events, and fires the timers that are still due.",
        }
    }
}
