//! What the features find when they preview an erasure.

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::{Consequence, ErasurePlace, Kind, PlaceCount, record};
use serde::{Deserialize, Serialize};

use super::ErasureScope;
use crate::{
    RecordedEvent, Result,
    json::Fields,
    key::Key,
    names::excerpt,
    runtime::{lanes, registry::observers, tracks},
};

/// How many keys or events a sentence names.
const MOST_NAMED: usize = 10;

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) places: Places,
    pub(crate) consequences: Vec<Consequence>,
    /// The receipt keeps these sentences, so none may quote a value, a key or a stream.
    pub(crate) out_of_reach: Vec<String>,
    /// The destinations that those sentences name.
    pub(crate) destinations: BTreeSet<String>,
    /// The chosen events' fields and attributes that keep an erased value, each like "the field `note`".
    pub(crate) holders: BTreeSet<String>,
    pub(crate) obstacles: Vec<String>,
    /// For each track, what the erasure is to delete, since it cannot build it again.
    pub(crate) deletions: BTreeMap<i64, Deletion>,
    /// For each name that builds something under keys, the keys that would be built again.
    pub(crate) keys: BTreeMap<String, BTreeMap<Key, KeyEffect>>,
}

/// What an erasure would do to what has been built under a key.
#[derive(Default)]
pub(crate) struct KeyEffect {
    /// Whether that may have been different at any time, had the events always been erased.
    pub(crate) changes_a_state: bool,
    /// Whether events that are not chosen have gone into it too.
    pub(crate) has_other_events: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Deletion {
    /// What the track has built under these keys.
    Keys(BTreeSet<String>),
    /// What the track has built under each key that the erased events have.
    AllKeys,
    /// The whole track, unless it is live by then.
    Track,
}

/// Counts for each place, in the order in which they are shown.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Places(pub(crate) Vec<PlaceCount>);

impl Findings {
    /// Notes where a chosen event or timer would still have an erased value.
    pub(crate) fn note_holders(&mut self, scope: &ErasureScope, stored: RecordedEvent) -> Result<()> {
        let erased = scope.previewed(&stored)?.unwrap_or(stored);
        for (what, json) in [("field", erased.json()), ("attribute", erased.meta.attributes.as_deref())] {
            let all = json.and_then(|json| Fields::parse(json).ok()).unwrap_or_default();
            let holders =
                all.iter().filter(|(name, json)| scope.values.is_in(json) && !scope.values.is_in(name));
            self.holders.extend(holders.map(|(name, _)| format!("the {what} `{name}`")));
        }
        Ok(())
    }

    /// Says that a destination has had something, unless it has been named already.
    pub(crate) fn name_destination(&mut self, name: &str, what: &str) {
        if self.destinations.insert(name.to_owned()) {
            self.out_of_reach.push(format!(
                "The destination `{name}` has had {what}, and its receiver keeps what it got."
            ));
        }
    }
}

impl Places {
    pub(crate) fn add(&mut self, place: ErasurePlace, name: Option<&str>, count: u64) {
        self.add_in(place, (name, None), count);
    }

    /// Lowers the count of a generation's place to `most`, if it is higher.
    pub(crate) fn limit(&mut self, place: ErasurePlace, (name, generation): (&str, u32), most: u64) {
        let is_own = |one: &&mut PlaceCount| {
            (one.place, one.name.as_deref(), one.generation) == (place, Some(name), Some(generation))
        };
        self.0.iter_mut().filter(is_own).for_each(|one| one.count = one.count.min(most));
    }

    /// Adds to the count of a place that belongs to a name and a generation.
    pub(crate) fn add_in(
        &mut self,
        place: ErasurePlace,
        (name, generation): (Option<&str>, Option<u32>),
        count: u64,
    ) {
        let order = |one: &PlaceCount| {
            (one.place, one.name.as_deref(), one.generation).cmp(&(place, name, generation))
        };
        match self.0.binary_search_by(order) {
            Ok(index) => self.0[index].count += count,
            Err(_) if count == 0 => {}
            Err(index) => self.0.insert(
                index,
                record!(PlaceCount { place, name: name.map(str::to_owned), generation, count }),
            ),
        }
    }
}

impl ErasureScope {
    /// Returns each observer of a kind that may have had any of the erased events, with how many of them it has read.
    pub(crate) async fn readers(&self, kind: Kind) -> Result<Vec<(String, u64)>> {
        let conn = &mut self.engine.store.connect().await?;
        let (tracks, lanes, chosen) =
            (tracks::all(conn).await?, lanes::all(conn).await?, self.chosen.by_sequence());
        let mut readers = Vec::new();
        for declared in
            observers::all(conn).await?.into_iter().map(|one| one.declared).filter(|one| one.kind == kind)
        {
            let own = Vec::from_iter(tracks.iter().filter(|track| track.observer == declared.name));
            let has_read = |position: i64, event_type: &str| {
                own.iter().any(|track| {
                    let is_passed =
                        lanes.iter().any(|lane| lane.track == track.id && lane.cursor >= position);
                    is_passed && position > track.starts_after && track.events.matches(event_type)
                })
            };
            let events = chosen.get(&*declared.sequence).into_iter().flatten();
            let count = events
                .filter(|(position, one)| one.has_follow_ups() && has_read(**position, &one.event_type))
                .count();
            readers.extend((count > 0).then_some((declared.name, count as u64)));
        }
        Ok(readers)
    }
}

/// Joins the first of some items for a sentence, and says how many more there are.
pub(crate) fn list_first(mut items: impl ExactSizeIterator<Item = String>) -> String {
    let named = Vec::from_iter(items.by_ref().take(MOST_NAMED)).join(", ");
    match items.len() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

pub(crate) fn list_keys(keys: &BTreeSet<impl AsRef<str>>) -> String {
    list_first(keys.iter().map(|key| format!("`{}`", excerpt(key.as_ref(), 100))))
}
