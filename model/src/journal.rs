//! The journal's types: failed messages, their causes, and the retries and discards that act on them.

use std::fmt;

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{FailureClass, MessageState, Remedy, parts::FromParts};

/// Selects the failed messages to list, retry or discard. A message must match every field that is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct JournalFilter {
    /// The observer's name.
    pub observer: Option<String>,
    /// The state of the messages to discard. `Retrying` or `Held` selects those messages instead of the failed ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<MessageState>,
    /// The [id](FailedMessage::id) of one message.
    pub id: Option<i64>,
    /// The ids of several messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<i64>>,
    /// The key that the observer orders the messages by.
    pub key: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// The class of the last attempt's failure.
    pub class: Option<FailureClass>,
    /// The last attempt's error, in the form that [`Cause::cause`] gives.
    pub cause: Option<String>,
    /// The latest time at which a message may have gone to the journal. Pass [`Cause::last`] to leave out the messages
    /// that have failed since you looked.
    pub failed_until: Option<DateTime<Utc>>,
}

impl JournalFilter {
    /// Returns a filter that selects all of one observer's failed messages.
    pub fn observer(name: impl Into<String>) -> Self {
        Self { observer: Some(name.into()), ..Self::default() }
    }

    /// Returns a filter that selects one failed message.
    pub fn message(id: i64) -> Self {
        Self { id: Some(id), ..Self::default() }
    }

    /// Selects the messages in this state, instead of the failed ones.
    #[must_use]
    pub fn state(self, state: MessageState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Selects only the message with this id.
    #[must_use]
    pub fn id(self, id: i64) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Selects only the messages with these ids.
    #[must_use]
    pub fn ids(self, ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..self }
    }

    /// Selects only the messages with this key.
    #[must_use]
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Selects only the messages with this event type, which may be a pattern that ends in `*`.
    #[must_use]
    pub fn event_type(self, pattern: impl Into<String>) -> Self {
        Self { event_type: Some(pattern.into()), ..self }
    }

    /// Selects only the messages whose last attempt had this class of failure.
    #[must_use]
    pub fn class(self, class: FailureClass) -> Self {
        Self { class: Some(class), ..self }
    }

    /// Selects only the messages with this [cause](Cause::cause).
    #[must_use]
    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Selects only the messages that were in the journal by this time.
    #[must_use]
    pub fn failed_until(self, time: DateTime<Utc>) -> Self {
        Self { failed_until: Some(time), ..self }
    }
}

/// Describes the filter in words that can follow "messages", like `of billing with the key order-7`. The text is empty
/// if the filter selects all messages, or all up to a time.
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

/// A group of one observer's failed messages that have the same cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Cause {
    /// The observer that failed on the messages.
    pub observer: String,
    /// The class of failure of the messages' last attempts.
    pub class: FailureClass,
    /// The messages' error, with `#` in place of each id and number.
    pub cause: String,
    /// The number of messages in the group.
    pub count: u64,
    /// When the first of the messages went to the journal.
    pub first: DateTime<Utc>,
    /// When the last of the messages went to the journal.
    pub last: DateTime<Utc>,
}

impl Cause {
    /// Returns a filter that selects the messages with this cause.
    pub fn filter(&self) -> JournalFilter {
        let (class, cause) = (Some(self.class), Some(self.cause.clone()));
        JournalFilter { class, cause, ..JournalFilter::observer(&self.observer) }
    }
}

/// A retry or a discard of messages. The operation is stored, and workers carry it out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Operation {
    /// The operation's id.
    pub id: i64,
    /// Whether the operation is a retry or a discard.
    pub remedy: Remedy,
    /// The filter that selected the messages.
    pub filter: JournalFilter,
    /// Who asked for the operation.
    pub by: String,
    /// When the operation was asked for.
    pub at: DateTime<Utc>,
    /// The number of messages that the operation covers.
    pub total: u64,
    /// The number of the operation's messages that have succeeded, or are no longer in the queue.
    pub done: u64,
    /// The number of the operation's messages that went back to the journal.
    pub failed_again: u64,
    /// The number of the operation's unfinished messages that cannot run, because their observer is paused or has no
    /// worker.
    pub stopped: u64,
}

impl Operation {
    /// Returns whether every message of the operation is done or has failed again.
    pub fn is_finished(&self) -> bool {
        self.done + self.failed_again >= self.total
    }
}

/// A message in the journal, or one that is retrying or held.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FailedMessage {
    /// The message's id, which is valid for as long as the message is unfinished.
    pub id: i64,
    /// The observer that failed on the message.
    pub observer: String,
    /// The generation that failed on the message, if the observer is a reducer.
    pub generation: Option<u32>,
    /// The number of the backfill that the message belongs to. It is absent for the observer's live work.
    pub backfill: Option<u32>,
    /// The sequence that the event is in.
    pub sequence: String,
    /// The event's position in its sequence.
    pub position: i64,
    /// The key whose later messages wait for this one. It is absent if the message is unordered.
    pub key: Option<String>,
    /// The event's id.
    pub event_id: String,
    /// The event's type.
    pub event_type: String,
    /// The event's data, as published. A list gives only the start of it.
    pub data: Option<String>,
    /// Whether `data`, or the data of the edit, has been truncated.
    pub data_cut: bool,
    /// Whether the event has bytes in `data_base64`, instead of `data`. An edit replaces those bytes with JSON.
    pub is_binary: bool,
    /// The latest edit, if an operator has made one.
    pub edit: Option<Edit>,
    /// When the next attempt is due, if the message is retrying.
    pub due_at: Option<DateTime<Utc>>,
    /// The number of messages that are held behind this one.
    pub held: u64,
    /// The message's failed attempts, oldest first. Only the latest 50 are given.
    pub attempts: Vec<Attempt>,
}

impl FailedMessage {
    /// Returns the number of times that the message has been edited.
    pub fn edits(&self) -> u32 {
        self.edit.as_ref().map_or(0, |edit| edit.number)
    }
}

/// Data that one observer gets in place of an event's own. The event itself never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Edit {
    /// The edit's number. A message's edits are numbered from 1.
    pub number: u32,
    /// The replacement data. A list gives only the start of it.
    pub data: String,
    /// Who made the edit.
    pub by: String,
    /// When the edit was made.
    pub at: DateTime<Utc>,
}

/// One failed attempt at a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// When the attempt ended.
    pub at: DateTime<Utc>,
    /// How long the attempt took, in microseconds.
    pub micros: u64,
    /// The class of the failure.
    pub class: FailureClass,
    /// The text of the error.
    pub message: String,
    /// The receiver's HTTP status, if it answered.
    pub status: Option<u16>,
    /// The start of the receiver's answer.
    pub answer: Option<String>,
    /// The backtrace of a handler or a reducer in Python or Ruby.
    pub backtrace: Option<String>,
}
