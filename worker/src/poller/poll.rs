//! The two kinds of poll.
//!
//! A look-back reads all rows in the overlap, and all that a transaction which has just ended may have stamped. Only a
//! look-back moves the cursor forward. While one is under way, or the next is put off, quick polls read the newest rows
//! so that those rows need not wait.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Deletes,
    bookmark::{LookBack, Purpose, Scan},
    changes::Changes,
    reader::Reader,
    shape::Shape,
    source::{Range, RowPage, ScanProgress, StampKind, Timeline},
    stamps::DAY,
    window::{WRITER_CLOCK_LEAD, Window},
};
use crate::Result;

/// How far back a quick poll reads again, to cover the usual short delay between a row's stamp and its commit.
const QUICK_OVERLAP: TimeDelta = TimeDelta::seconds(1);
/// After a costly reading that found no changes, the next one waits this many times as long as that reading took.
pub(super) const PAUSE_FACTOR: u32 = 50;
/// A look-back that spends no more than this on unchanged rows is too cheap to delay the next one for its time.
const CHEAP_REREAD_TIME: Duration = Duration::from_millis(100);
/// The limit on a pause that comes from [`PAUSE_FACTOR`]. It does not apply to look-backs over stamps that are whole
/// days.
pub(super) const MAX_PAUSE: Duration = Duration::from_secs(60);

