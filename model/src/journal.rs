use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::FailureClass;

/// Which failed messages to list, retry or discard. Every part that is set must match.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalFilter {
    /// The observer's name.
    pub observer: Option<String>,
    /// One message, by its [`FailedMessage::id`].
    pub id: Option<i64>,
    /// The key that the observer orders by.
    pub key: Option<String>,
    /// An event type, or a pattern that ends in `*`.
    pub event_type: Option<String>,
    /// How the last attempt went wrong.
    pub class: Option<FailureClass>,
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
}

/// A message in the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedMessage {
    /// Names the message for as long as it is unfinished.
    pub id: i64,
    /// The observer that failed on it.
    pub observer: String,
    /// For a reducer, the generation that failed on it.
    pub generation: Option<u32>,
    /// The event's position in the observer's sequence.
    pub position: i64,
    /// The key that it holds up, unless it is unordered.
    pub key: Option<String>,
    /// The event's id.
    pub event_id: String,
    /// The event's type.
    pub event_type: String,
    /// The start of the event's data, as published.
    pub data: Option<String>,
    /// Whether `data` stops short of the whole.
    pub data_cut: bool,
    /// How many messages are held behind it.
    pub held: u64,
    /// Its failed attempts, oldest first: the latest 50, if there were more.
    pub attempts: Vec<Attempt>,
}

/// One failed attempt at a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
