//! The text that stands for a publish, so that a later request or another process can wait for it.

use std::{fmt, str::FromStr};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    Error, Published, PublishedEvent,
    names::{check_name, check_text, excerpt},
};

/// A token names up to this many new events. Of a longer publish it names the first and the last.
const MOST_NAMED: usize = 8;

/// An event's source and id.
pub(super) type SourceAndId = (String, String);

/// Stands for the events of one publish. Give it to [`wait_for`](crate::Ensue::wait_for) in any process that has the
/// same database, to read what an observer has made of them.
///
/// It converts to and from a string that is safe in a URL, a header or a cookie, and serde writes it as that string. It
/// holds the events' ids, and is not a secret.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PublishToken {
    pub(super) sequence: String,
    pub(super) events: Vec<SourceAndId>,
    /// Whether the token also stands for the events that lie between its first two.
    pub(super) is_range: bool,
}

impl Published {
    /// Returns a token by which a later request can wait for these events.
    pub fn token(&self) -> PublishToken {
        // A duplicate may lie anywhere in the log, so each is named.
        let (duplicates, new): (Vec<_>, Vec<_>) = self.events.iter().partition(|event| event.duplicate);
        match new[..] {
            [first, .., last] if new.len() > MOST_NAMED => PublishToken {
                is_range: true,
                ..PublishToken::naming([first, last].into_iter().chain(duplicates))
            },
            _ => self.into(),
        }
    }
}

impl PublishToken {
    fn naming<'a>(events: impl IntoIterator<Item = &'a PublishedEvent>) -> Self {
        let events = Vec::from_iter(events);
        let sequence = events.first().map(|first| first.sequence.clone()).unwrap_or_default();
        let events = events.iter().map(|event| (event.source.clone(), event.id.clone())).collect();
        Self { sequence, events, is_range: false }
    }

    fn decode(text: &str) -> Option<Self> {
        let (sequence, events, is_range): (String, Vec<SourceAndId>, bool) =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text.trim()).ok()?).ok()?;

        let is_valid = (events.is_empty() || check_name(&sequence).is_ok())
            && events.iter().flat_map(|(source, id)| [source, id]).all(|text| check_text("it", text).is_ok())
            && (events.len() >= 2 || !is_range);
        is_valid.then_some(Self { sequence, events, is_range })
    }
}

impl From<&Published> for PublishToken {
    fn from(published: &Published) -> Self {
        Self::naming(&published.events)
    }
}

impl From<&PublishToken> for PublishToken {
    fn from(token: &PublishToken) -> Self {
        token.clone()
    }
}

impl fmt::Display for PublishToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::json!([self.sequence, self.events, self.is_range]).to_string();
        f.write_str(&URL_SAFE_NO_PAD.encode(json))
    }
}

impl FromStr for PublishToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::decode(text).ok_or_else(|| {
            let start = excerpt(text, 40);
            Error::InvalidArgument(format!(
                "`{}` is not the token of a publish, or is cut short",
                start.escape_debug()
            ))
        })
    }
}

impl Serialize for PublishToken {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublishToken {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
