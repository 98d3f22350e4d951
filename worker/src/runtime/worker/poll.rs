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

/// The pause after a hint, or after a poll that found a change. It is short because a commit, which the worker cannot
/// see, tends to follow. The pause then doubles after each poll that finds nothing.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
/// After this many polls in a row have found a change, the worker ignores hints and waits for [`PAUSE_WHEN_BUSY`], so
/// that more events gather between polls.
const POLLS_UNTIL_BUSY: u32 = 4;
const PAUSE_WHEN_BUSY: Duration = Duration::from_millis(8);
/// How long the poll keeps one connection. The pool's tests of a connection would triple the cost of each poll.
const CONNECTION_KEPT_FOR: Duration = Duration::from_secs(5);

struct PollConnection {
    conn: Conn<'static>,
    since: Instant,
    /// What this connection's last poll saw, by which PostgreSQL can tell that nothing has changed since.
    seen: Option<String>,
}

/// What the polls have found.
#[derive(Clone, Default)]
pub(super) struct PollResults {
    pub(super) heads: watch::Sender<LogHeads>,
    /// When the latest poll that has been answered began.
    pub(super) began: watch::Sender<Option<Instant>>,
    /// This is notified when something other than events may have been committed.
    pub(super) commits: watch::Sender<()>,
}

/// Polls the log for as long as the worker runs. This never returns.
pub(super) async fn run(engine: &Engine, PollResults { heads, began, commits }: &PollResults) {
    let (mut wakes, mut pause, mut streak, mut kept) = (engine.wakes(), SHORTEST_PAUSE, 0, None);
    let (mut has_failed, mut detector, watch) =
        (false, RewindDetector::default(), engine.stalls.watch(None, "poll the log"));
    loop {
        wakes.mark_unchanged();
        let now = Instant::now();
        watch.begin();
        let (seen, revision) = (seen_by(&kept), heads.borrow().revision);
        let outcome = detector.poll(engine, &mut kept).await;
        watch.note(outcome.as_ref().err());
        match outcome {
            Ok(latest) => {
                if std::mem::take(&mut has_failed) {
                    engine.errors.report_recovery();
                }
                let has_changed = latest.is_some_and(|latest| {
                    latest.staged | heads.send_if_modified(|last| std::mem::replace(last, latest) != *last)
                });
                began.send_replace(Some(now));
                if seen.is_none() || seen != seen_by(&kept) || revision != heads.borrow().revision {
                    commits.send_replace(());
                }
                pause = if has_changed { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                streak = if has_changed { POLLS_UNTIL_BUSY.min(streak + 1) } else { 0 };
            }
            Err(error) => {
                has_failed = true;
                engine.errors.report("watching the log", &error);
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        if streak == POLLS_UNTIL_BUSY {
            tokio::time::sleep(PAUSE_WHEN_BUSY).await;
        } else if tokio::time::timeout(pause, wakes.changed()).await.is_ok() {
            pause = SHORTEST_PAUSE;
        }
    }
}

fn seen_by(kept: &Option<PollConnection>) -> Option<String> {
    kept.as_ref()?.seen.clone()
}

/// Compares each poll with the one before, to tell whether the database has gone back in time.
#[derive(Default)]
struct RewindDetector {
    before: Option<LogHeads>,
    rewind_count: u64,
}

impl RewindDetector {
    /// Polls the log. If the database has gone back in time, this recovers and polls again before it returns any heads.
    async fn poll(&mut self, engine: &Engine, kept: &mut Option<PollConnection>) -> Result<Option<LogHeads>> {
        while let Some(latest) = poll_once(engine, kept).await? {
            if !recovery::is_needed(self.before.as_ref(), &latest) {
                return Ok(Some(
                    self.before.insert(LogHeads { rewind_count: self.rewind_count, ..latest }).clone(),
                ));
            }
            // The connection is given back, because recovery needs one and the pool may have no other. Another poll
            // with this connection's `seen` could also report that nothing has changed.
            *kept = None;
            recovery::recover(engine, self.before.as_ref(), &latest).await?;
            *self = Self { before: None, rewind_count: self.rewind_count + 1 };
        }
        Ok(None)
    }
}

/// Polls once, on the kept connection if there is one. Returns `None` if nothing can have changed since the last poll.
async fn poll_once(engine: &Engine, kept: &mut Option<PollConnection>) -> Result<Option<LogHeads>> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => PollConnection { conn: engine.store.connect().await?, since: Instant::now(), seen: None },
    };
    let heads = numbering::poll(&mut connection.conn, &mut connection.seen).await?;
    *kept =
        (connection.since.elapsed() < CONNECTION_KEPT_FOR && engine.store.has_room()).then_some(connection);
    Ok(heads)
}
