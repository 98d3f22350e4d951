//! Previews the scratch editor's text, for the dashboard, which cannot read the config's format itself.

use ensue::Operator;
use ensue_app::{DraftMistake, DraftOutcome, Previewer};

use crate::config::{TextMistake, preview_text};

pub(super) const PREVIEWER: Previewer =
    Previewer(|operator, text, after, events| Box::pin(preview(operator, text, after, events)));

async fn preview(operator: Operator, text: String, after: i64, events: u64) -> ensue::Result<DraftOutcome> {
    let outcome = preview_text(&operator, &text, after, events).await?;
    Ok(outcome.map_err(|TextMistake { line, column, cause }| DraftMistake { line, column, cause }))
}
