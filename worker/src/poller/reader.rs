//! Runs a poller on its leased lane. One task takes turns between polls and sweeps, a page at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    CompiledPoller,
    bookmark::{Bookmark, Stage, Sweep},
    changes::Changes,
    queries,
    shape::Shape,
    source::{Snapshot, Source},
    stamps::Zones,
};
use crate::{
    Error, Result, hashes,
    log::{Numbering, append},
    runtime::{LaneContext, Signals},
};

/// How often the bookmark is stored while nothing but its times has changed.
const IDLE_SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// How long a sweep may go on reading pages before the reader ends its turn, so that operators' requests are noticed.
const MAX_SWEEP_TURN: Duration = Duration::from_millis(500);

/// The state of a running poller. A reader is dropped after an error, and the next one starts from the committed
/// bookmark.
pub(super) struct Reader<'a> {
    pub(super) poller: &'a CompiledPoller,
    pub(super) context: &'a LaneContext,
    pub(super) source: Source<'a>,
    pub(super) bookmark: Bookmark,
    /// The snapshot that the baseline reads, which is kept until the baseline ends.
    pub(super) snapshot: Option<Snapshot<'a>>,
    pub(super) zones: Zones,
    /// Until this time, look-backs do not check the gap for rows that have arrived late.
    pub(super) gap_check_at: Instant,
    /// Until this time, every poll is a quick one, unless a look-back is owed.
    pub(super) look_back_at: Instant,
    /// Whether a new look-back must begin without waiting for `look_back_at` or for the next poll. A look-back that is
    /// already under way does not satisfy this.
    pub(super) owes_look_back: bool,
    /// The time that the current look-back has spent on pages in which nothing had changed.
    pub(super) reread_time: Duration,
    /// The place of the table's greatest key. It is set only if the last look-back met stamps that are whole days, and
    /// quick polls then find new rows by reading past it.
    pub(super) last_key: Option<Vec<String>>,
    /// The bookmark as it was last stored.
    saved: Bookmark,
    saved_at: Instant,
    poll_at: Instant,
    /// The table's shape. It is looked up again for each poll, so that altering the table needs no restart.
    shape: Option<Shape>,
    /// Whether the sweep reads next, while a sweep and a look-back are both under way.
    is_sweeps_turn: bool,
    /// Whether `plan` must run before the next poll is due, because an operator's request may be waiting.
    is_plan_stale: bool,
}

/// Runs the poller until its lane is told to leave, or loses its lease. Any other error stops only this poller, which
/// reports the error and keeps trying.
pub(crate) async fn serve(
    poller: &CompiledPoller,
    context: &LaneContext,
    mut signals: Signals,
) -> Result<()> {
    let (mut reader, mut reported, mut revision) = (None, None, None);
    loop {
        let orders = *signals.orders.borrow_and_update();
        if orders.leave.is_some() {
            return Ok(());
        }
        let has_new_revision = revision.replace(signals.heads.borrow_and_update().revision) != revision;
        // New orders cancel the step, so that a source which does not answer cannot hold up a handover of the lane.
        // Cancelling a step is as safe as a crash.
        let outcome = tokio::select! {
            outcome = step(poller, context, reader.take(), has_new_revision), if !orders.paused => outcome,
            _ = signals.orders.changed() => continue,
        };
        let (error, idle_until) = match outcome {
            Ok((kept, idle_until)) => {
                reader = Some(kept);
                (None, idle_until)
            }
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(error) => {
                context.engine.errors.report(&poller.settings.name, &error);
                (
                    Some(error.to_string().replace('\n', " ")),
                    Some(Instant::now() + poller.settings.every.min(Duration::from_secs(10))),
                )
            }
        };
        if reported.as_ref() != Some(&error) && report(poller, context, error.as_deref()).await.is_ok() {
            reported = Some(error);
        }
        let Some(until) = idle_until else { continue };
        signals.report_finished_pass(context.track.id);
        tokio::select! {
            () = tokio::time::sleep_until(until.into()) => {}
            _ = signals.orders.changed() => {}
            _ = async { signals.heads.wait_for(|heads| Some(heads.revision) != revision).await.is_ok() } => {}
        }
    }
}

