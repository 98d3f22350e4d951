//! Previews the scratch editor's text, for the dashboard, which cannot read the config's format itself.

use ensue::Operator;
use ensue_app::{DraftMistake, DraftOutcome, Previewer};
use tokio::sync::Semaphore;

use crate::config::{TextMistake, preview_text};

pub(super) const PREVIEWER: Previewer =
    Previewer(|operator, text, after, events| Box::pin(preview(operator, text, after, events)));

/// Any viewer may ask for a preview, and each one keeps its models in memory. So only this many run at once, and the
/// others wait.
const MAX_AT_ONCE: usize = 2;
static PERMITS: Semaphore = Semaphore::const_new(MAX_AT_ONCE);

async fn preview(operator: Operator, text: String, after: i64, events: u64) -> ensue::Result<DraftOutcome> {
    let _permit = PERMITS.acquire().await;
    let outcome = preview_text(&operator, &text, after, events).await?;
    Ok(outcome.map_err(|TextMistake { line, column, cause }| DraftMistake { line, column, cause }))
}
