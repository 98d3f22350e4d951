use std::fmt;

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{FailureClass, MessageState, Remedy, parts::FromParts};

/// Which failed messages to list, retry or discard. Every part that is set must match.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct JournalFilter {
    /// The observer's name.
    pub observer: Option<String>,
    /// For a discard: `Retrying` or `Held` selects those messages in place of the failed ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<MessageState>,
    /// One message, by its [`FailedMessage::id`].
    pub id: Option<i64>,
    /// Several messages, by their ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<i64>>,
    /// The key that the observer orders by.
    pub key: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// How the last attempt went wrong.
    pub class: Option<FailureClass>,
    /// The last attempt's error, as [`Cause::cause`] has it.
    pub cause: Option<String>,
    /// Leaves out those that went to the journal after this time. Give [`Cause::last`] to act on no more than
    /// you have seen.
    pub failed_until: Option<DateTime<Utc>>,
}

impl JournalFilter {
    /// All of one observer's failed messages.
    pub fn observer(name: impl Into<String>) -> Self {
        Self { observer: Some(name.into()), ..Self::default() }
    }

    /// One failed message.
    pub fn message(id: i64) -> Self {
        Self { id: Some(id), ..Self::default() }
    }

    /// The messages in this state, in place of the failed ones.
    #[must_use]
    pub fn state(self, state: MessageState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only the message with this id.
    #[must_use]
    pub fn id(self, id: i64) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Only the messages with these ids.
    #[must_use]
    pub fn ids(self, ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..self }
    }

    /// Only those of this key.
    #[must_use]
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Only those of this type, or of a pattern that ends in `*`.
    #[must_use]
    pub fn event_type(self, pattern: impl Into<String>) -> Self {
        Self { event_type: Some(pattern.into()), ..self }
    }

    /// Only those whose last attempt went wrong in this way.
    #[must_use]
    pub fn class(self, class: FailureClass) -> Self {
        Self { class: Some(class), ..self }
    }

    /// Only those with this [cause](Cause::cause).
    #[must_use]
    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Only those that were in the journal by this time.
    #[must_use]
    pub fn failed_until(self, time: DateTime<Utc>) -> Self {
        Self { failed_until: Some(time), ..self }
    }
}

/// In words that follow "messages": `of billing with the key order-7`. It is empty if the filter selects all,
/// or all up to a time.
impl fmt::Display for JournalFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = |ids: &Vec<i64>| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
        let traits = [
            self.state.map(|state| format!("the state {state}")),
            self.id.map(|id| format!("the id {id}")),
            self.ids.as_ref().map(|some| format!("the ids {}", ids(some))),
            self.key.as_ref().map(|key| format!("the key {key}")),
            self.event_type.as_ref().map(|event_type| format!("the type {event_type}")),
            self.cause.as_ref().map(|cause| format!("the cause “{cause}”")),
            self.class.filter(|_| self.cause.is_none()).map(|class| format!("the class {class}")),
        ];
        let traits = traits.into_iter().flatten().reduce(|all, more| format!("{all} and {more}"));
        let parts = [
            self.observer.as_ref().map(|name| format!("of {name}")),
            traits.map(|all| format!("with {all}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// The failed messages that have one cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Cause {
    /// The observer that failed on them.
    pub observer: String,
    /// How their last attempts went wrong.
    pub class: FailureClass,
    /// Their error, with `#` for each id and number.
    pub cause: String,
    /// How many there are.
    pub count: u64,
    /// When the first of them went to the journal.
    pub first: DateTime<Utc>,
    /// When the last did.
    pub last: DateTime<Utc>,
}

impl Cause {
    /// Selects these messages.
    pub fn filter(&self) -> JournalFilter {
        let (class, cause) = (Some(self.class), Some(self.cause.clone()));
        JournalFilter { class, cause, ..JournalFilter::observer(&self.observer) }
    }
}

/// A retry or a discard of messages. It is stored, and workers carry it out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Operation {
    /// Names it.
    pub id: i64,
    /// Retry or discard.
    pub remedy: Remedy,
    /// What was selected.
    pub filter: JournalFilter,
    /// Who asked for it.
    pub by: String,
    /// When.
    pub at: DateTime<Utc>,
    /// How many messages it covers.
    pub total: u64,
    /// Those that have succeeded, or are gone.
    pub done: u64,
    /// Those that went back to the journal.
    pub failed_again: u64,
    /// Those of the rest that cannot go on, since their observer is paused or has no worker.
    pub stopped: u64,
}

impl Operation {
    /// Whether each of its messages has had its outcome.
    pub fn is_finished(&self) -> bool {
        self.done + self.failed_again >= self.total
    }
}

/// A message in the journal, or one that is retrying or held.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FailedMessage {
    /// Names the message for as long as it is unfinished.
    pub id: i64,
    /// The observer that failed on it.
    pub observer: String,
    /// For a reducer, the generation that failed on it.
    pub generation: Option<u32>,
    /// The number of the backfill that it is of, if it is not of the observer's live work.
    pub backfill: Option<u32>,
    /// The sequence that the event is in.
    pub sequence: String,
    /// The event's position there.
    pub position: i64,
    /// The key that it holds up, unless it is unordered.
    pub key: Option<String>,
    /// The event's id.
    pub event_id: String,
    /// The event's type.
    pub event_type: String,
    /// The start of the event's data, as published.
    pub data: Option<String>,
    /// Whether `data`, or that of its edit, stops short of the whole.
    pub data_cut: bool,
    /// Whether the event has bytes in `data_base64`, in place of `data`. An edit replaces them with JSON.
    pub is_binary: bool,
    /// The latest edit, if an operator has made one.
    pub edit: Option<Edit>,
    /// When its next attempt is due, if it is retrying.
    pub due_at: Option<DateTime<Utc>>,
    /// How many messages are held behind it.
    pub held: u64,
    /// Its failed attempts, oldest first: the latest 50, if there were more.
    pub attempts: Vec<Attempt>,
}

impl FailedMessage {
    /// How many times it has been edited.
    pub fn edits(&self) -> u32 {
        self.edit.as_ref().map_or(0, |edit| edit.number)
    }
}

/// Data that one observer gets in place of an event's own. The event itself never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Edit {
    /// Counts a message's edits from 1.
    pub number: u32,
    /// The start of the data.
    pub data: String,
    /// Who made it.
    pub by: String,
    /// When.
    pub at: DateTime<Utc>,
}

/// One failed attempt at a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// When it ended.
    pub at: DateTime<Utc>,
    /// How long it took.
    pub micros: u64,
    /// How it went wrong.
    pub class: FailureClass,
    /// The error, in words.
    pub message: String,
    /// The receiver's HTTP status, if it answered.
    pub status: Option<u16>,
    /// The start of the receiver's answer.
    pub answer: Option<String>,
}
