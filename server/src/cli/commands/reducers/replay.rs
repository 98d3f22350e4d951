//! The `replay` command.

use clap::{ArgGroup, Args, value_parser};
use ensue::{
    Error, Operator,
    model::{Definition, Expected, Generation, GenerationState, ReducerStatus},
};
use serde_json::json;

use super::{generation, keys, progress_callback, reducer, report, shown_version};
use crate::cli::{Output, Result, consent::ConsentArgs, stop};

#[derive(Args)]
#[command(group = ArgGroup::new("instead").conflicts_with_all(["swap", "version", "rate", "detach", "resume"]))]
pub(in crate::cli) struct ReplayArgs {
    /// The reducer
    pub(super) name: String,
    /// Make the generation hot when it has caught up
    #[arg(long)]
    swap: bool,
    /// The version of the reducer to build with [default: the highest]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// The most events a second. It also changes a replay that is under way
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Leave the work to the workers, and return at once
    #[arg(long, conflicts_with = "yes")]
    detach: bool,
    /// Refuse unless the cold generation, or with --key the hot one, has this number
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    #[command(flatten)]
    consent: ConsentArgs,
    /// Stop feeding the cold generation
    #[arg(long, group = "instead")]
    pause: bool,
    /// Let a paused replay go on
    #[arg(long)]
    resume: bool,
    /// Delete the cold generation
    #[arg(long, group = "instead")]
    cancel: bool,
    /// Build only this key's model afresh, in the hot generation
    #[arg(long, group = "instead")]
    key: Option<String>,
}

impl ReplayArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let (name, operator) = (&self.name, &operator.expecting(self.expected()));
        if let Some(key) = &self.key {
            keys::replay((operator, self.expected()), (name, key), &self.consent, output).await
        } else if self.cancel {
            operator.cancel_replay(name).await?;
            output.report(
                json!({ "name": name, "cancelled": true }),
                format!("Cancelled the replay of {name}."),
            )
        } else if self.pause {
            operator.pause_replay(name).await?;
            let text = format!("Paused the replay of {name}. Go on with `replay {name} --resume`.");
            output.report(json!({ "name": name, "paused": true }), text)
        } else if self.detach {
            let mut codes = self.consent.accept.iter().flatten().map(|code| code.trim());
            if let Some(code) = codes.find(|code| !code.is_empty() && !code.starts_with("deletes-")) {
                return Err(format!(
                    "--detach cannot accept `{code}`: a worker's swap waits while it has any risk, until you run `swap {name}`"
                )
                .into());
            }
            self.start_unless_under_way(operator).await?;
            self.leave_to_workers(operator, output).await
        } else {
            self.build(operator, output).await
        }
    }

    fn expected(&self) -> Expected {
        Expected::default().generation(self.generation)
    }

    async fn start_unless_under_way(&self, operator: &Operator) -> Result {
        let name = &self.name;
        if let Some(status) = reducer(operator, name).await? {
            self.check_definition(own_definition(operator, name).await?.as_ref(), &status)?;
        }
        if self.resume {
            operator.resume_replay(name).await?;
        }
        let cold = generation(operator, name, GenerationState::Cold).await?;
        if let Some(number) =
            self.generation.filter(|number| cold.as_ref().is_none_or(|cold| cold.number != *number))
        {
            return Err(format!(
                "nothing was done, since generation {number} of `{name}` is not the cold one"
            )
            .into());
        }
        match cold {
            None => _ = operator.replay(name).version(self.version).rate(self.rate).await?,
            Some(cold) if self.version.is_some_and(|wanted| wanted != cold.version) => {
                let of = shown_version(&cold)
                    .map_or("a projection".to_owned(), |version| format!("version {version}"));
                let remedy = "drop it with --cancel, or leave out --version to go on with it";
                return Err(format!("`{name}` has a cold generation of {of}; {remedy}").into());
            }
            Some(Generation { paused: true, .. }) => {
                return Err(format!("the replay of `{name}` is paused; add --resume").into());
            }
            Some(_) if self.rate.is_some() => operator.limit_replay(name, self.rate).await?,
            Some(_) => {}
        }
        Ok(())
    }

    /// Refuses to go on with a cold generation whose definition is not the program's own. The user has probably edited
    /// the config since that generation began, and would otherwise swap in models that lack the edit.
    fn check_definition(&self, own: Option<&Definition>, reducer: &ReducerStatus) -> Result {
        let name = &self.name;
        if self.version.is_some() && own.unwrap_or(&reducer.definition).projection.is_some() {
            return Err(
                format!("`{name}` is a projection, which has no versions; leave out --version").into()
            );
        }
        let Some((own, cold)) = own.zip(reducer.generation(GenerationState::Cold)) else { return Ok(()) };
        // The program's definition is that of its highest version, and other upcasts may reach a lower one.
        let is_comparable = own.projection.is_some() || reducer.versions.last() == Some(&cold.version);
        let only_steers = !self.swap && (self.resume || self.rate.is_some());
        if *own == cold.definition || !is_comparable || only_steers {
            return Ok(());
        }
        Err(format!(
            "the cold generation of `{name}` has other rules or upcasts than this config; if you have edited the \
             config, run `migrate` or restart `run`, which replaces that generation, or else drop it with --cancel"
        )
        .into())
    }

    async fn leave_to_workers(&self, operator: &Operator, output: Output) -> Result {
        let name = &self.name;
        let cold = generation(operator, name, GenerationState::Cold).await?;
        let cold = cold.ok_or_else(|| format!("the replay of `{name}` has just ended"))?;
        if self.swap {
            let order = async |operator: &Operator, _| Ok(operator.swap_when_caught_up(name, true).await?);
            let expected = Expected::default().generation(cold.number);
            let ordered =
                self.consent.attempt((operator, expected), output, &stop::on_signal()?, order).await;
            ordered
                .map_err(|error| format!("the replay is under way, but its swap was not ordered: {error}"))?;
        }
        let (state, needed) = match shown_version(&cold) {
            Some(version) => (format!("is of version {version}"), "that version"),
            None => ("is cold".to_owned(), "the projection"),
        };
        let who =
            if cold.served { "Workers".to_owned() } else { format!("Once one with {needed} runs, workers") };
        let then = if self.swap { ", and then swap it in" } else { "" };
        let text = format!("Generation {} of {name} {state}. {who} will build it{then}.", cold.number);
        output.report(json!({ "name": name, "generation": cold }), text)
    }

    async fn build(&self, operator: &Operator, output: Output) -> Result {
        let (name, stop) = (&self.name, stop::on_signal()?);
        self.start_unless_under_way(operator).await?;
        let generation =
            self.consent.attempt((operator, self.expected()), output, &stop, async |operator, consent| {
                let finish =
                    operator.finish_replay(name).until(stop.cancelled()).on_progress(progress_callback()?);
                Ok(if self.swap { finish.then_swap().consent(consent) } else { finish }.await?)
            });
        let generation = generation.await?;
        if !generation.caught_up {
            return Err("the replay was interrupted; run the same command to go on, or use --cancel".into());
        }
        report(name, &generation, output)
    }
}

/// Returns the definition that this program has for a reducer, if it has the reducer. A preview of no events gives it.
async fn own_definition(operator: &Operator, name: &str) -> Result<Option<Definition>> {
    match operator.preview(name).events(0).await {
        Ok(preview) => Ok(Some(preview.definition)),
        Err(Error::NotFound(_)) => Ok(None),
        Err(other) => Err(other.into()),
    }
}
