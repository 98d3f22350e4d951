//! The text in the scratch editor, and its preview on the server.

#[cfg(feature = "ssr")]
use std::{pin::Pin, str::FromStr};

use ensue_model::ReducerPreview;
use leptos::{prelude::*, server_fn::codec::Json};
use serde::{Deserialize, Serialize};

use crate::command::Refusal;

const DEFAULT_EVENTS: u64 = 10_000;
/// The most events in a sample. Any viewer may ask for a preview, and it is folded in the server's memory.
pub(crate) const MAX_EVENTS: u64 = 100_000;

/// The fields of the scratch editor's form. The numbers stay as they were typed, so that a mistake in one of them does
/// not lose the text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// The TOML of one projection.
    pub(crate) text: String,
    /// The position after which the sample starts.
    pub(crate) after: String,
    /// The most events in the sample.
    pub(crate) events: String,
}

/// A mistake in a draft's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DraftMistake {
    /// The line at fault, from 1.
    pub line: u32,
    /// The place in that line, in characters from 1, if it is known.
    pub column: Option<u32>,
    /// What is wrong.
    pub cause: String,
}

/// The name of the projection that a text declares and its preview, or else the text's mistake.
pub type DraftOutcome = Result<(String, ReducerPreview), DraftMistake>;

/// A text that has been tried, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub text: String,
    pub outcome: DraftOutcome,
}

/// A draft that was sent as a plain form, with its answer. The server provides it as context to the page that it
/// renders in reply, since a redirect would have to carry the whole text in its URL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PostedDraft {
    pub(crate) draft: Draft,
    pub(crate) answer: Result<Trial, Refusal>,
}

/// The function that previews a text, given the position to start after and the most events. The server provides it
/// as context, because only the server can read the config's format.
#[cfg(feature = "ssr")]
#[derive(Clone, Copy)]
pub struct Previewer(pub fn(ensue::Operator, String, i64, u64) -> PreviewFuture);

#[cfg(feature = "ssr")]
type PreviewFuture = Pin<Box<dyn Future<Output = ensue::Result<DraftOutcome>> + Send>>;

impl Draft {
    pub(crate) fn of(text: String) -> Self {
        Self { text, after: "0".to_owned(), events: DEFAULT_EVENTS.to_string() }
    }

    /// Gives the text the line ends that it has in the editor. A form sends each one as CRLF.
    pub(crate) fn with_plain_line_ends(self) -> Self {
        Self { text: self.text.replace("\r\n", "\n"), ..self }
    }
}

#[cfg(feature = "ssr")]
impl Previewer {
    /// Previews a draft that was sent as a plain form.
    pub async fn answer(self, operator: ensue::Operator, draft: Draft) -> PostedDraft {
        let draft = draft.with_plain_line_ends();
        PostedDraft { answer: self.try_draft(operator, draft.clone()).await, draft }
    }

    async fn try_draft(self, operator: ensue::Operator, draft: Draft) -> Result<Trial, Refusal> {
        use crate::format::count;

        let events =
            number_or(&draft.events, DEFAULT_EVENTS).filter(|events| (1..=MAX_EVENTS).contains(events));
        let events = events.ok_or_else(|| {
            Refusal::of_input(format!("The number of events must be from 1 to {}", count(MAX_EVENTS)))
        })?;
        let after = number_or(&draft.after, 0_i64).filter(|after| *after >= 0);
        let after = after.ok_or_else(|| Refusal::of_input("The position must be a whole number, from 0"))?;
        let outcome = (self.0)(operator, draft.text.clone(), after, events).await?;
        Ok(Trial { text: draft.text, outcome })
    }
}

/// Parses a field of the form, which gives the default if it is empty.
#[cfg(feature = "ssr")]
fn number_or<T: FromStr>(text: &str, default: T) -> Option<T> {
    if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() }
}

#[server(prefix = "/functions", endpoint = "preview", input = Json)]
pub async fn preview_draft(draft: Draft) -> Result<Trial, Refusal> {
    let (previewer, operator) = (expect_context::<Previewer>(), expect_context::<ensue::Operator>());
    previewer.try_draft(operator, draft).await
}
