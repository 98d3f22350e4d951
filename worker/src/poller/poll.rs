//! Polls. A look-back reads the overlap, and all that a transaction which has just ended may have stamped: it alone
//! moves the cursor. While one is under way, or resting, quick polls read the newest rows so that those need not wait.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Deletes,
    bookmark::{LookBack, Purpose, Scan},
    changes::Changes,
    reader::Reader,
    shape::Shape,
    source::{Progress, Range, RowPage, StampKind, Timeline},
    stamps::DAY,
    window::{LEAD, Window},
};
use crate::Result;

/// What a quick poll reads again, for the ordinary moment between a stamp and its commit.
const QUICK_OVERLAP: TimeDelta = TimeDelta::seconds(1);
/// Looking back may take one part in so many of the time.
pub(super) const REST_FACTOR: u32 = 50;
const TRIFLE: Duration = Duration::from_millis(100);
pub(super) const LONGEST_REST: Duration = Duration::from_secs(60);

impl Reader<'_> {
    /// Begins a look-back if one is due, and otherwise does a whole quick poll.
    pub(super) async fn poll(&mut self, shape: &Shape) -> Result<()> {
        let (now, overlap) = (self.source.clock().await?, self.overlap());
        let last = self.bookmark.polled.replace(now).map_or(now, |last| last.min(now));
        if self.bookmark.look_back.is_none() {
            let since = self.note_transactions(now).await?;
            if self.poller.settings.deletes == Some(Deletes::Trigger) && shape.deleted.is_none() {
                let warning = "its trigger is missing, so only sweeps find deletes; `check` prints the SQL";
                self.bookmark.warnings.push(warning.to_owned());
            }
            if std::mem::take(&mut self.owes_look_back) || self.look_back_at <= Instant::now() {
                return self.begin_look_back(shape, since, now).await;
            }
        }
        let (since, until) = (last - overlap.min(QUICK_OVERLAP), now + overlap.min(LEAD));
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
                shape.table.by_key(source, &shape.stamp_columns(), progress.after.as_deref(), limit).await?
            }
            None => RowPage::default(),
        };
        let is_of_days = |row| shape.grain(row) == DAY;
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

    /// Asks the source for the zones that it may fill a column in, unless they do not matter.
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
        let (late, arrived) = self.glance_at_gap(shape, &window).await?;
        let mut scans = [late, self.scans(shape, &window).await?].concat();
        scans.reverse();
        (self.busy, self.last_key) = (Duration::ZERO, None);
        self.keep_or_end(LookBack { began: now, scans, arrived, ..LookBack::default() });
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
        self.bookmark.due =
            TimeDelta::from_std(settings.every).ok().and_then(|every| look.began.checked_add_signed(every));
        if let Some((arrivals, arrived)) = self.bookmark.arrivals.as_mut().zip(look.arrived) {
            arrivals.pass(arrived);
        }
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
        for scan in self.scans(shape, &window).await? {
            let mut page = match (scan.range(shape), &mut self.last_key) {
                (Some((timeline, range)), _) => timeline.newest(&mut self.source, range, limit).await?,
                (None, Some(last)) => {
                    let page = shape.table.by_key(&mut self.source, &[], Some(last), limit).await?;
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

    /// What there is to read of a window, in order.
    async fn scans(&mut self, shape: &Shape, window: &Window) -> Result<Vec<Scan>> {
        let mut scans = self.scans_by_time(shape, window).await?;
        let before_notes = scans.partition_point(|scan| matches!(scan, Scan::Stamped(..)));
        if window.quick_end().is_some() {
            scans.insert(before_notes, Scan::Appended);
        } else if self.bookmark.odd.null <= self.poller.settings.batch.into() {
            // Where there are many, they are left to sweeps.
            scans.insert(before_notes, Scan::Unstamped);
        }
        Ok(scans)
    }

    /// Those of the table's timestamps, and then those of the triggers' notes.
    pub(super) async fn scans_by_time(&mut self, shape: &Shape, window: &Window) -> Result<Vec<Scan>> {
        let mut scans = Vec::new();
        for (index, (timeline, kind)) in shape.timelines().enumerate() {
            let ranges = self.ranges(timeline, kind, window).await?;
            scans.extend(ranges.into_iter().map(|range| Scan::Stamped(index, range)));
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

    /// For a page of the triggers' notes, the table's rows that have those keys. The page is cut to the notes whose
    /// rows fit in one.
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
        let (found, count) = shape.table.having_first(&mut self.source, &places).await?;
        page.truncate(count);
        Ok(Some(found))
    }

    pub(super) async fn compare(
        &mut self,
        shape: &Shape,
        page: RowPage,
        noted: Option<RowPage>,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        match noted {
            Some(found) => self.comparison(shape).notes(&page.rows, found, now).await,
            None => self.comparison(shape).rows(page, Purpose::Compare, now).await,
        }
    }
}

impl Scan {
    pub(super) fn range<'a>(&'a self, shape: &'a Shape) -> Option<(Timeline<'a>, &'a Range)> {
        match self {
            Self::Stamped(index, range) => Some((shape.timelines().nth(*index)?.0, range)),
            Self::Noted(range) => Some((shape.noted()?.0, range)),
            Self::Unstamped | Self::Appended => None,
        }
    }
}
