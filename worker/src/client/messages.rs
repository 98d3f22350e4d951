//! The messages that follow the greetings. Each belongs to one call, whose id it has.

use ensue_model::FailureClass;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Seconds;
use crate::{
    Failure, RecordedEvent,
    error::failure::{LostRace, Reaction},
};

/// How many bytes of a long backtrace are kept at each end. Python names the place of the error last, and Ruby first.
const BACKTRACE_END_BYTES: usize = 8000;

#[derive(Serialize)]
pub(super) struct Envelope<'a> {
    pub(super) id: u64,
    #[serde(flatten)]
    pub(super) request: ClientRequest<'a>,
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(crate) enum ClientRequest<'a> {
    Run {
        handler: &'a str,
        attempt: u32,
        backfill: bool,
        /// The SQL that must be the first statement of the run's transaction.
        open: &'a str,
        /// The values for its placeholders, which it has only on SQLite.
        values: &'a [i64],
        event: &'a ClientEvent<'a>,
    },
    /// The run may now write to SQLite.
    Turn,
    Fold {
        reducer: &'a str,
        version: u32,
        items: Vec<ItemToFold<'a>>,
    },
    Cancel,
}

/// An event as a client gets it. Its data is a text of JSON, so that data which a client cannot parse fails only the
/// one event.
#[derive(Serialize)]
pub(crate) struct ClientEvent<'a> {
    id: &'a str,
    source: &'a str,
    #[serde(rename = "type")]
    event_type: &'a str,
    sequence: &'a str,
    stream: Option<&'a str>,
    version: Option<i64>,
    position: Option<i64>,
    time: i64,
    recorded_at: i64,
    correlation_id: &'a str,
    causation_id: Option<&'a str>,
    attributes: Option<&'a RawValue>,
    data: Option<&'a str>,
}

impl<'a> ClientEvent<'a> {
    pub(crate) fn new(event: &'a RecordedEvent) -> Self {
        let meta = &event.meta;
        Self {
            id: meta.id(),
            source: meta.source(),
            event_type: meta.event_type(),
            sequence: meta.sequence(),
            stream: meta.stream(),
            version: meta.version,
            position: meta.position,
            time: meta.time.timestamp_micros(),
            recorded_at: meta.recorded_at.timestamp_micros(),
            correlation_id: meta.correlation_id(),
            causation_id: meta.causation_id(),
            attributes: meta.attributes.as_deref().and_then(|json| serde_json::from_str(json).ok()),
            data: event.json(),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct ItemToFold<'a> {
    pub(crate) model: Option<&'a str>,
    pub(crate) events: Vec<ClientEvent<'a>>,
}

#[derive(Deserialize)]
pub(super) struct ClientReply {
    pub(super) id: u64,
    #[serde(flatten)]
    pub(super) body: ReplyBody,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(crate) enum ReplyBody {
    /// The run asks for its turn to write to SQLite.
    Turn,
    /// The call's connection has been ended. Its code may still be running.
    Cancelled,
    /// The run has succeeded. If it has opened its transaction, it has also committed that.
    Done {
        opened: bool,
    },
    Later {
        seconds: Seconds,
    },
    Failed(ClientFailure),
    /// The run could not connect, or its opening statement has failed.
    Unopened {
        message: String,
    },
    Folded {
        items: Vec<FoldedItem>,
    },
}

impl ReplyBody {
    /// Whether the call is over.
    pub(super) fn is_last(&self) -> bool {
        !matches!(self, Self::Turn | Self::Cancelled)
    }
}

#[derive(Deserialize)]
pub(crate) struct FoldedItem {
    pub(crate) model: Option<String>,
    pub(crate) applied: usize,
    pub(crate) failure: Option<ClientFailure>,
}

#[derive(Deserialize)]
pub(crate) struct ClientFailure {
    kind: ClientFailureKind,
    message: String,
    backtrace: Option<String>,
    /// The SQLSTATE of the database's error behind the failure, or the name of SQLite's result code.
    code: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClientFailureKind {
    Error,
    Permanent,
    Unreachable,
    Decode,
}

impl ClientFailure {
    /// Whether the database had no room for the run's writes.
    pub(crate) fn is_full_disk(&self) -> bool {
        matches!(self.code.as_deref(), Some("53100" | "SQLITE_FULL"))
    }

    pub(crate) fn into_failure(self) -> Failure {
        let mut failure = match self.kind {
            ClientFailureKind::Error => Failure::new(FailureClass::Error, self.message),
            ClientFailureKind::Permanent => Failure::permanent(self.message),
            ClientFailureKind::Unreachable => Failure::unreachable(self.message),
            ClientFailureKind::Decode => Failure::decode(self.message),
        };
        failure.lost_race = match self.code.as_deref().filter(|_| failure.reaction != Reaction::GiveUp) {
            Some("EN001") => Some(LostRace::Version),
            Some("40001" | "40P01" | "55P03") => Some(LostRace::Lock),
            Some(code) if code.starts_with("SQLITE_BUSY") => Some(LostRace::Lock),
            _ => None,
        };
        failure.backtrace = self.backtrace.map(|text| shortened(text).replace('\0', "\u{fffd}").into());
        failure
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > 2 * BACKTRACE_END_BYTES {
        let ends = (BACKTRACE_END_BYTES, text.len() - BACKTRACE_END_BYTES);
        text.replace_range(text.floor_char_boundary(ends.0)..text.floor_char_boundary(ends.1), "\n…\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_backtrace_keeps_both_ends() {
        let kept = shortened(format!("first{}last", "é".repeat(20_000)));
        assert!(kept.starts_with("firsté") && kept.ends_with("élast") && kept.contains("\n…\n"));
        assert!(kept.len() < 2 * BACKTRACE_END_BYTES + 10);
    }
}