impl Reader<'_> {
    /// Begins a look-back if one is due, and otherwise does a whole quick poll.
    pub(super) async fn poll(&mut self, shape: &Shape) -> Result<()> {
        let (now, overlap) = (self.source.clock().await?, self.overlap());
        let last = self.bookmark.polled.replace(now).map_or(now, |last| last.min(now));
        if self.bookmark.look_back.is_none() {
            let since = self.note_transactions(now).await?;
            if self.poller.settings.deletes == Some(Deletes::Trigger) && shape.trigger_table.is_none() {
                let warning = "its trigger is missing, so only sweeps find deletes; `check` prints the SQL";
                self.bookmark.warnings.push(warning.to_owned());
            }
            if std::mem::take(&mut self.owes_look_back) || self.look_back_at <= Instant::now() {
                return self.begin_look_back(shape, since, now).await;
            }
        }
        let (since, until) = (last - overlap.min(QUICK_OVERLAP), now + overlap.min(WRITER_CLOCK_LEAD));
        self.poll_quickly(shape, Window::quick(since, now, until, &self.zones)).await
    }

    /// Reads one page of the look-back under way, and moves the bookmark past it.
    pub(super) async fn look_back_page(&mut self, shape: &Shape, mut look: LookBack) -> Result<Changes> {
        let (limit, started) = (self.poller.settings.batch, Instant::now());
        let Some(scan) = look.scans.pop() else { return Ok(Changes::default()) };
        let (source, progress) = (&mut self.source, &mut look.progress);
        let mut page = match scan.range(shape) {
            Some((timeline, range)) => timeline.page(source, range, progress, limit).await?,
            None if scan == Scan::Unstamped => {
                shape
                    .table
                    .page_by_key(source, &shape.stamp_columns(), progress.after.as_deref(), limit)
                    .await?
            }
            None => RowPage::default(),
        };
        let is_of_days = |row| shape.resolution(row) == DAY;
        if self.last_key.is_none() && matches!(scan, Scan::Stamped(..)) && page.rows.iter().any(is_of_days) {
            self.last_key = shape.table.last_place(source).await?;
        }
        let noted = self.noted_rows(shape, &scan, &mut page).await?;
        progress.after = page.next();
        look.rows += page.rows.len() as u64;
        let changes = self.compare(shape, page, noted, look.began).await?;

        look.odd = look.odd + changes.odd;
        if look.progress.after.is_some() {
            look.scans.push(scan);
        } else {
            look.progress = ScanProgress::default();
            if scan == Scan::Unstamped {
                self.bookmark.odd.null = look.odd.null;
            }
        }
        // Only pages with no changes count towards the pause, since time spent on real changes is not wasted.
        self.reread_time += if changes.is_empty() { started.elapsed() } else { Duration::ZERO };
        self.keep_or_end_look_back(look);
        Ok(changes)
    }

    pub(super) fn overlap(&self) -> TimeDelta {
        TimeDelta::from_std(self.poller.settings.overlap).unwrap_or_default()
    }

    /// Asks the source which zones it may write stamps in. That is skipped if the poller is given a zone, or if no
    /// stamp depends on one.
    pub(super) async fn learn_zones(&mut self, shape: &Shape, times: [DateTime<Utc>; 2]) -> Result<()> {
        let has_zone = |(_, kind)| matches!(kind, StampKind::Instant | StampKind::Number);
        self.zones.of_source = match self.zones.given.is_some() || shape.timelines().all(has_zone) {
            true => Vec::new(),
            false => self.source.zone_offsets(times).await?,
        };
        Ok(())
    }

    async fn begin_look_back(
        &mut self,
        shape: &Shape,
        since: DateTime<Utc>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        self.learn_zones(shape, [since, now]).await?;
        let window = Window::look_back(since, now, &self.zones);
        let (late, arrived) = self.check_gap(shape, &window).await?;
        let mut scans = [late, self.scans(shape, &window).await?].concat();
        scans.reverse();
        (self.reread_time, self.last_key) = (Duration::ZERO, None);
        self.keep_or_end_look_back(LookBack { began: now, scans, arrived, ..LookBack::default() });
        Ok(())
    }

    /// Puts the look-back in the bookmark if it has more to read. Otherwise ends it, which moves the cursor and sets
    /// the time of the next look-back.
    ///
    /// After a costly look-back, the next one is put off. That misses no row, because the cursor stays where it is
    /// meanwhile.
    fn keep_or_end_look_back(&mut self, look: LookBack) {
        if !look.scans.is_empty() {
            self.bookmark.look_back = Some(look);
            return;
        }
        let (settings, odd, seen) = (&self.poller.settings, &mut self.bookmark.odd, look.odd);
        (odd.future, odd.unreadable, odd.unfit) =
            (seen.future, odd.unreadable.max(seen.unreadable), odd.unfit.max(seen.unfit));
        self.bookmark.settled = Some(look.began - self.overlap());
        self.bookmark.due =
            TimeDelta::from_std(settings.every).ok().and_then(|every| look.began.checked_add_signed(every));
        if let Some((arrivals, arrived)) = self.bookmark.arrivals.as_mut().zip(look.arrived) {
            arrivals.advance_to(arrived);
        }
        let for_rows = (look.rows > settings.batch.max(1000).into()).then_some(settings.overlap);
        let for_time = match self.last_key {
            // Rows that are stamped with a date stay in the window all day, so every look-back would cost this much
            // again. The pause therefore has no limit.
            Some(_) => Some(self.reread_time * PAUSE_FACTOR),
            None => (self.reread_time > CHEAP_REREAD_TIME)
                .then(|| (self.reread_time * PAUSE_FACTOR).min(MAX_PAUSE)),
        };
        self.look_back_at = Instant::now() + for_rows.max(for_time).unwrap_or_default();
    }

    /// Reads one page of each scan, from the newest end. If a scan holds more, as after a bulk update, the rest is left
    /// to a look-back.
    async fn poll_quickly(&mut self, shape: &Shape, window: Window) -> Result<()> {
        let limit = self.poller.settings.batch;
        for scan in self.scans(shape, &window).await? {
            let mut page = match (scan.range(shape), &mut self.last_key) {
                (Some((timeline, range)), _) => timeline.newest(&mut self.source, range, limit).await?,
                (None, Some(last)) => {
                    let page = shape.table.page_by_key(&mut self.source, &[], Some(last), limit).await?;
                    page.last.iter().for_each(|place| last.clone_from(place));
                    page
                }
                (None, None) => continue,
            };
            let noted = self.noted_rows(shape, &scan, &mut page).await?;
            let is_full = page.is_full;
            let changes = self.compare(shape, page, noted, window.now).await?;
            self.owes_look_back |= is_full && (self.bookmark.look_back.is_none() || !changes.is_empty());
            self.commit(changes).await?;
        }
        Ok(())
    }

    /// Returns the scans that cover a window, in the order in which to read them.
    async fn scans(&mut self, shape: &Shape, window: &Window) -> Result<Vec<Scan>> {
        let mut scans = self.scans_by_time(shape, window).await?;
        let before_notes = scans.partition_point(|scan| matches!(scan, Scan::Stamped(..)));
        if window.quick_end().is_some() {
            scans.insert(before_notes, Scan::Appended);
        } else if self.bookmark.odd.null <= self.poller.settings.batch.into() {
            // Rows with a NULL stamp are read only while they fit in one batch. More than that are left to sweeps.
            scans.insert(before_notes, Scan::Unstamped);
        }
        Ok(scans)
    }

    /// Returns the scans of a window that go by time: first those of the table, and then those of the trigger table.
    pub(super) async fn scans_by_time(&mut self, shape: &Shape, window: &Window) -> Result<Vec<Scan>> {
        let mut scans = Vec::new();
        for (index, (timeline, kind)) in shape.timelines().enumerate() {
            let ranges = self.ranges(timeline, kind, window).await?;
            scans.extend(ranges.into_iter().map(|range| Scan::Stamped(index, range)));
        }
        if let Some((timeline, kind)) = shape.trigger_timeline() {
            scans.extend(self.ranges(timeline, kind, window).await?.into_iter().map(Scan::Noted));
        }
        Ok(scans)
    }

    async fn ranges(
        &mut self,
        timeline: Timeline<'_>,
        kind: StampKind,
        window: &Window,
    ) -> Result<Vec<Range>> {
        let has_units = matches!(kind, StampKind::Number | StampKind::Either);
        let extremes = if has_units { timeline.extremes(&mut self.source).await? } else { Vec::new() };
        let mut ranges = window.ranges(kind, &extremes);
        if let Some(until) = window.quick_end()
            && ranges.iter().any(|range| range.kind == StampKind::Text)
        {
            let offsets = timeline.offsets(&mut self.source, window.since.timestamp(), until.timestamp());
            ranges.extend(window.at_other_offsets(&offsets.await?));
        }
        Ok(ranges)
    }

    /// For a page of the trigger table, looks up the rows of the polled table that have the noted keys. `page` is cut
    /// to the keys whose rows fit in one page. Returns `None` for any other scan.
    pub(super) async fn noted_rows(
        &mut self,
        shape: &Shape,
        scan: &Scan,
        page: &mut RowPage,
    ) -> Result<Option<RowPage>> {
        if !matches!(scan, Scan::Noted(_)) {
            return Ok(None);
        }
        let places: Vec<_> = page.rows.iter().map(|note| shape.key_place(note)).collect();
        let (found, count) = shape.table.look_up_page(&mut self.source, &places).await?;
        page.truncate(count);
        Ok(Some(found))
    }

    /// Compares a scan's page with the stored hashes. `noted` is what `noted_rows` returned for that page.
    pub(super) async fn compare(
        &mut self,
        shape: &Shape,
        page: RowPage,
        noted: Option<RowPage>,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        match noted {
            Some(found) => self.comparison(shape).noted_keys(&page.rows, found, now).await,
            None => self.comparison(shape).rows(page, Purpose::Compare, now).await,
        }
    }
}

impl Scan {
    pub(super) fn range<'a>(&'a self, shape: &'a Shape) -> Option<(Timeline<'a>, &'a Range)> {
        match self {
            Self::Stamped(index, range) => Some((shape.timelines().nth(*index)?.0, range)),
            Self::Noted(range) => Some((shape.trigger_timeline()?.0, range)),
            Self::Unstamped | Self::Appended => None,
        }
    }
}
