//! Fills a lane's schedule, from the log and from the queue.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::Mode;

use super::{
    overtaken::Overtaken,
    pages::{LanePage, Pages},
    queue_timer::QueueTimer,
    runner::LaneShared,
};
use crate::{
    Result,
    log::events,
    runtime::{
        Message, Selected, definitions,
        lanes::{Lane, Share},
        queue::{self, Queued, checkpoint::Checkpoint, claims, receipts},
    },
};

/// The most due or discarded messages that one read of the queue takes.
const ROWS_PER_READ: u32 = 1000;

pub(super) struct Intake {
    share: Share,
    pages: Pages,
    overtaken: Overtaken,
    /// Whether the queue may have rows. When it is known to be empty, each read of the log saves two queries.
    pub(super) has_rows: bool,
    pub(super) queue_timer: QueueTimer,
    /// The positions that the database has as this lane's claims, without the finished ones. It is `None` after a
    /// commit that may have failed, so that the next checkpoint writes the claims again.
    claimed: Option<BTreeSet<i64>>,
}

impl Intake {
    pub(super) fn new(share: Share) -> Self {
        Self {
            share,
            pages: Pages::new(share),
            overtaken: Overtaken::default(),
            has_rows: true,
            queue_timer: QueueTimer::new(Instant::now()),
            claimed: Some(BTreeSet::new()),
        }
    }

    /// Drops what was read ahead under other wants.
    pub(super) fn forget_what_was_read_ahead(&mut self) {
        self.pages.discard();
        self.overtaken = Overtaken::default();
    }

    /// Admits the next page of the log to the schedule. Returns false if that page is still being read.
    pub(super) async fn read_log(&mut self, shared: &Arc<LaneShared>, end: i64) -> Result<bool> {
        let (track, read) = (shared.context.track.id, shared.state.lock().schedule.read_position());
        let Some(LanePage { after, until, mut messages, mut conn }) =
            self.pages.next(shared, read, end).await?
        else {
            return Ok(false);
        };
        if messages.is_empty() {
            shared.state.lock().schedule.set_read_position(until);
            return Ok(true);
        }

        if messages.iter().any(|message| message.is_newly_taken) {
            // The connection is given back first, since the lane may be allowed only one.
            conn = None;
            self.overtaken.look_ahead(shared, self.share, after).await?;
        }
        let conn = &mut match conn {
            Some(conn) => conn,
            None => shared.context.engine.store.connect_for_bookkeeping().await?,
        };
        let receipts = receipts::among(conn, track, messages.iter().map(|message| &message.event)).await?;
        let decisions = match receipts.values().any(|ran| *ran == Mode::Async) {
            true => definitions::decisions(conn, track, (after, until)).await?,
            false => HashMap::new(),
        };
        let mut blocked = HashSet::new();
        if self.has_rows {
            // Rows can lie beyond the cursor that the lane started from. They are run from the queue.
            let queued = queue::positions(conn, track, (after, until)).await?;
            if !queued.is_empty() {
                messages.retain(|message| !queued.contains(&message.position()));
                self.queue_timer.expect_in(Duration::ZERO, Instant::now());
            }
            let keys = messages.iter().filter_map(|message| message.key.as_deref());
            blocked = queue::blocked_keys(conn, track, keys.collect()).await?;
        }

        let overtaken =
            self.overtaken.among(messages.iter().filter(|one| !receipts.contains_key(&one.event.serial)));
        if let Some((first, last)) = overtaken.first().zip(overtaken.last()) {
            tracing::warn!(
                observer = shared.observer.name,
                "{} events from position {first} to {last} stay filtered, as an earlier release had them, since later \
                 events of their keys have run; a backfill can run them",
                overtaken.len()
            );
        }
        let has_run_inline = |one: &Message| {
            one.selected == Selected::Run && receipts.get(&one.event.serial) == Some(&Mode::Sync)
        };
        if messages.iter().any(has_run_inline) {
            shared.state.lock().note_inline_success();
            shared.runs.note_inline(messages.iter().filter(|one| has_run_inline(one)).map(Message::position));
        }
        let (schedule, now) = (&mut shared.state.lock().schedule, Instant::now());
        for message in messages {
            let (position, receipt) = (message.position(), receipts.get(&message.event.serial));
            // A worker's receipt is from an earlier holder of the lane, whose selector has decided already.
            let is_left_out = match receipt {
                Some(Mode::Async) => decisions.get(&position) == Some(&true),
                _ => message.selected == Selected::LeftOut,
            };
            match receipt {
                _ if is_left_out => schedule.admit_left_out(message, receipt.is_some()),
                Some(&ran) => {
                    schedule.admit_finished(position, message.event.serial, ran);
                    if message.selected == Selected::LeftOut {
                        schedule.note_decision(position, false);
                    }
                }
                None if message.selected == Selected::Erased => schedule.admit_left_out(message, false),
                None if overtaken.contains(&position) => {
                    schedule.admit_left_out(message, false);
                    schedule.note_decision(position, true);
                }
                None => {
                    let is_blocked = message.key.as_ref().is_some_and(|key| blocked.contains(key));
                    schedule.admit(message, is_blocked, now);
                }
            }
        }
        schedule.set_read_position(until);
        Ok(true)
    }

