//! Polls. A look-back reads the overlap, and all that a transaction which has just ended may have stamped: it alone
//! moves the cursor. While one is under way, or resting, quick polls read the newest rows so that those need not wait.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Deletes,
    bookmark::{LookBack, Purpose, Scan},
    changes::{Changes, Comparison},
    reader::Reader,
    shape::Shape,
    stamps::{DAY, Window},
};
use crate::{
    Result,
    store::source::{Page, Progress, Range, SourceRow, StampKind, Timeline},
};

/// What a quick poll reads again, for the ordinary moment between a stamp and its commit.
const QUICK_OVERLAP: TimeDelta = TimeDelta::seconds(1);
/// How far it reads ahead, for a writer whose clock is fast.
const QUICK_LEAD: TimeDelta = TimeDelta::seconds(5);
/// Looking back may take one part in so many of the time.
const REST_FACTOR: u32 = 50;
const TRIFLE: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(60);

impl Reader<'_> {
    /// Begins a look-back if one is due, and otherwise does a whole quick poll.
    pub(super) async fn poll(&mut self, shape: &Shape) -> Result<()> {
        let (now, overlap, zone) = (self.clock().await?, self.overlap(), self.poller.zone);
        let last = self.bookmark.polled.replace(now).map_or(now, |last| last.min(now));
        if self.bookmark.look_back.is_none() {
            let since = self.note_transactions(shape, now).await;
            if std::mem::take(&mut self.owes_look_back) || self.look_back_at <= Instant::now() {
                return self.begin_look_back(shape, Window { since, now, until: None, zone }).await;
            }
        }
        let (since, until) = (last - overlap.min(QUICK_OVERLAP), Some(now + overlap.min(QUICK_LEAD)));
        self.poll_quickly(shape, Window { since, now, until, zone }).await
    }

    /// Reads one page of the look-back under way, and moves the bookmark past it.
    pub(super) async fn look_back_page(&mut self, shape: &Shape, mut look: LookBack) -> Result<Changes> {
        let (limit, started) = (self.poller.settings.batch, Instant::now());
        let Some(scan) = look.scans.pop() else { return Ok(Changes::default()) };
        let (source, progress) = (&mut self.source, &mut look.progress);
        let mut page = match scan.range(shape) {
            Some((timeline, range)) => timeline.page(source, range, progress, limit).await?,
            None if scan == Scan::Unstamped => {
                shape.table.by_key(source, &shape.stamp_columns(), progress.after.as_deref(), limit).await?
            }
            None => Page::default(),
        };
        let is_of_days = |row| shape.grain(row) == DAY;
        if self.last_key.is_none() && matches!(scan, Scan::Stamped(..)) && page.rows.iter().any(is_of_days) {
            self.last_key = shape.table.last_place(source).await?;
        }
        let noted = self.noted_rows(shape, &scan, &mut page).await?;
        progress.after = page.next();
        look.rows += page.rows.len() as u64;
        let changes = self.compare(shape, page.rows, noted, look.began).await?;

        look.odd = look.odd + changes.odd;
        if look.progress.after.is_some() {
            look.scans.push(scan);
        } else {
            look.progress = Progress::default();
            if scan == Scan::Unstamped {
                self.bookmark.odd.null = look.odd.null;
            }
        }
        // Time that goes on real changes is no reason to rest.
        self.busy += if changes.is_empty() { started.elapsed() } else { Duration::ZERO };
        self.keep_or_end(look);
        Ok(changes)
    }

    pub(super) fn overlap(&self) -> TimeDelta {
        TimeDelta::from_std(self.poller.settings.overlap).unwrap_or_default()
    }

    /// Returns the time to look back to. It comes before the rows are read, so that a transaction which is not listed
    /// has either committed or begun later.
    async fn note_transactions(&mut self, shape: &Shape, now: DateTime<Utc>) -> DateTime<Utc> {
        let (overlap, open) = (self.overlap(), self.open_transactions().await);
        let bookmark = &mut self.bookmark;
        let mut settled = bookmark.settled.unwrap_or(now - overlap).min(now - overlap);
        if let Some(ended) = bookmark.open.iter().filter(|start| !open.starts.contains(start)).min() {
            settled = settled.min(*ended - overlap);
            // That would read a whole day again for each slow transaction.
            self.owes_look_back |= self.last_key.is_none();
        }
        bookmark.settled = Some(settled);
        bookmark.open = open.starts.into_iter().filter(|start| *start < now - overlap / 2).collect();
        bookmark.warnings = Vec::from_iter(open.warning);
        if self.poller.settings.deletes == Some(Deletes::Trigger) && shape.deleted.is_none() {
            bookmark.warnings.push(
                "its trigger is missing, so only sweeps find deletes; `check` prints the SQL".to_owned(),
            );
        }
        settled
    }

    async fn begin_look_back(&mut self, shape: &Shape, window: Window) -> Result<()> {
        let mut scans = self.scans(shape, window).await?;
        scans.reverse();
        (self.busy, self.last_key) = (Duration::ZERO, None);
        self.keep_or_end(LookBack { began: window.now, scans, ..LookBack::default() });
        Ok(())
    }

    /// After a costly look-back the next one waits. So does `settled`, and so nothing is missed.
    fn keep_or_end(&mut self, look: LookBack) {
        if !look.scans.is_empty() {
            self.bookmark.look_back = Some(look);
            return;
        }
        let (settings, odd, seen) = (&self.poller.settings, &mut self.bookmark.odd, look.odd);
        (odd.future, odd.unreadable, odd.unfit) =
            (seen.future, odd.unreadable.max(seen.unreadable), odd.unfit.max(seen.unfit));
        self.bookmark.settled = Some(look.began - self.overlap());
        let for_rows = (look.rows > settings.batch.max(1000).into()).then_some(settings.overlap);
        let for_time = match self.last_key {
            // A day's rows do not leave the window as a moment's do, so this cost comes again and again.
            Some(_) => Some(self.busy * REST_FACTOR),
            None => (self.busy > TRIFLE).then(|| (self.busy * REST_FACTOR).min(LONGEST_REST)),
        };
        self.look_back_at = Instant::now() + for_rows.max(for_time).unwrap_or_default();
    }

    /// One page of each scan, from its end: a bulk update that it also holds is left to a look-back.
    async fn poll_quickly(&mut self, shape: &Shape, window: Window) -> Result<()> {
        let limit = self.poller.settings.batch;
        for scan in self.scans(shape, window).await? {
            let mut page = match (scan.range(shape), &mut self.last_key) {
                (Some((timeline, range)), _) => timeline.newest(&mut self.source, range, limit).await?,
                (None, Some(last)) => {
                    let page = shape.table.by_key(&mut self.source, &[], Some(last), limit).await?;
                    page.rows.last().into_iter().for_each(|row| last.clone_from(&row.place));
                    page
                }
                (None, None) => continue,
            };
            let noted = self.noted_rows(shape, &scan, &mut page).await?;
            let changes = self.compare(shape, page.rows, noted, window.now).await?;
            self.owes_look_back |= page.is_full && (self.bookmark.look_back.is_none() || !changes.is_empty());
            self.commit(changes).await?;
        }
        Ok(())
    }

    /// What there is to read of a window, in order.
    async fn scans(&mut self, shape: &Shape, window: Window) -> Result<Vec<Scan>> {
        let mut scans = Vec::new();
        for (index, (timeline, kind)) in shape.timelines().enumerate() {
            let ranges = self.ranges(timeline, kind, window).await?;
            scans.extend(ranges.into_iter().map(|range| Scan::Stamped(index, range)));
        }
        if window.until.is_some() {
            scans.push(Scan::Appended);
        } else if self.bookmark.odd.null <= self.poller.settings.batch.into() {
            // Where there are many, they are left to sweeps.
            scans.push(Scan::Unstamped);
        }
        if let Some((timeline, kind)) = shape.noted() {
            scans.extend(self.ranges(timeline, kind, window).await?.into_iter().map(Scan::Noted));
        }
        Ok(scans)
    }

    async fn ranges(
        &mut self,
        timeline: Timeline<'_>,
        kind: StampKind,
        window: Window,
    ) -> Result<Vec<Range>> {
        let has_units = matches!(kind, StampKind::Number | StampKind::Either);
        let extremes = if has_units { timeline.extremes(&mut self.source).await? } else { Vec::new() };
        let mut ranges = window.ranges(kind, &extremes);
        if let Some(until) = window.until
            && ranges.iter().any(|range| range.kind == StampKind::Text)
        {
            let offsets = timeline.offsets(&mut self.source, window.since.timestamp(), until.timestamp());
            ranges.extend(window.at_other_offsets(&offsets.await?));
        }
        Ok(ranges)
    }

    /// For a page of the triggers' notes, the table's rows that have those keys. The page is cut to the notes whose
    /// rows fit in one.
    async fn noted_rows(
        &mut self,
        shape: &Shape,
        scan: &Scan,
        page: &mut Page,
    ) -> Result<Option<Vec<SourceRow>>> {
        if !matches!(scan, Scan::Noted(_)) {
            return Ok(None);
        }
        let places: Vec<_> = page.rows.iter().map(|note| shape.key_place(note)).collect();
        let (rows, count) = shape.table.having_first(&mut self.source, &places).await?;
        page.is_full |= count < page.rows.len();
        page.rows.truncate(count);
        Ok(Some(rows))
    }

    async fn compare(
        &mut self,
        shape: &Shape,
        rows: Vec<SourceRow>,
        noted: Option<Vec<SourceRow>>,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        let comparison = Comparison { poller: self.poller, post: self.post, shape };
        match noted {
            Some(found) => comparison.notes(&mut self.source, &rows, found, now).await,
            None => comparison.rows(&mut self.source, rows, Purpose::Compare, now).await,
        }
    }
}

impl Scan {
    fn range<'a>(&'a self, shape: &'a Shape) -> Option<(Timeline<'a>, &'a Range)> {
        match self {
            Self::Stamped(index, range) => Some((shape.timelines().nth(*index)?.0, range)),
            Self::Noted(range) => Some((shape.noted()?.0, range)),
            Self::Unstamped | Self::Appended => None,
        }
    }
}
