//! Fills a lane's schedule, from the log and from the queue.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    pages::{MessagePage, Pages},
    runner::LaneShared,
};
use crate::{
    Result,
    log::events,
    runtime::{
        Message,
        lanes::{Lane, Share},
        queue::{self, Queued, checkpoint::Checkpoint, claims, receipts},
    },
};

const BATCH: u32 = 1000;

pub(super) struct Intake {
    share: Share,
    pub(super) pages: Pages,
    /// False only when the queue is known to be empty, which saves each read two queries.
    pub(super) has_rows: bool,
    /// When the queue is next worth a look.
    pub(super) queue_due: Option<Instant>,
    /// Whether an operator has acted since the last look for discarded messages.
    pub(super) may_have_discards: bool,
    /// The lane's claims as the database has them, less the finished ones. It is unset after a commit that is in doubt.
    claimed: Option<BTreeSet<i64>>,
}

impl Intake {
    pub(super) fn new(share: Share) -> Self {
        Self {
            share,
            pages: Pages::new(share),
            has_rows: true,
            queue_due: Some(Instant::now()),
            may_have_discards: true,
            claimed: Some(BTreeSet::new()),
        }
    }

    pub(super) fn expect_queue_in(&mut self, wait: Duration) {
        let due = Instant::now() + wait.min(Duration::from_secs(3600));
        self.queue_due = Some(self.queue_due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Returns false if the next page is still on its way.
    pub(super) async fn read_log(&mut self, shared: &Arc<LaneShared>, end: i64) -> Result<bool> {
        let (track, read) = (shared.context.track.id, shared.state.lock().schedule.read());
        let Some(MessagePage { after, until, mut messages, conn }) =
            self.pages.next(shared, read, end).await?
        else {
            return Ok(false);
        };
        if messages.is_empty() {
            shared.state.lock().schedule.have_read(until);
            return Ok(true);
        }

        let conn = &mut match conn {
            Some(conn) => conn,
            None => shared.context.engine.store.connect_for_bookkeeping().await?,
        };
        let receipts = receipts::among(conn, track, messages.iter().map(|message| &message.event)).await?;
        let mut blocked = HashSet::new();
        if self.has_rows {
            // Rows can lie beyond the cursor that the lane started from. They are run from the queue.
            let queued = queue::positions(conn, track, (after, until)).await?;
            if !queued.is_empty() {
                messages.retain(|message| !queued.contains(&message.position()));
                self.expect_queue_in(Duration::ZERO);
            }
            let keys = messages.iter().filter_map(|message| message.key.as_deref());
            blocked = queue::blocked_keys(conn, track, keys.collect()).await?;
        }

        let (schedule, now) = (&mut shared.state.lock().schedule, Instant::now());
        for message in messages {
            match receipts.get(&message.event.serial) {
                Some(&ran) => schedule.admit_finished(message.position(), message.event.serial, ran),
                None => {
                    let is_blocked = message.key.as_ref().is_some_and(|key| blocked.contains(key));
                    schedule.admit(message, is_blocked, now);
                }
            }
        }
        schedule.have_read(until);
        Ok(true)
    }

    /// Admits the parked messages after all.
    pub(super) async fn unpark(&self, shared: &LaneShared) -> Result<()> {
        let keys = shared.state.lock().schedule.parked_keys();
        let conn = &mut shared.context.engine.store.connect_for_bookkeeping().await?;
        let blocked =
            queue::blocked_keys(conn, shared.context.track.id, keys.iter().map(|key| &**key).collect())
                .await?;
        shared.state.lock().schedule.unpark(&blocked, Instant::now());
        Ok(())
    }

    /// Must follow a checkpoint, so that no row that is already in hand looks due.
    pub(super) async fn read_queue(&mut self, shared: &LaneShared, lane: &Lane) -> Result<()> {
        let (store, read) = (&shared.context.engine.store, shared.state.lock().schedule.read());
        let outlook =
            queue::outlook(&mut store.connect_for_bookkeeping().await?, lane.track, self.share, read).await?;
        self.has_rows = outlook.has_rows;
        if outlook.next_due_in != Some(Duration::ZERO) {
            self.queue_due = None;
            outlook.next_due_in.into_iter().for_each(|wait| self.expect_queue_in(wait));
            return Ok(());
        }
        let due = self.claim_due(shared, lane, read).await?;
        resume(shared, due).await
    }

    /// Removes discarded messages while the rest of the queue is not being read. It too must follow a checkpoint.
    pub(super) async fn read_discards(&mut self, shared: &LaneShared) -> Result<()> {
        let (store, read) = (&shared.context.engine.store, shared.state.lock().schedule.read());
        let track = shared.context.track.id;
        let rows =
            queue::discarded(&mut store.connect_for_bookkeeping().await?, track, self.share, read, BATCH)
                .await?;
        self.may_have_discards = !rows.is_empty();
        resume(shared, rows).await
    }

    /// Has a checkpoint record the positions that are in hand, unless the claims already say the same.
    pub(super) fn update_claims(&mut self, checkpoint: &mut Checkpoint, in_hand: BTreeSet<i64>) {
        // A claim on a row that is gone does no harm, so a queue that drains well writes none at its checkpoints.
        if let Some(claimed) = &mut self.claimed {
            checkpoint.finished_rows.iter().for_each(|position| _ = claimed.remove(position));
        }
        if self.claimed.as_ref() != Some(&in_hand) {
            checkpoint.claims = Some(in_hand.clone());
            self.claimed = Some(in_hand);
        }
    }

    /// While the breaker is open it takes only one message, as the probe, so that the others can still be discarded.
    async fn claim_due(&mut self, shared: &LaneShared, lane: &Lane, read: i64) -> Result<Vec<Queued>> {
        let (is_probe, probes_newest, room) = {
            let state = shared.state.lock();
            (
                state.breaker.next_probe().is_some(),
                state.breaker.probes_newest(),
                state.schedule.room_for_followers(),
            )
        };
        let followers = if is_probe { 0 } else { room as u32 };
        let mut transaction = shared.context.engine.store.begin_under_lease(lane.lease).await?;
        claims::lock_lane(&mut transaction, lane).await?;
        let mut due = queue::due(&mut transaction, lane.track, self.share, read, (BATCH, followers)).await?;
        if is_probe {
            let turn =
                |row: &&Queued| (row.attempts, if probes_newest { -row.position } else { row.position });
            let probe = due.iter().filter(|row| !row.is_discarded()).min_by_key(turn).map(|row| row.position);
            due.retain(|row| row.is_discarded() || Some(row.position) == probe);
        }
        // The checkpoint that came just before has settled any doubt.
        let mut in_hand = self.claimed.take().unwrap_or_default();
        in_hand.extend(due.iter().map(|row| row.position));
        claims::set(&mut transaction, lane, &in_hand).await?;
        transaction.commit().await?;
        self.claimed = Some(in_hand);
        Ok(due)
    }
}

/// Gives the schedule the messages of these rows.
async fn resume(shared: &LaneShared, rows: Vec<Queued>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let track = shared.context.track.id;
    let conn = &mut shared.context.engine.store.connect_for_bookkeeping().await?;
    let positions = rows.iter().map(|row| row.position).collect();
    let mut page = events::at(conn, &shared.observer.options.sequence, positions).await?;
    let receipts = receipts::among(conn, track, page.events.iter()).await?;

    let mut rows: HashMap<_, _> = rows.into_iter().map(|row| (row.position, row)).collect();
    for event in &mut page.events {
        if let Some(edited) = rows.get(&event.position()).filter(|row| row.edits > 0) {
            event.replace_data(queue::edited_data(conn, track, edited).await?);
        }
    }
    let (schedule, now) = (&mut shared.state.lock().schedule, Instant::now());
    for event in page.events {
        let Some(row) = rows.remove(&event.position()) else { continue };
        let (has_receipt, discarded) = (receipts.contains_key(&event.serial), row.is_discarded());
        let message = Message { event, key: row.key, attempts: row.attempts, is_undeployed: false };
        if has_receipt || discarded {
            schedule.dismiss(&message, has_receipt);
        } else {
            schedule.resume(message, now);
        }
    }
    Ok(())
}