    /// Admits the parked events to the schedule. Those whose keys have queue rows are held behind those rows.
    pub(super) async fn unpark(&self, shared: &LaneShared) -> Result<()> {
        let keys = shared.state.lock().schedule.parked_keys();
        let conn = &mut shared.context.engine.store.connect_for_bookkeeping().await?;
        let blocked =
            queue::blocked_keys(conn, shared.context.track.id, keys.iter().map(|key| &**key).collect())
                .await?;
        shared.state.lock().schedule.unpark(&blocked, Instant::now());
        Ok(())
    }

    /// Gives the schedule the queued messages that are due. If there are none, it resets the queue's timer.
    ///
    /// A checkpoint must come first, so that the row of a message that is already in memory does not look due.
    pub(super) async fn read_queue(&mut self, shared: &LaneShared, lane: &Lane) -> Result<()> {
        let (store, read) = (&shared.context.engine.store, shared.state.lock().schedule.read_position());
        let outlook =
            queue::outlook(&mut store.connect_for_bookkeeping().await?, lane.track, self.share, read).await?;
        self.has_rows = outlook.has_rows;
        if outlook.next_due_in != Some(Duration::ZERO) {
            self.queue_timer.reset(outlook.next_due_in, Instant::now());
            return Ok(());
        }
        let due = self.claim_due(shared, lane, read).await?;
        resume(shared, due).await
    }

    /// Removes discarded messages while a pause or an open breaker keeps the lane from reading the rest of its queue.
    ///
    /// A checkpoint must come first, as for [`read_queue`](Self::read_queue).
    pub(super) async fn read_discards(&mut self, shared: &LaneShared) -> Result<()> {
        let (store, read) = (&shared.context.engine.store, shared.state.lock().schedule.read_position());
        let track = shared.context.track.id;
        let rows = queue::discarded(
            &mut store.connect_for_bookkeeping().await?,
            track,
            self.share,
            read,
            ROWS_PER_READ,
        )
        .await?;
        self.queue_timer.may_have_discards = !rows.is_empty();
        resume(shared, rows).await
    }

    /// Makes a checkpoint claim the queued messages that are in memory, unless the stored claims are the same
    /// already.
    pub(super) fn update_claims(&mut self, checkpoint: &mut Checkpoint, in_memory: BTreeSet<i64>) {
        // A claim on a deleted row does no harm, so messages that merely finish cause no write of the claims.
        if let Some(claimed) = &mut self.claimed {
            checkpoint.finished_rows.iter().for_each(|position| _ = claimed.remove(position));
        }
        if self.claimed.as_ref() != Some(&in_memory) {
            checkpoint.claims = Some(in_memory.clone());
            self.claimed = Some(in_memory);
        }
    }

    /// Claims the queued messages that are due, and returns their rows.
    ///
    /// While the breaker is open, it claims only one message to run, as the probe, so that an operator can still
    /// discard the others.
    async fn claim_due(&mut self, shared: &LaneShared, lane: &Lane, read: i64) -> Result<Vec<Queued>> {
        let (probe_choice, room) = {
            let state = shared.state.lock();
            (state.breaker.probe_choice(), state.schedule.room_for_followers())
        };
        let followers = if probe_choice.is_some() { 0 } else { room as u32 };
        let mut transaction = shared.context.engine.store.begin_under_lease(lane.lease).await?;
        claims::lock_lane(&mut transaction, lane).await?;
        let mut due =
            queue::due(&mut transaction, lane.track, self.share, read, (ROWS_PER_READ, followers)).await?;
        if let Some(choice) = probe_choice {
            let rank = |row: &&Queued| choice.rank(row.attempts, row.position);
            let probe = due.iter().filter(|row| !row.is_discarded()).min_by_key(rank).map(|row| row.position);
            due.retain(|row| row.is_discarded() || Some(row.position) == probe);
        }
        // The checkpoint before this read has written the claims if they were unknown, so `claimed` is set.
        let mut in_memory = self.claimed.take().unwrap_or_default();
        in_memory.extend(due.iter().map(|row| row.position));
        claims::set(&mut transaction, lane, &in_memory).await?;
        transaction.commit().await?;
        self.claimed = Some(in_memory);
        Ok(due)
    }
}

/// Loads the events of these queue rows, and gives them to the schedule. Those that were discarded, or that have a
/// receipt, are removed without a run.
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
    // An upcast may be a user's function, so the messages are made before the lane's state is locked.
    let wanted = shared.wanted();
    let messages =
        Vec::from_iter(page.events.into_iter().map(|event| wanted.resumed_message(&shared.observer, event)));
    let (schedule, now) = (&mut shared.state.lock().schedule, Instant::now());
    for mut message in messages {
        let Some(row) = rows.remove(&message.position()) else { continue };
        let (has_receipt, discarded) = (receipts.contains_key(&message.event.serial), row.is_discarded());
        (message.key, message.attempts, message.is_edited) = (row.key, row.attempts, row.edits > 0);
        if has_receipt || discarded {
            schedule.dismiss(&message, has_receipt);
        } else {
            schedule.resume(message, now);
        }
    }
    Ok(())
}
