//! Replays and swaps.

use clap::Args;
use ensue::{
    Error, Operator,
    model::{Generation, GenerationState},
};
use serde_json::json;

use crate::cli::{
    Output, Result,
    output::{counted, progress},
    stop,
};

#[derive(Args)]
pub(in crate::cli) struct Replay {
    /// The reducer
    name: String,
    /// Make the generation hot when it has caught up
    #[arg(long)]
    swap: bool,
    /// The version of the reducer to build with [default: the highest]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// Swap even if the generation is empty or has failed messages
    #[arg(long)]
    yes: bool,
    /// Delete the cold generation, in place of building it
    #[arg(long, conflicts_with_all = ["swap", "version"])]
    cancel: bool,
}

#[derive(Args)]
pub(in crate::cli) struct Swap {
    /// The reducer
    name: String,
    /// Swap even if the generation is empty or has failed messages
    #[arg(long)]
    yes: bool,
}

impl Replay {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let name = &self.name;
        if self.cancel {
            operator.cancel_replay(name).await?;
            let text = format!("Cancelled the replay of {name}.");
            return output.report(json!({ "name": name, "cancelled": true }), text);
        }
        let stop = stop::on_signal()?;
        self.start_unless_under_way(operator).await?;

        let mut consent = self.yes;
        let generation = loop {
            let bar = progress("{wide_bar} {human_pos} of {human_len} events, {eta} left")?;
            let finish = operator.finish_replay(name).until(stop.cancelled()).on_progress(move |cold| {
                bar.set_length(cold.head.unsigned_abs());
                bar.set_position(cold.cursor.unsigned_abs());
            });
            match if self.swap { finish.then_swap(consent) } else { finish }.await {
                Err(Error::ConsentNeeded(risk)) if !consent => output.confirm(&risk, &stop).await?,
                outcome => break outcome?,
            }
            consent = true;
        };
        if !generation.caught_up {
            return Err("the replay was interrupted; run the same command to go on, or use --cancel".into());
        }
        report(name, &generation, output)
    }

    async fn start_unless_under_way(&self, operator: &Operator) -> Result {
        let name = &self.name;
        match generation(operator, name, GenerationState::Cold).await? {
            None => _ = operator.replay(name).version(self.version).await?,
            Some(Generation { version, .. }) if self.version.is_some_and(|wanted| wanted != version) => {
                let remedy = "drop it with --cancel, or leave out --version to go on with it";
                return Err(format!("`{name}` has a cold generation of version {version}; {remedy}").into());
            }
            Some(_) => {}
        }
        Ok(())
    }
}

impl Swap {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let name = &self.name;
        match operator.swap(name, self.yes).await {
            Err(Error::ConsentNeeded(risk)) => {
                output.confirm(&risk, &stop::on_signal()?).await?;
                operator.swap(name, true).await?;
            }
            outcome => outcome?,
        }
        let hot = generation(operator, name, GenerationState::Hot).await?;
        report(name, &hot.ok_or_else(|| format!("`{name}` has just been forgotten"))?, output)
    }
}

async fn generation(operator: &Operator, name: &str, state: GenerationState) -> Result<Option<Generation>> {
    let status = operator.status().await?;
    Ok(status.observer(name).and_then(|observer| observer.reducer.as_ref()?.generation(state)).cloned())
}

fn report(name: &str, generation: &Generation, output: Output) -> Result {
    let Generation { number, version, state, models, failed, .. } = *generation;
    let mut text =
        format!("Generation {number} of {name} is {state}: version {version}, {}", counted(models, "model"));
    if failed > 0 {
        text += &format!(", {}", counted(failed, "failed message"));
    }
    if state == GenerationState::Cold {
        text += &format!(". Make it hot with `swap {name}`");
    }
    output.report(json!({ "name": name, "generation": generation }), text + ".")
}
