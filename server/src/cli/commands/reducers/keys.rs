//! The commands on one key of a reducer: `history` and `replay --key`.

use clap::{Args, value_parser};
use ensue::{
    Operator,
    model::{self, Expected, Step},
};
use serde_json::{json, value::RawValue};

use crate::cli::{
    Output, Result,
    consent::ConsentArgs,
    output::{counted, listing, printable, timestamp},
    stop,
};

#[derive(Args)]
pub(in crate::cli) struct HistoryArgs {
    /// The reducer
    name: String,
    /// The key, as its view shows it
    #[arg(allow_negative_numbers = true)]
    key: String,
    /// Go by this generation [default: the hot one]
    #[arg(long, value_name = "N")]
    generation: Option<u32>,
    /// List the events from this position on
    #[arg(long, value_name = "POSITION", default_value_t = 0, value_parser = value_parser!(i64).range(0..))]
    from: i64,
    /// How many events to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl HistoryArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let key = stored_key(operator, &self.name, self.generation, &self.key).await?;
        let history = operator.history(&self.name, self.generation, &key, self.from, self.limit).await?;
        let mut text =
            format!("{} has folded {} with that key.", self.name, counted(history.events, "event"));
        text += &omissions(&history);
        let steps = listing(&["POSITION", "TIME", "TYPE", "MODEL AFTER IT"], history.steps.iter().map(row));
        text.extend(steps.map(|steps| format!("\n\n{steps}")));
        if let Some(next) = history.next {
            text += &format!("\n\nThe next page is --from {next}");
        }
        output.report(&history, text)
    }
}

pub(super) async fn replay(
    (operator, expected): (&Operator, Expected),
    (name, key): (&str, &str),
    consent: &ConsentArgs,
    output: Output,
) -> Result {
    let stored = stored_key(operator, name, None, key).await?;
    let key = stored.as_str();
    let replay = async |operator: &Operator, consent| Ok(operator.replay_key(name, key, consent).await?);
    let model = consent.attempt((operator, expected), output, &stop::on_signal()?, replay).await?;
    let mut text = match &model {
        Some(model) => format!("Replayed that key. Its model is {}", printable(&model.json)),
        None => "Replayed that key. It has no model.".to_owned(),
    };
    text += &omissions(&operator.history(name, None, key, 0, 0).await?);
    output.report(json!({ "name": name, "model": model }), text)
}

/// Returns the form in which a key of several parts is stored, if the key is a JSON array that was typed with spaces.
/// The parts are not parsed, so that a number keeps its digits.
pub(super) fn compact_key(typed: &str) -> Option<String> {
    let parts: Vec<&RawValue> = serde_json::from_str(typed).ok()?;
    serde_json::to_string(&parts).ok().filter(|compact| compact != typed)
}

/// Returns the key that the user means. The key as typed comes first, since a key of one part may be any text.
async fn stored_key(operator: &Operator, name: &str, generation: Option<u32>, typed: &str) -> Result<String> {
    let Some(compact) = compact_key(typed) else { return Ok(typed.to_owned()) };
    let history = operator.history(name, generation, typed, 0, 0).await?;
    let has_events = history.events + history.failed + history.unfinished > 0;
    Ok(if has_events { typed.to_owned() } else { compact })
}

fn omissions(history: &model::History) -> String {
    history.omissions().iter().map(|omission| format!("\n{omission}.")).collect()
}

fn row(step: &Step) -> Vec<String> {
    let after = match (&step.error, &step.model) {
        _ if step.discarded => "discarded".to_owned(),
        (Some(error), _) => format!("fails: {error}"),
        (None, Some(model)) => model.clone(),
        (None, None) => "none".to_owned(),
    };
    vec![step.position.to_string(), timestamp(step.time), step.event_type.clone(), after]
}
