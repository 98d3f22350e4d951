//! Everything that the dashboard can change, behind one server function.

use ensue_model::{JournalFilter, Mode};
use leptos::{
    prelude::*,
    server_fn::{codec::JsonEncoding, error::ServerFnErrorErr},
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause(String),
    Resume(String),
    SwitchMode { name: String, mode: Option<Mode> },
    Retry(JournalFilter),
    Discard(JournalFilter),
    Replay { name: String, version: Option<u32> },
    CancelReplay(String),
    Swap { name: String, consent: bool },
}

/// What a command acts on, and so where on the page its refusal belongs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Named(String),
    Message(i64),
    Journal,
}

/// Why a server function did not do its work. Without JavaScript, Leptos carries it back in the URL.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub subject: Option<Subject>,
    pub reason: String,
    pub needs_consent: bool,
}

impl Refusal {
    fn because(reason: impl ToString) -> Self {
        Self { subject: None, reason: reason.to_string(), needs_consent: false }
    }
}

impl FromServerFnError for Refusal {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        match error {
            ServerFnErrorErr::Request(_) => {
                Self::because("The server did not answer. Check that it is running")
            }
            other => Self::because(other),
        }
    }
}

#[cfg(feature = "ssr")]
impl From<ensue::Error> for Refusal {
    fn from(error: ensue::Error) -> Self {
        match error {
            ensue::Error::ConsentNeeded(reason) => Self { needs_consent: true, ..Self::because(reason) },
            other => Self::because(other),
        }
    }
}

/// Takes a [`Command`] as JSON, so that a plain form needs one field, and answers with what was done.
#[server(prefix = "/functions", endpoint = "perform")]
pub async fn perform(command: String) -> Result<String, Refusal> {
    let command: Command = serde_json::from_str(&command).map_err(Refusal::because)?;
    let outcome = command.run(&expect_context()).await;
    outcome.map_err(|error| Refusal { subject: Some(command.subject()), ..error.into() })
}

#[cfg(feature = "ssr")]
impl Command {
    fn subject(&self) -> Subject {
        match self {
            Self::Retry(filter) | Self::Discard(filter) => {
                filter.id.map_or(Subject::Journal, Subject::Message)
            }
            Self::Pause(name)
            | Self::Resume(name)
            | Self::CancelReplay(name)
            | Self::SwitchMode { name, .. }
            | Self::Replay { name, .. }
            | Self::Swap { name, .. } => Subject::Named(name.clone()),
        }
    }

    async fn run(&self, operator: &ensue::Operator) -> Result<String, ensue::Error> {
        let messages = |verb, count| match count {
            0 => "Nothing to do: already retried or discarded.".to_owned(),
            _ => format!("{verb} {}.", crate::format::counted(count, "message")),
        };
        Ok(match self {
            Self::Pause(name) => {
                operator.pause(name).await?;
                format!("Paused {name}.")
            }
            Self::Resume(name) => {
                operator.resume(name).await?;
                format!("Resumed {name}.")
            }
            Self::SwitchMode { name, mode } => {
                operator.switch_mode(name, *mode).await?;
                format!("Switched {name} to {}.", mode.map_or("its default", Mode::as_str))
            }
            Self::Retry(filter) => messages("Retrying", operator.retry(filter).await?),
            Self::Discard(filter) => messages("Discarded", operator.discard(filter).await?),
            Self::Replay { name, version } => {
                format!(
                    "Replaying {name} into generation {}.",
                    operator.replay(name).version(*version).await?
                )
            }
            Self::CancelReplay(name) => {
                operator.cancel_replay(name).await?;
                format!("Cancelled the replay of {name}.")
            }
            Self::Swap { name, consent } => {
                operator.swap(name, *consent).await?;
                format!("Swapped {name}.")
            }
        })
    }
}
