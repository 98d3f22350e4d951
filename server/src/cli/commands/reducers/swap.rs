//! Swaps and rollbacks.

use clap::Args;
use ensue::{Operator, model::GenerationState};
use serde_json::json;

use super::{bar, generation, report};
use crate::cli::{Output, Result, stop};

#[derive(Args)]
pub(in crate::cli) struct Swap {
    /// The reducer
    pub(super) name: String,
    /// Swap even if the generation is empty or has failed messages
    #[arg(long)]
    yes: bool,
    /// Take back the order that `replay --swap --detach` gave
    #[arg(long, conflicts_with = "yes")]
    cancel: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Rollback {
    /// The reducer
    pub(super) name: String,
    /// Go back even if the generation is empty, has failed messages, or its version is no longer deployed
    #[arg(long)]
    yes: bool,
    /// Call off a rollback that is still catching up
    #[arg(long, conflicts_with = "yes")]
    cancel: bool,
}

impl Swap {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let name = &self.name;
        if self.cancel {
            operator.swap_when_caught_up(name, false).await?;
            let text = format!("The cold generation of {name} stays cold.");
            return output.report(json!({ "name": name, "cancelled": true }), text);
        }
        let swap = async |consent| Ok(operator.swap(name, consent).await?);
        output.with_consent(self.yes, &stop::on_signal()?, swap).await?;
        let hot = generation(operator, name, GenerationState::Hot).await?;
        report(name, &hot.ok_or_else(|| format!("`{name}` has just been forgotten"))?, output)
    }
}

impl Rollback {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let name = &self.name;
        if self.cancel {
            operator.cancel_rollback(name).await?;
            let text = format!("Cancelled the rollback of {name}.");
            return output.report(json!({ "name": name, "cancelled": true }), text);
        }
        let stop = stop::on_signal()?;
        let rollback = async |consent| {
            Ok(operator.rollback(name).consent(consent).until(stop.cancelled()).on_progress(bar()?).await?)
        };
        let generation = output.with_consent(self.yes, &stop, rollback).await?;
        if generation.state != GenerationState::Hot {
            return Err("the wait was interrupted, and workers will finish the rollback; \
                        run the same command to wait again, or use --cancel"
                .into());
        }
        report(name, &generation, output)
    }
}
