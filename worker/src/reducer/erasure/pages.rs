//! Reads the events of many keys together, since a query for each key would cost more than its few events do.

use std::collections::BTreeMap;

use crate::{RecordedEvent, Result, db::Conn, log::events};

/// The events at several lists of positions, a page at a time.
pub(super) struct ListPages {
    /// The indexes of the lists that have each position.
    owners: BTreeMap<i64, Vec<usize>>,
    positions: Vec<i64>,
    /// How many of the positions have been read.
    read: usize,
}

impl ListPages {
    pub(super) fn new<'a>(lists: impl Iterator<Item = &'a [i64]>) -> Self {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for (index, list) in lists.enumerate() {
            list.iter().for_each(|position| owners.entry(*position).or_default().push(index));
        }
        Self { positions: owners.keys().copied().collect(), owners, read: 0 }
    }

    /// Returns the next events of each list that has any in this page, in order and by the list's index.
    pub(super) async fn next(
        &mut self,
        conn: &mut Conn<'_>,
        sequence: &str,
    ) -> Result<Option<BTreeMap<usize, Vec<RecordedEvent>>>> {
        let (mut rest, mut page) = (&self.positions[self.read..], BTreeMap::<_, Vec<_>>::new());
        if rest.is_empty() {
            return Ok(None);
        }
        for event in events::next_of(conn, sequence, &mut rest).await? {
            for index in self.owners.remove(&event.position()).unwrap_or_default() {
                page.entry(index).or_default().push(event.clone());
            }
        }
        self.read = self.positions.len() - rest.len();
        Ok(Some(page))
    }
}
