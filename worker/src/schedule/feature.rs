//! The [`Feature`] through which the kernel declares, runs and shows schedules.

use async_trait::async_trait;
use chrono::{DateTime, FixedOffset, Utc};
use ensue_model::{Kind, ScheduleStatus, Status, record};

use super::{
    Schedule, ScheduleDetails,
    queries::{self, ScheduleRow},
    ticking,
    ticks::Ticks,
};
use crate::{
    Result,
    db::Conn,
    erasing::{Erasable, Eraser},
    error::Mistake,
    log::events,
    runtime::{
        Engine, Entry, Feature, LaneContext, ProgramCode, Signals, StatusSnapshot,
        lanes::Lane,
        registry::observers::{Declaration, Registered},
        tracks,
    },
};

#[derive(Default)]
pub(crate) struct Schedules(pub(super) Vec<Schedule>);

impl Schedules {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|schedule| schedule.name == name)
    }

    /// Returns each schedule's name, with its first ticks after a time, in its own zone.
    pub(crate) fn next_ticks(
        &self,
        after: DateTime<Utc>,
        count: usize,
    ) -> Vec<(String, Vec<DateTime<FixedOffset>>)> {
        let all = self.0.iter().filter_map(|schedule| {
            let ticks = Ticks::of(&schedule.details).ok()?;
            let local =
                ticks.from(ticks.after(after)).map(|tick| tick.with_timezone(&ticks.zone).fixed_offset());
            Some((schedule.name.clone(), local.take(count).collect()))
        });
        all.collect()
    }
}

/// A schedule's data comes from its declaration, and its ticks are ordinary events.
impl Erasable for Schedules {
    const ERASER: Option<&'static dyn Eraser> = None;
}

#[async_trait]
impl Feature for Schedules {
    fn kind(&self) -> Kind {
        Kind::Schedule
    }

    fn publishes(&self, declared: &Declaration) -> Result<Option<String>> {
        Ok(Some(declared.details.get::<ScheduleDetails>()?.event_type))
    }

    fn declare(&self, _: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = self.0.iter().map(|schedule| {
            let mut entry = Entry::without_events(Kind::Schedule, &schedule.name, &schedule.sequence);
            entry.declared.details.set(&schedule.details);
            entry
        });
        Ok(entries.collect())
    }

    async fn serve(&self, context: LaneContext, _: Lane, signals: Signals) -> Result<()> {
        ticking::serve(&context, signals).await
    }

    async fn status(
        &self,
        _: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        status: &mut Status,
    ) -> Result<()> {
        let schedules = snapshot.of_kind(Kind::Schedule);
        let mut rows = if schedules.is_empty() { Default::default() } else { queries::all(conn).await? };
        for (Registered { declared, paused, .. }, track) in schedules {
            let Some(row) = rows.remove(&track.id) else { continue };
            let ScheduleDetails { cron, zone, missed, event_type, .. } = declared.details.get()?;
            status.schedules.push(record!(ScheduleStatus {
                name: declared.name.clone(),
                cron,
                zone,
                missed,
                event_type,
                sequence: declared.sequence.clone(),
                paused: *paused,
                served: snapshot.is_served(track),
                trouble: snapshot.trouble(track),
                last_tick: row.last_tick,
                next_tick: row.next_tick,
                published: row.published,
                skipped: row.skipped,
                last_skip: row.last_skip,
            }));
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, _: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["schedules"], "track", ids).await
    }

    fn follows_log(&self) -> bool {
        false
    }

    async fn create(&self, engine: &Engine, conn: &mut Conn<'_>, entry: &Entry, track: i64) -> Result<()> {
        check_size(engine, &entry.declared)?;
        let next_tick = ticks_of(&entry.declared)?.after(events::now(conn).await?);
        queries::put(conn, track, &ScheduleRow { next_tick, ..ScheduleRow::default() }).await
    }

    /// Other times count only from now on, so a new expression has missed nothing. If the old one has ticks that are due,
    /// the latest stays due, and the others are skipped.
    async fn update(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        before: &Registered,
        entry: &Entry,
    ) -> Result<Declaration> {
        check_size(engine, &entry.declared)?;
        let (old, new) = (ticks_of(&before.declared)?, ticks_of(&entry.declared)?);
        if old != new {
            let (mut row, now) = (queries::lock(conn, before.live_track).await?, events::now(conn).await?);
            let old = old.since(row.changed_at.replace(now));
            let owed = row.next_tick.filter(|first| *first <= now).map(|first| old.latest_due(first, now));
            let (next, skipped) =
                owed.map_or((new.after(now), 0), |(latest, earlier)| (Some(latest), earlier));
            if skipped > 0 {
                tracing::warn!(
                    schedule = entry.declared.name,
                    "its times have changed, so {skipped} missed ticks are skipped"
                );
            }
            row.advance(next, skipped, now);
            queries::put(conn, before.live_track, &row).await?;
        }
        Ok(entry.declared.clone())
    }
}

fn ticks_of(declared: &Declaration) -> Result<Ticks> {
    Ticks::of(&declared.details.get()?).map_err(|mistake| mistake.into_error(Kind::Schedule, &declared.name))
}

/// Refuses an event that is over the limits. Those may be stored in the database, so the builder cannot know them.
fn check_size(engine: &Engine, declared: &Declaration) -> Result<()> {
    let checked =
        declared.details.get::<ScheduleDetails>()?.event().check_limits(engine.settings.max_event_size);
    checked.map_err(|cause| Mistake::new("data", cause).into_error(Kind::Schedule, &declared.name))
}
