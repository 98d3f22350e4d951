//! Swaps and rollbacks.

use clap::Args;
use ensue::{
    Operator,
    model::{Expected, GenerationState},
};
use serde_json::json;

use super::{generation, progress_callback, report};
use crate::cli::{Output, Result, consent::ConsentArgs, stop};

#[derive(Args)]
pub(in crate::cli) struct SwapArgs {
    /// The reducer
    pub(super) name: String,
    /// Refuse unless the cold generation has this number
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    #[command(flatten)]
    consent: ConsentArgs,
    /// Take back the order that `replay --swap --detach` gave
    #[arg(long, conflicts_with_all = ["yes", "accept"])]
    cancel: bool,
}

#[derive(Args)]
pub(in crate::cli) struct RollbackArgs {
    /// The reducer
    pub(super) name: String,
    /// Refuse unless the generation to go back to has this number
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    #[command(flatten)]
    consent: ConsentArgs,
    /// Call off a rollback that is still catching up
    #[arg(long, conflicts_with_all = ["yes", "accept"])]
    cancel: bool,
}

impl SwapArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let (name, expected) = (&self.name, Expected::default().generation(self.generation));
        if self.cancel {
            operator.expecting(expected).swap_when_caught_up(name, false).await?;
            let text = format!("The cold generation of {name} stays cold.");
            return output.report(json!({ "name": name, "cancelled": true }), text);
        }
        let swap = async |operator: &Operator, consent| Ok(operator.swap(name, consent).await?);
        self.consent.attempt((operator, expected), output, &stop::on_signal()?, swap).await?;
        let hot = generation(operator, name, GenerationState::Hot).await?;
        report(name, &hot.ok_or_else(|| format!("`{name}` has just been forgotten"))?, output)
    }
}

impl RollbackArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let (name, expected) = (&self.name, Expected::default().generation(self.generation));
        if self.cancel {
            operator.expecting(expected).cancel_rollback(name).await?;
            let text = format!("Cancelled the rollback of {name}.");
            return output.report(json!({ "name": name, "cancelled": true }), text);
        }
        let stop = stop::on_signal()?;
        let rollback = async |operator: &Operator, consent| {
            Ok(operator
                .rollback(name)
                .consent(consent)
                .until(stop.cancelled())
                .on_progress(progress_callback()?)
                .await?)
        };
        let generation = self.consent.attempt((operator, expected), output, &stop, rollback).await?;
        if generation.state != GenerationState::Hot {
            return Err("the wait was interrupted, and workers will finish the rollback; \
                        run the same command to wait again, or use --cancel"
                .into());
        }
        report(name, &generation, output)
    }
}
