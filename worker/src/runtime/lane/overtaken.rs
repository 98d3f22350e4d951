//! Finds the events that an earlier release has passed over, and that later events of their keys have overtaken.
//!
//! An event that is passed over leaves no record until the cursor has moved beyond it. A release that takes more events
//! may read it again, while a later event of its key already has a receipt. To run it then would break the key's order,
//! so it stays left out.

use std::collections::{BTreeSet, HashMap};

use super::{pages, runner::LaneShared};
use crate::{
    Result,
    key::Key,
    runtime::{Message, lanes::Share, queue::receipts},
};

#[derive(Default)]
pub(super) struct Overtaken {
    /// For each key, the position of its last event with a receipt. The log is read for this only when a lane first
    /// meets an event that may have been passed over. No later receipt can overtake such an event, since a publisher
    /// and this lane both wait for it.
    last_finished: Option<HashMap<Key, i64>>,
}

impl Overtaken {
    /// Reads what [`among`](Self::among) needs for a page that starts after `after`, unless that is known already.
    pub(super) async fn look_ahead(
        &mut self,
        shared: &LaneShared,
        share: Share,
        mut after: i64,
    ) -> Result<()> {
        if self.last_finished.is_some() {
            return Ok(());
        }
        let (store, track) = (&shared.context.engine.store, shared.context.track.id);
        let sequence = &shared.observer.options.sequence;
        let end =
            receipts::last_position(&mut store.connect_for_bookkeeping().await?, sequence, track, after)
                .await?;
        let mut last_finished = HashMap::new();
        while after < end {
            let (page, _) = pages::read(shared, share, (after, end)).await?;
            let Some(mut conn) = page.conn else { break };
            let found = receipts::among(&mut conn, track, page.messages.iter().map(|one| &one.event)).await?;
            for message in page.messages.iter().filter(|one| found.contains_key(&one.event.serial)) {
                last_finished.extend(message.key.clone().zip(Some(message.position())));
            }
            after = page.until;
        }
        self.last_finished = Some(last_finished);
        Ok(())
    }

    /// Returns the positions of the messages that may have been passed over, and that have been overtaken.
    pub(super) fn among<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> BTreeSet<i64> {
        let last_finished =
            |message: &Message| self.last_finished.as_ref()?.get(message.key.as_ref()?).copied();
        let doubtful = messages.filter(|message| message.is_newly_taken);
        doubtful.filter(|one| last_finished(one) > Some(one.position())).map(Message::position).collect()
    }
}
