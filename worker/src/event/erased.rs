//! The mark that an erasure leaves on an event.
//!
//! The mark is an attribute, so that it goes wherever the event does: to destinations, into exports, and back in by an
//! import.

use ensue_model::Erased;

use super::{
    CAUSATION_SOURCE, FIRED_BY, FIRED_ELSEWHERE, Metadata, RecordedEvent, TRACE_CONTEXT, cloudevent,
};
use crate::json::{Fields, quote};

const ERASED: &str = "ensueerased";

impl Metadata {
    /// How much of the event has been erased, if any of it has.
    pub fn erased(&self) -> Option<Erased> {
        self.attribute(ERASED)
    }
}

impl RecordedEvent {
    /// Whether all of the data has been erased. Any publisher can set the mark, so it counts only on an event with no
    /// data.
    pub(crate) fn is_wholly_erased(&self) -> bool {
        self.data.is_none() && self.meta.erased() == Some(Erased::All)
    }

    /// Returns the event with this data, from which fields have been erased.
    pub(crate) fn with_erased_fields(&self, data: Option<String>) -> Self {
        let mut meta = self.meta.clone();
        meta.set_attribute(ERASED, Some(&quote(Erased::Fields.as_str())));
        Self { meta, data, serial: self.serial }
    }

    /// Returns the event with no data, and with only the attributes that Ensue itself goes by.
    pub(crate) fn wholly_erased(&self) -> Self {
        let is_kept = |name: &str| {
            ["time", CAUSATION_SOURCE, FIRED_BY, FIRED_ELSEWHERE, TRACE_CONTEXT[0]].contains(&name)
        };
        let before =
            self.meta.attributes.as_deref().and_then(|all| Fields::parse(all).ok()).unwrap_or_default();
        let (mark, mut meta) = (quote(Erased::All.as_str()), self.meta.clone());
        let kept = before.iter().filter(|(name, _)| is_kept(name));
        meta.attributes = Some(cloudevent::object(kept.chain([(ERASED, &*mark)])));
        Self { meta, data: None, serial: self.serial }
    }
}
