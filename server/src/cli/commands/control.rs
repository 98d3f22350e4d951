//! The commands that pause, resume, switch or forget something, and those that give orders to pollers and sinks.

use chrono::{DateTime, Utc};
use clap::{Args, ValueEnum};
use ensue::{Mode, Operator, model::Expected};
use serde_json::json;

use crate::cli::{Output, Result};

#[derive(Args)]
pub(in crate::cli) struct NameArgs {
    /// The observer, poller or sink
    pub(super) name: String,
}

#[derive(Args)]
pub(in crate::cli) struct ForgetArgs {
    /// The observer, poller or sink
    pub(super) name: String,
    /// Refuse if it has more failed messages than this
    #[arg(long, value_name = "N")]
    count: Option<u64>,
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
        output.report(json!({ "name": self.name, "paused": true }), format!("Paused {}.", self.name))
    }

    pub(super) async fn resume(self, operator: &Operator, output: Output) -> Result {
        operator.resume(&self.name).await?;
        output.report(json!({ "name": self.name, "paused": false }), format!("Resumed {}.", self.name))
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

impl ForgetArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        operator.expecting(Expected::default().count(self.count)).forget(&self.name).await?;
        output.report(json!({ "name": self.name, "forgotten": true }), format!("Forgot {}.", self.name))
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
