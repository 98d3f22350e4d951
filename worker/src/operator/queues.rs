//! Lists the messages in an observer's queue.

use ensue_model::{MessageState, QueuePage, record};

use super::{log::POSITIONS_PER_SCAN, queries::browsing};
use crate::{
    Operator, Result,
    log::numbering,
    runtime::{
        lanes,
        operator::{MAX_PAGE, find, refuse_nul},
        tracks,
    },
};

impl Operator {
    /// Returns a page of an observer's events in one state, above the position `after`, oldest first. For a reducer,
    /// they are the events of its hot generation.
    ///
    /// If you give a `key`, events that no worker has read yet are left out, since only a worker can tell their keys.
    pub async fn queued(
        &self,
        observer: &str,
        state: MessageState,
        key: Option<&str>,
        after: Option<i64>,
        limit: u32,
    ) -> Result<QueuePage> {
        refuse_nul([key])?;
        let conn = &mut self.engine.store.connect().await?;
        let registered = find(conn, observer, None).await?;
        let (sequence, live) = (registered.declared.sequence.as_str(), registered.live_track);
        let (after, limit) = (after.unwrap_or(0), limit.clamp(1, MAX_PAGE));
        let mut own = tracks::of(conn, observer).await?;
        let feature = self.engine.program.feature_of(registered.declared.kind);
        own.retain(|track| track.id == live || !feature.has_generations());

        let (mut messages, mut searched_to) = (Vec::new(), None);
        let has_backlog = state == MessageState::Waiting && key.is_none() && feature.follows_log();
        if let Some(track) = own.iter().find(|track| track.id == live && has_backlog) {
            let cursors = lanes::all(conn).await?.into_iter().filter(|lane| lane.track == live);
            let start = cursors.map(|lane| lane.cursor).min().unwrap_or(0).max(after);
            let until = start.saturating_add(POSITIONS_PER_SCAN);
            searched_to = (until < numbering::settled_head(conn, sequence).await?).then_some(until);
            messages = browsing::backlog(conn, (sequence, track), (start, until), limit + 1).await?;
        }
        for track in &own {
            messages
                .extend(browsing::queued(conn, (sequence, track), (state, key), (after, limit + 1)).await?);
        }
        messages.retain(|message| searched_to.is_none_or(|until| message.event.position <= until));
        messages.sort_by_key(|message| message.event.position);
        // An event that got its queue row between the two reads is in both results, and is listed once. But a backfill
        // may have a message of its own for the same event, and that stays.
        messages.dedup_by(|later, earlier| {
            later.event.position == earlier.event.position && !later.is_backfill && !earlier.is_backfill
        });

        // The next page starts after a position, so this page takes all the messages at its last position.
        let last = messages.get(limit as usize - 1).map_or(i64::MAX, |message| message.event.position);
        let rest = messages.split_off(messages.partition_point(|message| message.event.position <= last));
        Ok(record!(QueuePage {
            messages,
            next: rest.first().map(|next| next.event.position - 1).or(searched_to)
        }))
    }
}
