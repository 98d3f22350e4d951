//! Everything that the dashboard can change, behind one server function.

#[cfg(feature = "ssr")]
mod run;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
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
    RetryNow(JournalFilter),
    EditAndRetry { id: i64, edits: u32, data: String },
    Backfill { name: String, since: Option<DateTime<Utc>>, until: Option<DateTime<Utc>>, consent: bool },
    CancelBackfill(String),
    PollNow(String),
    Sweep(String),
    ConfirmDeletes(String),
    ResendRows { name: String, since: Option<DateTime<Utc>> },
    Replay { name: String, version: Option<u32> },
    PauseReplay(String),
    ResumeReplay(String),
    CancelReplay(String),
    Swap { name: String, consent: bool },
    SwapWhenCaughtUp { name: String, wanted: bool },
    Rollback { name: String, consent: bool },
    CancelRollback(String),
    DropRetired(String),
    ReplayKey { name: String, key: String, consent: bool },
    RetrySink(String),
}

/// What a command acts on, and so where on the page its refusal belongs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Named(String),
    Model { reducer: String, key: String },
    Message(i64),
    Edit(i64),
    Backfill(String),
    Journal,
}

/// Why a server function did not do its work. Without JavaScript, Leptos carries it back in the URL.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub subject: Option<Subject>,
    pub reason: String,
    /// The refused command, if consent would let it go ahead.
    pub needs_consent: Option<Box<Command>>,
}

impl Refusal {
    pub(crate) fn because(reason: impl ToString) -> Self {
        Self { subject: None, reason: reason.to_string(), needs_consent: None }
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
        Self::because(error)
    }
}

/// Takes a [`Command`] as JSON, so that a plain form needs one field beside any that the operator fills in, and
/// answers with what was done.
#[server(prefix = "/functions", endpoint = "perform")]
pub async fn perform(
    command: String,
    #[server(default)] fields: BTreeMap<String, String>,
) -> Result<String, Refusal> {
    let command: Command = serde_json::from_str(&command).map_err(Refusal::because)?;
    let subject = Some(command.subject());
    if !expect_context::<crate::Visit>().may_act {
        return Err(Refusal { subject, ..Refusal::because(crate::visit::VIEW_ONLY) });
    }
    let command = command
        .filled(&fields)
        .map_err(|why| Refusal { subject: subject.clone(), ..Refusal::because(why) })?;
    let outcome = command.run(&expect_context()).await;
    outcome.map_err(|error| match error {
        ensue::Error::ConsentNeeded(reason) => {
            Refusal { subject, reason, needs_consent: Some(Box::new(command)) }
        }
        other => Refusal { subject, ..other.into() },
    })
}

impl Command {
    pub(crate) fn subject(&self) -> Subject {
        match self {
            Self::Retry(filter) | Self::Discard(filter) | Self::RetryNow(filter) => {
                filter.id.map_or(Subject::Journal, Subject::Message)
            }
            Self::EditAndRetry { id, .. } => Subject::Edit(*id),
            Self::Backfill { name, .. } | Self::CancelBackfill(name) => Subject::Backfill(name.clone()),
            Self::ReplayKey { name, key, .. } => Subject::Model { reducer: name.clone(), key: key.clone() },
            Self::Pause(name)
            | Self::Resume(name)
            | Self::PauseReplay(name)
            | Self::ResumeReplay(name)
            | Self::CancelReplay(name)
            | Self::CancelRollback(name)
            | Self::DropRetired(name)
            | Self::RetrySink(name)
            | Self::PollNow(name)
            | Self::Sweep(name)
            | Self::ConfirmDeletes(name)
            | Self::ResendRows { name, .. }
            | Self::SwitchMode { name, .. }
            | Self::Replay { name, .. }
            | Self::Swap { name, .. }
            | Self::SwapWhenCaughtUp { name, .. }
            | Self::Rollback { name, .. } => Subject::Named(name.clone()),
        }
    }

    /// The same command with consent, if it takes any, and the label of the button that gives it.
    pub(crate) fn with_consent(self) -> Option<(Self, &'static str)> {
        let consent = true;
        match self {
            Self::Swap { name, .. } => Some((Self::Swap { name, consent }, "Swap anyway")),
            Self::Rollback { name, .. } => Some((Self::Rollback { name, consent }, "Roll back anyway")),
            Self::ReplayKey { name, key, .. } => {
                Some((Self::ReplayKey { name, key, consent }, "Replay anyway"))
            }
            Self::Backfill { name, since, until, .. } => {
                Some((Self::Backfill { name, since, until, consent }, "Backfill anyway"))
            }
            _ => None,
        }
    }
}
