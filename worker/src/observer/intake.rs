//! Fills a lane's schedule, from the log and from the queue.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Message,
    pages::{Page, Pages},
    runner::Floor,
};
use crate::{
    Result,
    store::{events, lanes::Share, queue, receipts},
};

const BATCH: u32 = 1000;

pub(super) struct Intake {
    share: Share,
    pub(super) pages: Pages,
    /// False only when the queue is known to be empty, which saves each read two queries.
    pub(super) has_rows: bool,
    /// When the queue is next worth a look.
    pub(super) queue_due: Option<Instant>,
}

impl Intake {
    pub(super) fn new(share: Share) -> Self {
        Self { share, pages: Pages::new(share), has_rows: true, queue_due: Some(Instant::now()) }
    }

    pub(super) fn expect_queue_in(&mut self, wait: Duration) {
        let due = Instant::now() + wait.min(Duration::from_secs(3600));
        self.queue_due = Some(self.queue_due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Returns false if the next page is still on its way.
    pub(super) async fn read_log(&mut self, floor: &Arc<Floor>, end: i64) -> Result<bool> {
        let (track, read) = (floor.post.track.id, floor.desk.lock().schedule.read());
        let Some(Page { after, until, mut messages, conn }) = self.pages.next(floor, read, end).await? else {
            return Ok(false);
        };
        if messages.is_empty() {
            floor.desk.lock().schedule.have_read(until);
            return Ok(true);
        }

        let conn = &mut match conn {
            Some(conn) => conn,
            None => floor.post.engine.store.connect_for_chore().await?,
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

        let (schedule, now) = (&mut floor.desk.lock().schedule, Instant::now());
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
    pub(super) async fn unpark(&self, floor: &Floor) -> Result<()> {
        let keys = floor.desk.lock().schedule.parked_keys();
        let conn = &mut floor.post.engine.store.connect_for_chore().await?;
        let blocked =
            queue::blocked_keys(conn, floor.post.track.id, keys.iter().map(|key| &**key).collect()).await?;
        floor.desk.lock().schedule.unpark(&blocked, Instant::now());
        Ok(())
    }

    /// Must follow a checkpoint, so that no row that is already in hand looks due.
    pub(super) async fn read_queue(&mut self, floor: &Floor) -> Result<()> {
        let track = floor.post.track.id;
        let read = floor.desk.lock().schedule.read();
        let conn = &mut floor.post.engine.store.connect_for_chore().await?;

        let outlook = queue::outlook(conn, track, self.share, read).await?;
        self.has_rows = outlook.has_rows;
        if outlook.next_due_in != Some(Duration::ZERO) {
            self.queue_due = None;
            outlook.next_due_in.into_iter().for_each(|wait| self.expect_queue_in(wait));
            return Ok(());
        }

        let followers = floor.desk.lock().schedule.room_for_followers() as u32;
        let due = queue::due(conn, track, self.share, read, (BATCH, followers)).await?;
        let positions = due.iter().map(|row| row.position).collect();
        let mut page = events::at(conn, &floor.observer.options.sequence, positions).await?;
        let receipts = receipts::among(conn, track, page.events.iter()).await?;

        let mut rows: HashMap<_, _> = due.into_iter().map(|row| (row.position, row)).collect();
        for event in &mut page.events {
            if let Some(edited) = rows.get(&event.position()).filter(|row| row.edits > 0) {
                event.data = Some(queue::edited_data(conn, track, edited).await?);
                event.meta.is_unreadable = false;
            }
        }
        let (schedule, now) = (&mut floor.desk.lock().schedule, Instant::now());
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
}
