//! The commands on reducers.

mod diff;
mod keys;
mod preview;
mod replay;
mod swap;

use std::time::Duration;

use clap::{Args, Subcommand};
use ensue::{
    Operator,
    model::{Expected, Generation, GenerationState, Progress, ReducerStatus},
};
use indicatif::{HumanCount, HumanDuration};
use serde_json::json;

use crate::cli::{
    Output, Result,
    output::{counted, note, progress},
};

#[derive(Subcommand)]
pub(in crate::cli) enum ReducerCommand {
    /// Fold a sample of the stored events with a projection or a reducer, and store nothing
    Preview(preview::PreviewArgs),
    /// Build a cold generation of a reducer, and wait for it
    Replay(replay::ReplayArgs),
    /// Show what a swap would change
    Diff(diff::DiffArgs),
    /// Make a reducer's cold generation hot
    Swap(swap::SwapArgs),
    /// Catch up the generation that was retired last, and make it hot again
    Rollback(swap::RollbackArgs),
    /// Delete a reducer's retired generations, which ends the way back to them
    DropRetired(DropRetiredArgs),
    /// Show how one key's model came to be, event by event
    History(keys::HistoryArgs),
    /// Rebuild a reducer's index from keys to events
    Reindex(ReducerNameArgs),
}

#[derive(Args)]
pub(in crate::cli) struct ReducerNameArgs {
    /// The reducer
    name: String,
}

#[derive(Args)]
pub(in crate::cli) struct DropRetiredArgs {
    /// The reducer
    name: String,
    /// Refuse unless the generation that was retired last has this number
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
}

impl ReducerCommand {
    /// Returns the name of the reducer that the command changes, or `None` if the command only reads.
    pub(super) fn changed_reducer(&self) -> Option<&str> {
        match self {
            Self::Preview(_) | Self::Diff(_) | Self::History(_) => None,
            Self::Replay(replay) => Some(&replay.name),
            Self::Swap(swap) => Some(&swap.name),
            Self::Rollback(rollback) => Some(&rollback.name),
            Self::DropRetired(DropRetiredArgs { name, .. }) | Self::Reindex(ReducerNameArgs { name }) => {
                Some(name)
            }
        }
    }

    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self {
            Self::Preview(preview) => preview.perform(operator, output).await,
            Self::Replay(replay) => replay.perform(operator, output).await,
            Self::Diff(diff) => diff.perform(operator, output).await,
            Self::Swap(swap) => swap.perform(operator, output).await,
            Self::Rollback(rollback) => rollback.perform(operator, output).await,
            Self::History(history) => history.perform(operator, output).await,
            Self::DropRetired(DropRetiredArgs { name, generation }) => {
                let dropped = operator
                    .expecting(Expected::default().generation(generation))
                    .drop_retired(&name)
                    .await?;
                let text = format!("Dropped {} of {name}.", counted(dropped.into(), "retired generation"));
                output.report(json!({ "name": name, "dropped": dropped }), text)
            }
            Self::Reindex(ReducerNameArgs { name }) => {
                operator.reindex(&name).await?;
                let text = format!("The key index of {name} is whole.");
                output.report(json!({ "name": name, "reindexed": true }), text)
            }
        }
    }
}

/// Returns the rate and the time left, as far as they are known: `1,200 events/s` and `3 minutes left`.
pub(super) fn rate_and_time_left(progress: &Progress) -> Vec<String> {
    let rate = (progress.rate > 0).then(|| format!("{} events/s", HumanCount(progress.rate)));
    let left = progress.seconds_left.map(|left| format!("{} left", HumanDuration(Duration::from_secs(left))));
    rate.into_iter().chain(left).collect()
}

/// Returns the version of a generation's code, or `None` for a projection, which has no code.
pub(super) fn shown_version(generation: &Generation) -> Option<u32> {
    generation.definition.projection.is_none().then_some(generation.version)
}

/// Returns a callback that draws a generation's progress. Where the bar is hidden, it prints each new trouble as a
/// note.
fn progress_callback() -> Result<impl FnMut(&Generation) + Send> {
    let bar = progress("{bar:40} {human_pos} of {human_len} events  {msg}")?;
    let mut told = None;
    Ok(move |generation: &Generation| {
        if bar.is_hidden() && told != generation.trouble {
            told = generation.trouble.clone().inspect(|trouble| note(format_args!("Waiting: {trouble}")));
        }
        let Some(progress) = &generation.progress else { return };
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        bar.set_message(
            generation.trouble.clone().unwrap_or_else(|| rate_and_time_left(progress).join(", ")),
        );
    })
}

async fn generation(operator: &Operator, name: &str, state: GenerationState) -> Result<Option<Generation>> {
    Ok(reducer(operator, name).await?.and_then(|reducer| reducer.generation(state).cloned()))
}

async fn reducer(operator: &Operator, name: &str) -> Result<Option<ReducerStatus>> {
    let status = operator.status().await?;
    Ok(status.observer(name).and_then(|observer| observer.reducer.clone()))
}

fn report(name: &str, generation: &Generation, output: Output) -> Result {
    let Generation { number, state, models, failed, .. } = *generation;
    let version = shown_version(generation).map(|version| format!("version {version}, ")).unwrap_or_default();
    let mut text = format!("Generation {number} of {name} is {state}: {version}{}", counted(models, "model"));
    if failed > 0 {
        text += &format!(", {}", counted(failed, "failed message"));
    }
    if state == GenerationState::Cold {
        text += &format!(". Compare it with `diff {name}`, and make it hot with `swap {name}`");
    }
    output.report(json!({ "name": name, "generation": generation }), text + ".")
}
