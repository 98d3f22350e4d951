//! Reads a lane's events from the log. A long backlog is read ahead by a task of its own, which is safe because
//! only an erasure changes events, and that revokes the lanes which may have read them.

use std::sync::Arc;

use tokio::{
    sync::mpsc::{self, error::TryRecvError},
    task::JoinSet,
};

use super::runner::LaneShared;
use crate::{
    Result,
    db::Conn,
    log::events,
    runtime::{Message, lanes::Share},
};

/// The most events in a page, unless the observer's batch is larger.
const PAGE_EVENTS: u32 = 2000;
/// How many positions one read may cover when few of them match.
const WIDEST_SPAN: i64 = 64_000;

/// The lane's messages with `after < position <= until`.
pub(super) struct LanePage {
    pub(super) after: i64,
    pub(super) until: i64,
    pub(super) messages: Vec<Message>,
    /// The connection that read the page, for further queries. A page that was read ahead has none.
    pub(super) conn: Option<Conn<'static>>,
}

/// Gives a lane the pages of the log in order.
pub(super) struct Pages {
    share: Share,
    ahead: Option<ReadAhead>,
}

/// A task that reads ahead, and the pages that it has read. Dropping this stops the task.
struct ReadAhead {
    pages: mpsc::Receiver<Result<LanePage>>,
    _task: JoinSet<()>,
}

impl Pages {
    pub(super) fn new(share: Share) -> Self {
        Self { share, ahead: None }
    }

    /// Drops the pages that were read ahead, since they may lack events that are now wanted.
    pub(super) fn discard(&mut self) {
        self.ahead = None;
    }

    /// Returns the page after a position. With `None`, the page is still being read, and the driver is woken when it
    /// is ready.
    pub(super) async fn next(
        &mut self,
        shared: &Arc<LaneShared>,
        after: i64,
        end: i64,
    ) -> Result<Option<LanePage>> {
        match self.ahead.as_mut().map(|ahead| ahead.pages.try_recv()) {
            Some(Err(TryRecvError::Empty)) => return Ok(None),
            Some(Ok(Err(error))) => return Err(error),
            Some(Ok(Ok(page))) if page.after == after && page.until <= end => return Ok(Some(page)),
            _ => self.ahead = None,
        }
        if end - after <= PAGE_EVENTS.into() {
            return read(shared, self.share, (after, end)).await.map(|(page, _)| Some(page));
        }
        let (sender, pages) = mpsc::channel(1);
        let task = read_ahead(shared.clone(), self.share, (after, end), sender);
        self.ahead = Some(ReadAhead { pages, _task: JoinSet::from_iter([task]) });
        Ok(None)
    }
}

/// Reads a range of the log page by page. While few events match, each read covers twice the positions of the last.
async fn read_ahead(
    shared: Arc<LaneShared>,
    share: Share,
    range: (i64, i64),
    pages: mpsc::Sender<Result<LanePage>>,
) {
    let ((mut after, end), mut span) = (range, i64::from(PAGE_EVENTS));
    while after < end {
        let page = read(&shared, share, (after, end.min(after + span))).await;
        after = page.as_ref().map_or(end, |(page, _)| page.until);
        if let Ok((page, is_cut)) = &page {
            span = if *is_cut { page.until - page.after } else { (span * 2).min(WIDEST_SPAN) };
        }
        let page = page.map(|(page, _)| LanePage { conn: None, ..page });
        if pages.send(page).await.is_err() {
            return;
        }
        shared.wake_driver.notify_one();
    }
    drop(pages);
    shared.wake_driver.notify_one();
}

/// Reads one page of a range. Also returns whether the page filled up before the end of the range.
pub(super) async fn read(
    shared: &LaneShared,
    share: Share,
    (after, until): (i64, i64),
) -> Result<(LanePage, bool)> {
    let observer = &*shared.observer;
    let mut conn = shared.context.engine.store.connect_for_bookkeeping().await?;
    let limit = PAGE_EVENTS.max(observer.batch as u32);
    let wanted = shared.wanted();
    let filter = wanted.filter(observer, after);
    let page = events::range(&mut conn, &observer.options.sequence, (after, until), &filter, limit).await?;

    let until = page.events.last().filter(|_| page.cut).map_or(until, |last| last.position());
    let messages = page.events.into_iter().filter_map(|event| wanted.message(observer, event));
    let encoding = shared.context.engine.store.encoding();
    let messages = messages.map(|mut message| {
        message.key = message.key.map(|key| encoding.escape_key(key));
        message
    });
    let messages = messages.filter(|message| wanted.belongs_to_lane(share, message)).collect();
    Ok((LanePage { after, until, messages, conn: Some(conn) }, page.cut))
}
