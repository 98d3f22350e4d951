//! What a search finds, and all that belongs to one stream.

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{FailedMessage, Kind, StoredModel, parts::FromParts};

/// Something that has the id, the key or the name that was looked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(tag = "what", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Found {
    /// An observer, a poller, a sink or a schedule. Its name may only resemble the text.
    Name {
        /// Its name.
        name: String,
        /// Its kind.
        kind: Kind,
    },
    /// A type of event. Its name may only resemble the text.
    EventType {
        /// The sequence that has it.
        sequence: String,
        /// Its name.
        name: String,
    },
    /// The event with this id.
    Event {
        /// The event's sequence.
        sequence: String,
        /// The event's position there.
        position: i64,
        /// The event's type.
        event_type: String,
    },
    /// The events that have this correlation id, where no event has it as its own id.
    Chain,
    /// The stream with this name.
    Stream {
        /// The sequence that has it.
        sequence: String,
    },
    /// A model with this key.
    Model {
        /// The reducer that has it.
        reducer: String,
    },
    /// The timer with this name.
    Timer,
    /// The failed messages with this key.
    FailedKey,
    /// The failed message with this id.
    FailedMessage {
        /// The message's id.
        id: i64,
    },
}

/// One step of a search of the journal, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FailedPage {
    /// The matching messages. A search stops after a while, so a page may have few or none, and still have a `next`.
    pub messages: Vec<FailedMessage>,
    /// The value to pass as `before` to go on, if there is more to search.
    pub next: Option<i64>,
    /// How the condition fared.
    pub search: SearchStep,
}

/// How a condition fared in one step of a search.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SearchStep {
    /// The number of events that the condition was tested on.
    pub tested: u64,
    /// The number of those on which it gave an error. They count as not matching.
    pub undecided: u64,
    /// The first such error.
    pub error: Option<String>,
}

/// What has come of one stream's events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StreamStory {
    /// The number of events that the stream has had, including any that have been pruned.
    pub version: i64,
    /// The models that have the stream as their key. Those that its latest events were folded into are listed too, if
    /// this program has the reducer's code.
    pub models: Vec<StreamModel>,
    /// The failed messages that have the stream as their key, or are among its latest 500 events. At most 50 are listed.
    pub failed: Vec<FailedMessage>,
}

/// A model that a stream has had a part in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StreamModel {
    /// The reducer's name.
    pub reducer: String,
    /// The model in the hot generation.
    pub model: StoredModel,
}
