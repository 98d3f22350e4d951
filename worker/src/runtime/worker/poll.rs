//! A worker's one poll: it numbers committed events, and tells the lanes what is new.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::recovery;
use crate::{
    Result,
    db::Conn,
    log::numbering::{self, LogHeads},
    runtime::Engine,
};

/// After a hint or news the pause is short, since a commit that cannot be seen tends to follow. It then doubles.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
/// After so many polls in a row with news, events are left to gather between polls, whatever the hints.
const STREAK: u32 = 4;
const GATHERING: Duration = Duration::from_millis(8);
/// A pool's tests of a connection would triple the cost of a poll, so one is kept for a while.
const CONNECTION_KEPT_FOR: Duration = Duration::from_secs(5);

struct PollConnection {
    conn: Conn<'static>,
    since: Instant,
    seen: Option<String>,
}

/// What the polls have found.
#[derive(Clone, Default)]
pub(super) struct Polls {
    pub(super) heads: watch::Sender<LogHeads>,
    /// When the latest poll that has been answered began.
    pub(super) began: watch::Sender<Option<Instant>>,
}

/// Never ends.
pub(super) async fn keep(engine: &Engine, Polls { heads, began }: &Polls) {
    let (mut wakes, mut pause, mut streak, mut kept) = (engine.wakes(), SHORTEST_PAUSE, 0, None);
    let (mut has_failed, mut history, watch) =
        (false, RewindDetector::default(), engine.stalls.watch(None, "poll the log"));
    loop {
        wakes.mark_unchanged();
        let now = Instant::now();
        watch.begin();
        let outcome = history.poll(engine, &mut kept).await;
        watch.note(outcome.as_ref().err());
        match outcome {
            Ok(latest) => {
                if std::mem::take(&mut has_failed) {
                    engine.errors.report_recovery();
                }
                let busy = latest.is_some_and(|latest| {
                    latest.staged | heads.send_if_modified(|last| std::mem::replace(last, latest) != *last)
                });
                began.send_replace(Some(now));
                pause = if busy { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                streak = if busy { STREAK.min(streak + 1) } else { 0 };
            }
            Err(error) => {
                has_failed = true;
                engine.errors.report("watching the log", &error);
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        if streak == STREAK {
            tokio::time::sleep(GATHERING).await;
        } else if tokio::time::timeout(pause, wakes.changed()).await.is_ok() {
            pause = SHORTEST_PAUSE;
        }
    }
}

/// What a poll is compared with, to tell whether the database has gone back in time.
#[derive(Default)]
struct RewindDetector {
    before: Option<LogHeads>,
    era: u64,
}

impl RewindDetector {
    /// Gives no pulse from a database that has gone back until the worker has recovered.
    async fn poll(&mut self, engine: &Engine, kept: &mut Option<PollConnection>) -> Result<Option<LogHeads>> {
        while let Some(latest) = take(engine, kept).await? {
            if !recovery::is_needed(self.before.as_ref(), &latest) {
                return Ok(Some(self.before.insert(LogHeads { era: self.era, ..latest }).clone()));
            }
            // The pool may have no other connection, and this one would report no news.
            *kept = None;
            recovery::recover(engine, self.before.as_ref(), &latest).await?;
            *self = Self { before: None, era: self.era + 1 };
        }
        Ok(None)
    }
}

/// `None` if there can be no news.
async fn take(engine: &Engine, kept: &mut Option<PollConnection>) -> Result<Option<LogHeads>> {
    let mut line = match kept.take() {
        Some(line) => line,
        None => PollConnection { conn: engine.store.connect().await?, since: Instant::now(), seen: None },
    };
    let heads = numbering::poll(&mut line.conn, &mut line.seen).await?;
    *kept = (line.since.elapsed() < CONNECTION_KEPT_FOR && engine.store.has_room()).then_some(line);
    Ok(heads)
}
