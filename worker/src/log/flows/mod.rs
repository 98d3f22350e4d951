//! Counts each sequence's events by their type and their publisher, for the catalogue and the map.
//!
//! A **flow** is all of the events of one type from one publisher. Publishing keeps no count, since every publisher
//! would then wait for one row. Workers count the log afterwards, and a reader adds what they have yet to count.

mod queries;
mod recent;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ensue_model::EventCounts;

use self::recent::RecentCounts;
use super::{attributions, pruning};
use crate::{
    Result,
    db::{Conn, Store},
};

/// The most positions that a worker counts in one step.
const POSITIONS_PER_STEP: i64 = 20_000;

/// The most uncounted positions that a reader counts for itself. It takes the newest.
const POSITIONS_PER_READ: i64 = 10_000;

/// Types and sources come from outside, and may each contain an id. Beyond these limits they are counted under an empty
/// name, so that the table stays small.
const MOST_TYPES: usize = 1000;
const MOST_SOURCES_OF_A_TYPE: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FlowOrigin {
    /// A handler, a poller or another registered name.
    Name(String),
    /// Whoever gives events this source.
    Source(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Flow {
    total: u64,
    pub(crate) last_position: i64,
    pub(crate) last_at: DateTime<Utc>,
    recent: RecentCounts,
}

/// One sequence's flows, by type and then by origin.
#[derive(Debug, Clone, Default)]
pub(crate) struct Flows(pub(crate) BTreeMap<String, BTreeMap<FlowOrigin, Flow>>);

/// Some events of one flow that were stored in the same minute.
struct Group {
    event_type: String,
    origin: FlowOrigin,
    count: u64,
    last_position: i64,
    last_at: DateTime<Utc>,
}

impl Flow {
    pub(crate) fn counts(&self, now: DateTime<Utc>) -> EventCounts {
        self.recent.counts(self.total, now)
    }
}

impl Flows {
    fn add(&mut self, Group { mut event_type, mut origin, count, last_position, last_at }: Group) {
        if self.0.len() >= MOST_TYPES && !self.0.contains_key(&event_type) {
            event_type.clear();
        }
        let origins = self.0.entry(event_type).or_default();
        let sources = || origins.keys().filter(|origin| matches!(origin, FlowOrigin::Source(_))).count();
        if matches!(origin, FlowOrigin::Source(_))
            && !origins.contains_key(&origin)
            && sources() >= MOST_SOURCES_OF_A_TYPE
        {
            origin = FlowOrigin::Source(String::new());
        }
        let flow = origins.entry(origin).or_default();
        flow.total += count;
        flow.last_position = flow.last_position.max(last_position);
        flow.last_at = flow.last_at.max(last_at);
        flow.recent.add(last_at, count);
    }

    fn each(&self) -> impl Iterator<Item = (&str, &FlowOrigin, &Flow)> + Clone {
        self.0.iter().flat_map(|(name, origins)| {
            origins.iter().map(move |(origin, flow)| (name.as_str(), origin, flow))
        })
    }
}

/// Counts the next events up to `head`, and returns the position up to which all are counted. Any process may call this
/// at any time.
pub(crate) async fn extend(store: &Store, sequence: &str, head: i64) -> Result<i64> {
    // The events are read before the write begins, since on SQLite a write holds up every other writer.
    let mut conn = store.connect_for_bookkeeping().await?;
    let (after, head) =
        queries::cursor_and_head(&mut conn, sequence).await.map(|(at, end)| (at, end.min(head)))?;
    if after >= head {
        return Ok(after);
    }
    let until = head.min(after.max(pruning::pruned_to(&mut conn, sequence).await?) + POSITIONS_PER_STEP);
    let groups = queries::groups(&mut conn, sequence, (after, until)).await?;
    let stored = queries::stored(&mut conn, sequence).await?;
    drop(conn);

    let has_names = groups.iter().any(|group| matches!(group.origin, FlowOrigin::Name(_)));
    let mut flows = stored.clone();
    groups.into_iter().for_each(|group| flows.add(group));
    let changed = flows.each().filter(|(name, origin, flow)| {
        stored.0.get(*name).and_then(|origins| origins.get(origin)) != Some(flow)
    });

    let mut transaction = store.begin().await?;
    if !queries::move_cursor(&mut transaction, sequence, (after, until)).await? {
        return Ok(after);
    }
    queries::put(&mut transaction, sequence, changed).await?;
    if has_names {
        attributions::remove(&mut transaction, sequence, (after, until)).await?;
    }
    transaction.commit().await.map(|()| until)
}

/// Returns a sequence's flows, and how many of its events they leave out.
pub(crate) async fn read(conn: &mut Conn<'_>, sequence: &str) -> Result<(Flows, u64)> {
    loop {
        let (counted, head) = queries::cursor_and_head(conn, sequence).await?;
        let mut flows = queries::stored(conn, sequence).await?;
        let after = counted.max(head - POSITIONS_PER_READ);
        if after < head {
            queries::groups(conn, sequence, (after, head))
                .await?
                .into_iter()
                .for_each(|group| flows.add(group));
        }
        // If a worker has counted some of those events meanwhile, they may be here twice, or without their publishers.
        if queries::cursor_and_head(conn, sequence).await?.0 <= after {
            let skipped = after - counted.max(pruning::pruned_to(conn, sequence).await?);
            return Ok((flows, skipped.max(0).unsigned_abs()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_and_sources_with_ids_in_them_take_bounded_room_and_are_all_counted() {
        let mut flows = Flows::default();
        let mut add = |event_type: String, origin| {
            flows.add(Group {
                event_type,
                origin,
                count: 1,
                last_position: 1,
                last_at: DateTime::UNIX_EPOCH,
            });
        };
        (0..100).for_each(|n| add("read".to_owned(), FlowOrigin::Source(format!("/sensors/{n}"))));
        add("read".to_owned(), FlowOrigin::Name("relay".to_owned()));
        (0..2000).for_each(|n| add(format!("order.{n}"), FlowOrigin::Source("shop".to_owned())));

        assert_eq!((flows.0.len(), flows.0["read"].len()), (MOST_TYPES + 1, MOST_SOURCES_OF_A_TYPE + 2));
        assert_eq!(flows.0["read"][&FlowOrigin::Source(String::new())].total, 80);
        assert_eq!(flows.each().map(|(.., flow)| flow.total).sum::<u64>(), 2101);
    }
}
