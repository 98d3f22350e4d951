//! Switches, pauses and forgets.

use clap::{Args, ValueEnum};
use ensue::{Mode, Operator};
use serde_json::json;

use crate::cli::{Output, Result};

#[derive(Args)]
pub(in crate::cli) struct Named {
    /// The observer, poller or sink
    name: String,
}

#[derive(Args)]
pub(in crate::cli) struct Switch {
    /// The handler
    name: String,
    mode: Choice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// Inside the publisher's transaction
    Sync,
    /// On a worker, after the commit
    Async,
    /// As its code declares
    Default,
}

impl Named {
    pub(super) async fn pause(self, operator: &Operator, output: Output) -> Result {
        operator.pause(&self.name).await?;
        output.report(json!({ "name": self.name, "paused": true }), format!("Paused {}.", self.name))
    }

    pub(super) async fn resume(self, operator: &Operator, output: Output) -> Result {
        operator.resume(&self.name).await?;
        output.report(json!({ "name": self.name, "paused": false }), format!("Resumed {}.", self.name))
    }

    pub(super) async fn forget(self, operator: &Operator, output: Output) -> Result {
        operator.forget(&self.name).await?;
        output.report(json!({ "name": self.name, "forgotten": true }), format!("Forgot {}.", self.name))
    }
}

impl Switch {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { name, mode } = self;
        let switch = match mode {
            Choice::Sync => Some(Mode::Sync),
            Choice::Async => Some(Mode::Async),
            Choice::Default => None,
        };
        operator.switch_mode(&name, switch).await?;
        let status = operator.status().await?;
        let handler = status.observer(&name).and_then(|observer| observer.handler.as_ref());
        let mode = handler.ok_or_else(|| format!("`{name}` has just been forgotten"))?.mode;
        output.report(json!({ "name": name, "mode": mode }), format!("{name} is now {mode}."))
    }
}
