//! A poll reads what has been stamped since the last one. One that looks back also reads the overlap again, and
//! all that a transaction which has just ended may have stamped.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Deletes,
    bookmark::{Poll, Purpose, Scan},
    changes::{Changes, Comparison},
    reader::Reader,
    shape::Shape,
    stamps::Window,
};
use crate::{
    Error, Result,
    store::source::{Column, Range, Source, StampKind, Table},
};

/// What a quick poll reads again, for the ordinary moment between a stamp and its commit.
const QUICK_OVERLAP: TimeDelta = TimeDelta::seconds(1);
/// Looking back may take one part in so many of the time.
const REST_FACTOR: u32 = 50;
const TRIFLE: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(60);

impl Reader<'_> {
    pub(super) async fn begin_poll(&mut self, shape: &Shape) -> Result<()> {
        let overlap = self.overlap();
        // Before the rows, so that a transaction which is not listed has either committed or begun later.
        let (began, open) = (self.clock().await?, self.open_transactions().await);
        let bookmark = &mut self.bookmark;
        let mut settled = bookmark.settled.unwrap_or(began - overlap).min(began - overlap);
        if let Some(ended) = bookmark.open.iter().filter(|start| !open.starts.contains(start)).min() {
            (settled, self.look_back_at) = (settled.min(*ended - overlap), Instant::now());
        }
        bookmark.settled = Some(settled);
        bookmark.open = open.starts.into_iter().filter(|start| *start < began - overlap / 2).collect();
        bookmark.warnings = Vec::from_iter(open.warning);
        if self.poller.settings.deletes == Some(Deletes::Trigger) && shape.deleted.is_none() {
            bookmark.warnings.push(
                "its trigger is missing, so only sweeps find deletes; `check` prints the SQL".to_owned(),
            );
        }

        let quick_since = bookmark.polled.filter(|_| self.look_back_at > Instant::now());
        let (since, until) = match quick_since {
            Some(last) => (last.min(began) - overlap.min(QUICK_OVERLAP), Some(began + overlap)),
            None => (settled, None),
        };
        let window = Window { since, now: began, until, zone: self.poller.zone };
        let mut scans = Vec::new();
        for (index, (place, kind)) in shape.stamps.iter().enumerate() {
            let found =
                ranges(&mut self.source, &shape.table, (&shape.table.values[*place], *kind), window).await?;
            scans.extend(found.into_iter().map(|range| Scan::Stamped(index, range)));
        }
        // Where there are many, they are left to sweeps.
        if until.is_none() && self.bookmark.odd.null <= self.poller.settings.batch.into() {
            scans.push(Scan::Unstamped);
        }
        if let Some((table, kind)) = &shape.deleted {
            let found =
                ranges(&mut self.source, table, (&table.values[table.key.len()], *kind), window).await?;
            scans.extend(found.into_iter().map(Scan::Deleted));
        }
        scans.reverse();
        self.bookmark.poll = Some(Poll {
            began,
            looks_back: until.is_none(),
            scans,
            place: None,
            rows: 0,
            odd: Default::default(),
        });
        self.busy = Duration::ZERO;
        Ok(())
    }

    /// Reads one page of the poll under way, and moves the bookmark past it.
    pub(super) async fn poll_page(&mut self, shape: &Shape, mut poll: Poll) -> Result<Changes> {
        let (limit, started, after) = (self.poller.settings.batch, Instant::now(), poll.place.take());
        let (comparison, source) =
            (Comparison { poller: self.poller, post: self.post, shape }, &mut self.source);
        let (stamps, after) = (shape.stamp_columns(), after.as_deref());
        let mut rows = match (poll.scans.last(), &shape.deleted) {
            (Some(Scan::Stamped(index, range)), _) => {
                shape
                    .table
                    .by_time(source, (stamps[*index], stamps[..*index].first().copied()), range, after, limit)
                    .await?
            }
            (Some(Scan::Unstamped), _) => shape.table.by_key(source, &stamps, after, limit).await?,
            (Some(Scan::Deleted(range)), Some((table, _))) => {
                table.by_time(source, (&table.values[table.key.len()], None), range, after, limit).await?
            }
            _ => Vec::new(),
        };
        let changes = if matches!(poll.scans.last(), Some(Scan::Deleted(_))) {
            let keys: Vec<_> = rows.iter().map(|row| shape.key(row)).collect();
            let known = comparison.known(&keys).await?;
            comparison
                .absences(
                    source,
                    keys.into_iter().zip(known).filter_map(|(key, known)| Some((key, known?))).collect(),
                )
                .await?
        } else {
            comparison.rows(&rows, Purpose::Compare, poll.began).await?
        };

        (poll.rows, poll.odd) = (poll.rows + rows.len() as u64, poll.odd + changes.odd);
        if rows.len() == limit as usize {
            poll.place = rows.pop().map(|row| row.place);
        } else if poll.scans.pop() == Some(Scan::Unstamped) {
            self.bookmark.odd.null = poll.odd.null;
        }
        // Time that goes on real changes is no reason to rest.
        self.busy += if changes.is_empty() { started.elapsed() } else { Duration::ZERO };
        if poll.scans.is_empty() {
            self.end_poll(&poll)
        } else {
            self.bookmark.poll = Some(poll)
        }
        Ok(changes)
    }

    /// After a costly look back, polls are quick for a while. `settled` waits meanwhile, so nothing is missed.
    fn end_poll(&mut self, poll: &Poll) {
        let (settings, overlap) = (&self.poller.settings, self.overlap());
        self.bookmark.polled = Some(poll.began);
        if poll.looks_back {
            let (odd, seen) = (&mut self.bookmark.odd, poll.odd);
            (odd.future, odd.unreadable, odd.unfit) =
                (seen.future, odd.unreadable.max(seen.unreadable), odd.unfit.max(seen.unfit));
            self.bookmark.settled = Some(poll.began - overlap);
            let for_rows = (poll.rows > settings.batch.max(1000).into()).then_some(settings.overlap);
            let for_time = (self.busy > TRIFLE).then(|| (self.busy * REST_FACTOR).min(LONGEST_REST));
            self.look_back_at = Instant::now() + for_rows.max(for_time).unwrap_or_default();
        }
    }

    pub(super) async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let Some(query) = self.source.flavor.clock() else { return Ok(Utc::now()) };
        let time = self.source.texts(query).await?.concat().pop().and_then(from_micros);
        time.ok_or_else(|| Error::Unavailable("its source does not tell the time".to_owned()))
    }

    fn overlap(&self) -> TimeDelta {
        TimeDelta::from_std(self.poller.settings.overlap).unwrap_or_default()
    }

    async fn open_transactions(&mut self) -> Open {
        let Some(how) = self.source.flavor.open_transactions() else { return Open::default() };
        if let Some(beat) = how.beat {
            let past = Utc::now().timestamp_millis().unsigned_abs() % beat.as_millis() as u64;
            tokio::time::sleep(beat - Duration::from_millis(past)).await;
        }
        let starts = self.source.texts(how.query).await.map_or(vec![None], |rows| rows.concat());
        let warning = starts.contains(&None).then(|| super::advice::blind(how.grant));
        Open { starts: starts.into_iter().filter_map(from_micros).collect(), warning }
    }
}

#[derive(Default)]
struct Open {
    starts: Vec<DateTime<Utc>>,
    warning: Option<String>,
}

async fn ranges(
    source: &mut Source<'_>,
    table: &Table,
    (column, kind): (&Column, StampKind),
    window: Window,
) -> Result<Vec<Range>> {
    let has_units = matches!(kind, StampKind::Number | StampKind::Either);
    Ok(window.ranges(kind, &if has_units { table.extremes(source, column).await? } else { Vec::new() }))
}

fn from_micros(text: Option<String>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(text?.parse().ok()?)
}
