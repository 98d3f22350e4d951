//! The `preview` command.

use std::collections::BTreeSet;

use clap::{Args, value_parser};
use ensue::{
    Operator,
    model::{EventFailure, ReducerPreview},
};
use indicatif::HumanCount;

use super::keys::compact_key;
use crate::cli::{
    Output, Result,
    output::{counted, listing, printable},
};

#[derive(Args)]
pub(in crate::cli) struct PreviewArgs {
    /// The projection or reducer, which need not be registered yet
    name: String,
    /// The most events to fold
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    events: u64,
    /// Start the sample after this position
    #[arg(long, value_name = "POSITION", default_value_t = 0, value_parser = value_parser!(i64).range(0..))]
    after: i64,
    /// How many models to list. The counts always cover all of them
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(0..=1000))]
    models: u32,
    /// List the models from this key on
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    from: Option<String>,
    /// List only this key's model
    #[arg(long, allow_hyphen_values = true, conflicts_with_all = ["from", "models"])]
    key: Option<String>,
}

impl PreviewArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let mut preview = self.fold(operator, self.key.as_deref()).await?;
        if preview.models.is_empty()
            && let Some(key) = self.key.as_deref().and_then(compact_key)
        {
            preview = self.fold(operator, Some(key.as_str())).await?;
        }
        let next = if preview.models.len() > self.models as usize { preview.models.pop() } else { None };

        let models = preview.models.iter().map(|model| vec![model.key.clone(), model.json.clone()]);
        let no_model = self.key.as_ref().map(|_| "The sample gives no model with that key.".to_owned());
        let unlisted = preview.failed.saturating_sub(preview.failures.len() as u64);
        let parts = [
            Some(format!("{}\n{}", counts(&preview), extent(&preview))),
            (preview.events == 0).then(|| no_events(&preview)),
            listing(&["KEY", "MODEL"], models).or(no_model),
            next.map(|model| format!("The next page is --from the key {}", printable(&model.key))),
            listing(&["POSITION", "TYPE", "KEY", "FAILURE"], preview.failures.iter().map(failure_row)),
            (unlisted > 0).then(|| format!("That list leaves out {}.", counted(unlisted, "later failure"))),
        ];
        output.report(&preview, Vec::from_iter(parts.into_iter().flatten()).join("\n\n"))?;
        match preview.failed {
            0 => Ok(()),
            failed => Err(format!("`{}` fails on {}", self.name, counted(failed, "event")).into()),
        }
    }

    async fn fold(&self, operator: &Operator, only_key: Option<&str>) -> Result<ReducerPreview> {
        let first_key = only_key.or(self.from.as_deref()).unwrap_or_default();
        let sample = operator.preview(&self.name).after(self.after).events(self.events);
        // The one further model gives the first key of the next page.
        let mut preview = sample.from_key(first_key).models(self.models + 1).await?;
        preview.models.retain(|model| only_key.is_none_or(|key| model.key == key));
        Ok(preview)
    }
}

/// Names the types, so that a misspelled one can be seen. The definition of a reducer in code may not list them.
fn no_events(preview: &ReducerPreview) -> String {
    let rules = preview.definition.projection.iter().flat_map(|projection| &projection.rules);
    let types = BTreeSet::from_iter(rules.flat_map(|rule| &rule.events).chain(&preview.definition.events));
    let names = Vec::from_iter(types.into_iter().map(|name| format!("`{}`", printable(name))));
    let list = if names.is_empty() { String::new() } else { format!(": {}", names.join(", ")) };
    format!("No event in the sample has one of its types{list}.")
}

/// Says how much of the log the sample covers, so that nobody takes a partial sum for the real one.
fn extent(preview: &ReducerPreview) -> String {
    let mut limits = Vec::new();
    if preview.after > 0 {
        limits.push(format!("starts after position {}", preview.after));
    }
    if preview.until < preview.head {
        limits.push(format!("ends at position {} of {}", preview.until, preview.head));
    }
    match limits[..] {
        [] => "The sample is the whole log.".to_owned(),
        _ => format!(
            "The sample is only part of the log: it {}. Choose another with --events and --after.",
            limits.join(", and ")
        ),
    }
}

fn counts(preview: &ReducerPreview) -> String {
    let [skipped, failed, held] = [preview.skipped, preview.failed, preview.held].map(HumanCount);
    let (events, models) = (counted(preview.events, "event"), counted(preview.model_count, "model"));
    format!("{events} gave {models}: {skipped} skipped, {failed} failed, {held} held. Nothing was stored.")
}

fn failure_row(EventFailure { position, event_type, key, cause, .. }: &EventFailure) -> Vec<String> {
    let key = key.as_deref().unwrap_or("-");
    vec![position.to_string(), event_type.clone(), key.to_owned(), cause.clone()]
}