/// Does one turn of work, and opens a reader first if there is none. Returns the reader and the time when it next has
/// work, or `None` if it has more at once.
async fn step<'a>(
    poller: &'a CompiledPoller,
    context: &'a LaneContext,
    reader: Option<Reader<'a>>,
    has_new_revision: bool,
) -> Result<(Reader<'a>, Option<Instant>)> {
    let mut reader = match reader {
        Some(reader) => reader,
        None => Reader::open(poller, context).await?,
    };
    reader.is_plan_stale |= has_new_revision;
    let is_busy = if poller.settings.is_outbox {
        reader.poll_at = Instant::now() + poller.settings.every;
        reader.empty_outbox().await?
    } else {
        reader.turn().await?
    };
    let idle_until = (!is_busy).then_some(reader.poll_at);
    Ok((reader, idle_until))
}

/// Stores the poller's latest error for the status, or clears it.
async fn report(poller: &CompiledPoller, context: &LaneContext, error: Option<&str>) -> Result<()> {
    let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
    queries::report(&mut transaction, context.track.id, &poller.settings.table, error).await?;
    transaction.commit().await
}

impl<'a> Reader<'a> {
    async fn open(poller: &'a CompiledPoller, context: &'a LaneContext) -> Result<Self> {
        let mut source = Source::open(&poller.address, &context.engine.store, &poller.settings.table).await?;
        source.stall_watch =
            Some(Arc::new(context.engine.stalls.watch(Some(context.track.id), "read its source")));
        let stored = queries::all(&mut context.engine.store.connect_for_bookkeeping().await?)
            .await?
            .remove(&context.track.id);
        let (bookmark, now) = (stored.map(|stored| stored.bookmark).unwrap_or_default(), Instant::now());
        let (saved, reread_time) = (bookmark.clone(), Duration::ZERO);
        Ok(Self {
            poller,
            context,
            source,
            bookmark,
            zones: Zones::new(poller.zone),
            gap_check_at: now,
            look_back_at: now,
            reread_time,
            saved,
            saved_at: now,
            poll_at: now,
            owes_look_back: true,
            snapshot: None,
            last_key: None,
            shape: None,
            is_sweeps_turn: true,
            is_plan_stale: true,
        })
    }

    /// Polls if a poll is due, and then reads on in the sweep or the look-back that is under way. Returns whether there
    /// is more to do at once.
    async fn turn(&mut self) -> Result<bool> {
        let poll_is_due = self.poll_is_due();
        let shape = match self.shape.take() {
            Some(shape) if !poll_is_due => shape,
            Some(_) => self.load_shape().await?,
            None => self.load_first_shape().await?,
        };
        if std::mem::take(&mut self.is_plan_stale) || poll_is_due {
            self.plan().await?;
        }
        if self.poll_is_due() {
            self.poll(&shape).await?;
            self.poll_at = Instant::now() + self.poller.settings.every;
        }

        let sweeps = self.bookmark.look_back.is_none() || self.is_sweeps_turn || self.is_taking_baseline();
        self.is_sweeps_turn = !self.is_sweeps_turn;
        let changes = if let Some(sweep) = self.bookmark.sweep.take_if(|_| sweeps) {
            let changes = self.sweep_pages(&shape, sweep).await?;
            self.is_plan_stale = self.bookmark.sweep.is_none();
            changes
        } else if let Some(look_back) = self.bookmark.look_back.take() {
            let changes = self.look_back_page(&shape, look_back).await?;
            if self.bookmark.look_back.is_none() {
                self.poll_at = Instant::now() + self.poller.settings.every;
            }
            changes
        } else {
            Changes::default()
        };
        self.commit(changes).await?;
        self.shape = Some(shape);
        Ok(self.bookmark.look_back.is_some()
            || self.bookmark.sweep.is_some()
            || self.is_plan_stale
            || self.poll_is_due())
    }

    fn poll_is_due(&self) -> bool {
        // Until the baseline is complete, a poll would take old rows for new ones. The very first poll does not wait,
        // since it only records the time at which the poller starts.
        let must_wait = self.is_taking_baseline() && self.bookmark.settled.is_some();
        let is_owed = self.owes_look_back && self.bookmark.look_back.is_none();
        !must_wait && (is_owed || self.poll_at <= Instant::now())
    }

