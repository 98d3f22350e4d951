//! What a publish reports about each of its events.

use super::Draft;

/// One event of a publish.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublishedEvent {
    /// The event's id.
    pub id: String,
    /// The event's source.
    pub source: String,
    /// The sequence that the event was published to.
    pub sequence: String,
    /// The event's place in its stream, unless it has no stream. For a duplicate, it is that of the stored event.
    pub version: Option<i64>,
    /// Whether the sequence already had this source and id, so that nothing was stored.
    pub duplicate: bool,
}

impl PublishedEvent {
    pub(crate) fn from_draft(draft: &Draft) -> Self {
        let meta = &draft.event.meta;
        Self {
            id: meta.id().to_owned(),
            source: meta.source().to_owned(),
            sequence: meta.sequence().to_owned(),
            version: meta.version,
            duplicate: draft.duplicate,
        }
    }
}
