//! Everything that the dashboard can change, behind one server function.

mod publish_form;
mod refusal;
#[cfg(feature = "ssr")]
mod run;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ensue_model::{JournalFilter, Mode};
use leptos::prelude::*;
pub(crate) use publish_form::PublishForm;
pub use refusal::Refusal;
#[cfg(feature = "ssr")]
pub(crate) use run::backfill;
use serde::{Deserialize, Serialize};

/// An action that an operator can ask for. A button's form carries it as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause(String),
    Resume(String),
    Forget(String),
    SwitchMode { name: String, mode: Option<Mode> },
    Retry(JournalFilter),
    Discard(JournalFilter),
    RetryNow(JournalFilter),
    EditAndRetry { id: i64, edits: u32, data: String },
    Backfill { name: String, since: Option<DateTime<Utc>>, until: Option<DateTime<Utc>> },
    CancelBackfill(String),
    PollNow(String),
    Sweep(String),
    ConfirmDeletes(String),
    ResendRows { name: String, since: Option<DateTime<Utc>> },
    Replay { name: String, version: Option<u32> },
    PauseReplay(String),
    ResumeReplay(String),
    CancelReplay(String),
    Swap(String),
    SwapWhenCaughtUp { name: String, wanted: bool },
    Rollback(String),
    CancelRollback(String),
    DropRetired(String),
    ReplayKey { name: String, key: String },
    RetrySink(String),
    FireTimer { id: i64, shown_as: String },
    CancelTimer { id: i64, shown_as: String },
    FireSchedule(String),
    SilenceAlert { id: i64, hours: u32 },
    UnsilenceAlert(i64),
    TestAlert,
    Publish(PublishForm),
    SendAgain { observer: String, sequence: String, position: i64 },
}

/// What a command acts on, which decides where on the page its refusal is shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Named(String),
    Model { reducer: String, key: String },
    Message(i64),
    Edit(i64),
    Backfill(String),
    Journal,
    Timers,
    Alerts,
    Publish,
}

/// The result of a command that was carried out, with the text to show for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub subject: Subject,
    pub text: String,
    /// The id of the event that the command has published.
    pub event_id: Option<String>,
}

/// Carries out a command.
///
/// `command` is a [`Command`] and `expected` is what its user saw, both as JSON, so that a plain form can send them in
/// hidden fields. `fields` holds what the operator typed, and `user` is the name that the page shows.
#[server(prefix = "/functions", endpoint = "perform")]
pub async fn perform(
    command: String,
    #[server(default)] expected: Option<String>,
    #[server(default)] user: Option<String>,
    #[server(default)] fields: BTreeMap<String, String>,
) -> Result<Done, Refusal> {
    let command: Command = serde_json::from_str(&command).map_err(Refusal::because)?;
    let expected = serde_json::from_str(expected.as_deref().unwrap_or("{}")).map_err(Refusal::because)?;
    let (subject, visit) = (command.subject(), expect_context::<crate::Visit>());
    // After a plain form, the draft comes back in the URL. A longer draft would make a URL that a proxy refuses.
    let draft = match command {
        Command::Publish(_) => serde_json::to_string(&PublishForm::of(&fields)).ok(),
        _ => fields.get("data").cloned(),
    };
    let draft = draft.filter(|draft| draft.len() <= 1000);
    let refuse = |refusal| Refusal { subject: Some(subject.clone()), draft: draft.clone(), ..refusal };
    visit.check_is(user.as_deref()).map_err(|reason| refuse(Refusal::because(reason)))?;
    if !visit.may_act {
        return Err(refuse(Refusal::because(crate::visit::VIEW_ONLY)));
    }
    let command = command.with_fields(&fields).map_err(|why| refuse(Refusal::of_input(why)))?;
    match command.run(&expect_context::<ensue::Operator>().expecting(expected)).await {
        Ok((text, event_id)) => Ok(Done { subject, text, event_id }),
        Err(ensue::Error::Unconfirmed(preview)) => Err(refuse(Refusal {
            unconfirmed: Some(Box::new((command, *preview))),
            ..Refusal::of_input("Nothing was done, since you had not confirmed all of this")
        })),
        Err(other) => Err(refuse(other.into())),
    }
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
            Self::FireTimer { .. } | Self::CancelTimer { .. } => Subject::Timers,
            Self::Publish(_) => Subject::Publish,
            Self::SendAgain { observer, .. } => Subject::Named(observer.clone()),
            Self::SilenceAlert { .. } | Self::UnsilenceAlert(_) | Self::TestAlert => Subject::Alerts,
            Self::Pause(name)
            | Self::Resume(name)
            | Self::Forget(name)
            | Self::PauseReplay(name)
            | Self::ResumeReplay(name)
            | Self::CancelReplay(name)
            | Self::CancelRollback(name)
            | Self::DropRetired(name)
            | Self::RetrySink(name)
            | Self::FireSchedule(name)
            | Self::PollNow(name)
            | Self::Sweep(name)
            | Self::ConfirmDeletes(name)
            | Self::ResendRows { name, .. }
            | Self::SwitchMode { name, .. }
            | Self::Replay { name, .. }
            | Self::Swap(name)
            | Self::SwapWhenCaughtUp { name, .. }
            | Self::Rollback(name) => Subject::Named(name.clone()),
        }
    }

    /// Returns the label of the button that carries out the command despite its consequences, if the command can have
    /// any.
    pub(crate) fn label_despite_risks(&self) -> Option<&'static str> {
        match self {
            Self::Swap(_) => Some("Swap anyway"),
            Self::SwapWhenCaughtUp { .. } => Some("Order the swap anyway"),
            Self::Rollback(_) => Some("Roll back anyway"),
            Self::ReplayKey { .. } => Some("Replay anyway"),
            _ => None,
        }
    }
}