    /// Moves a page's findings into the bookmark: why a row is unfit, how many deletes are withheld, and the latest
    /// stamp.
    fn update_bookmark(&mut self, changes: &mut Changes) {
        let Bookmark { unfit, edits, arrivals, .. } = &mut self.bookmark;
        *unfit = changes.unfit.take().or(unfit.take());
        edits.withheld = edits.withheld.max(changes.withheld);
        if let Some((arrivals, latest)) = arrivals.as_mut().zip(changes.latest) {
            arrivals.note_seen(latest);
        }
    }

    /// Commits a page's changes together with the bookmark. If the page has no changes, the write is skipped unless the
    /// stored bookmark needs to be brought up to date.
    pub(super) async fn commit(&mut self, mut changes: Changes) -> Result<()> {
        self.update_bookmark(&mut changes);
        // If the stored bookmark still has a look-back that has ended, the next worker would do the rest of it again.
        let is_outdated = self.saved.look_back.is_some() && self.bookmark.look_back.is_none();
        if changes.is_empty()
            && !is_outdated
            && self.bookmark.shows_the_same_as(&self.saved)
            && self.saved_at.elapsed() < IDLE_SAVE_INTERVAL
        {
            return Ok(());
        }
        write(self.context, &mut changes, &self.bookmark).await?;
        (self.saved, self.saved_at) = (self.bookmark.clone(), Instant::now());
        Ok(())
    }

    /// Reads pages of a sweep, each while the page before it is being committed. Returns the last page's changes, for
    /// the caller to commit. No poll runs meanwhile, so an older state of a row cannot be published after a newer one.
    async fn sweep_pages(&mut self, shape: &Shape, sweep: Sweep) -> Result<Changes> {
        let (mut changes, until) =
            (self.sweep_page(shape, sweep).await?, self.poll_at.min(Instant::now() + MAX_SWEEP_TURN));
        while Instant::now() < until
            && self.bookmark.look_back.is_none()
            && !changes.is_empty()
            && let Some(sweep @ Sweep { stage: Stage::Rows(_), .. }) = self.bookmark.sweep.clone()
        {
            self.update_bookmark(&mut changes);
            (self.saved, self.saved_at) = (self.bookmark.clone(), Instant::now());
            let (context, bookmark) = (self.context, self.bookmark.clone());
            let (written, next) =
                tokio::join!(write(context, &mut changes, &bookmark), self.sweep_page(shape, sweep));
            let next = written.and(next)?;
            // Two rows can have the same key, as the number `1` and the text `'1'` do. The later page was compared
            // before the earlier page's hashes were stored, so if the two share a key, the later page is read again.
            if next.put.keys().any(|key| changes.put.contains_key(key)) {
                self.bookmark = bookmark;
                return Ok(Changes::default());
            }
            changes = next;
        }
        Ok(changes)
    }
}

/// Writes a page's hashes and events, and the bookmark, in one transaction under the lease.
async fn write(context: &LaneContext, changes: &mut Changes, bookmark: &Bookmark) -> Result<()> {
    let LaneContext { engine, track, lease } = context;
    let mut transaction = engine.store.begin_under_lease(*lease).await?;
    hashes::put_records(&mut transaction, track.id, &changes.put).await?;
    hashes::remove(&mut transaction, track.id, changes.removed.iter().map(String::as_str).collect()).await?;
    // The count of published events leaves out duplicates, which are known only after the append. So events that may be
    // duplicates are appended first, and staged, since only a transaction's last step may number its events.
    let may_repeat = changes.drafts.iter().any(|draft| draft.named);
    if may_repeat {
        append(&mut transaction, &mut changes.drafts, None, Numbering::AfterCommit).await?;
    }
    let published = changes.drafts.iter().filter(|draft| !draft.duplicate).count() as u32;
    queries::advance(&mut transaction, track.id, bookmark, published).await?;
    if !may_repeat {
        append(&mut transaction, &mut changes.drafts, None, Numbering::Now).await?;
    }
    transaction.commit().await?;
    engine.wake_worker();
    Ok(())
}
