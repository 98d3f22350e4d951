//! An erasure that has been started, which becomes its own receipt.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use super::order::extent;
use crate::{ErasurePlace, PlaceCount, parts::FromParts, words::vocabulary};

/// The sequence that has the `ensue.erased` events.
pub const ERASURES_SEQUENCE: &str = "erasures";

/// An erasure's progress, and once it has finished, its receipt. It has no erased value, and no selection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Erasure {
    /// The erasure's id. Later erasures have higher ids.
    pub id: i64,
    /// Who started the erasure, and through which interface.
    pub by: String,
    /// When the erasure was started.
    pub started_at: DateTime<Utc>,
    /// When the last copy was gone. Until then the erasure has not succeeded.
    pub finished_at: Option<DateTime<Utc>>,
    /// The fields that are erased. It is empty if all of the data is.
    pub fields: Vec<String>,
    /// The step that the erasure is at.
    pub step: ErasureStep,
    /// How much has been erased in each place so far.
    pub places: Vec<PlaceCount>,
    /// How much the preview found in each place.
    pub previewed: Vec<PlaceCount>,
    /// What the erasure waits for, if it cannot go on.
    pub waits_for: Option<String>,
    /// When the erasure last got further.
    pub advanced_at: DateTime<Utc>,
    /// Where the data may have stayed, in a sentence each.
    pub out_of_reach: Vec<String>,
}

impl Erasure {
    /// Returns how much has been erased in one kind of place.
    pub fn count(&self, place: ErasurePlace) -> u64 {
        PlaceCount::sum(&self.places, place)
    }

    /// Says what is erased: the fields, each in backticks, or all of the data.
    pub fn extent(&self) -> String {
        extent(&self.fields)
    }

    /// Returns how far the erasure has come, in percent of what its preview found. Only a finished one gives 100.
    pub fn percent(&self) -> u64 {
        let total = |places: &[PlaceCount]| places.iter().map(|one| one.count).sum::<u64>();
        let share = total(&self.places) * 100 / total(&self.previewed).max(1);
        if self.finished_at.is_some() { 100 } else { share.min(99) }
    }
}

vocabulary! {
    /// What an erasure is doing.
    #[non_exhaustive]
    ErasureStep {
        /// It erases events, with their messages, edits and attempts.
        Events = "events",
        /// It erases what was made from the events, such as models, sinks' copies and quotes in other texts.
        Copies = "copies",

        /// It rewrites the SQLite file, so that no free space keeps the bytes.
        File = "file",
        /// It has finished.
        Finished = "finished",
    }
}

impl ErasureStep {
    /// Says what an erasure at this step is doing, in words that follow "it is".
    pub const fn activity(self) -> &'static str {
        match self {
            Self::Events => "erasing events",
            Self::Copies => "folding models again, and updating sinks",

            Self::File => "rewriting the database's file",
            Self::Finished => "finished",
        }
    }
}
