//! The `diff` command.

use clap::{Args, value_parser};
use ensue::{
    Operator,
    model::{self, Difference, FieldDiff, GenerationState, KeyDiff, ReducerStatus},
};
use indicatif::HumanCount;

use super::reducer;
use crate::cli::{
    Output, Result,
    output::{listing, printable, shortened},
};

#[derive(Args)]
pub(in crate::cli) struct DiffArgs {
    /// The reducer
    name: String,
    /// List the keys that differ from this one on
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    from: Option<String>,
    /// How many keys to list. The counts always cover all of them
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(0..=1000))]
    limit: u32,
}

impl DiffArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let diff = operator.diff(&self.name, self.from.as_deref(), self.limit).await?;
        let status = reducer(operator, &self.name).await?;
        let change = status.and_then(|status| change_of_definition(&status, &self.name));
        output.report(&diff, change.unwrap_or_default() + &text(&diff))
    }
}

/// Returns the cold generation's definition with its changes marked, or `None` if the hot one has the same.
fn change_of_definition(reducer: &ReducerStatus, name: &str) -> Option<String> {
    let hot = &reducer.generation(GenerationState::Hot)?.definition;
    let cold = &reducer.generation(GenerationState::Cold).filter(|cold| cold.definition != *hot)?.definition;
    let lines = cold.changes_from(hot, name).into_iter().map(|(difference, line)| {
        let mark = match difference {
            None => ' ',
            Some(Difference::Removed) => '-',
            Some(_) => '+',
        };
        format!("{mark} {}", printable(&line)).trim_end().to_owned()
    });
    Some(format!("The definition changes:\n\n{}\n\n", Vec::from_iter(lines).join("\n")))
}

fn text(diff: &model::Diff) -> String {
    let [added, removed, changed, same, pending] =
        [diff.added, diff.removed, diff.changed, diff.same, diff.pending].map(HumanCount);
    let counts =
        format!("{added} added, {removed} removed, {changed} changed, {same} the same, {pending} pending.");
    let Some(fields) = listing(&["KEY", "", "FIELD", "HOT", "COLD"], diff.keys.iter().flat_map(rows)) else {
        return counts;
    };
    let more =
        diff.next.as_ref().map(|key| format!("\n\nThe next page is --from the key {}", printable(key)));
    format!("{counts}\n\n{fields}{}", more.unwrap_or_default())
}

/// Returns a row for each field that differs. Only the first row names the key.
fn rows(KeyDiff { key, difference, fields, .. }: &KeyDiff) -> impl Iterator<Item = Vec<String>> {
    let mut names = [key.clone(), difference.to_string()];
    let value = |json: &Option<String>| json.as_deref().map_or("-".to_owned(), shortened);
    fields.iter().map(move |FieldDiff { path, hot, cold, .. }| {
        [std::mem::take(&mut names).to_vec(), vec![path.clone(), value(hot), value(cold)]].concat()
    })
}
