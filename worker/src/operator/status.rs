//! Gathers the status: first the figures that every observer has, and then each feature's own.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use ensue_model::{ObserverStatus, Recent, SequenceStatus, Status, record};

use super::activity::{first_recent_minute, recent};
use crate::{
    Operator, Result, alert, backfill,
    db::Conn,
    filter::Filter,
    log::{events, numbering},
    runtime::{
        Feature, StatusSnapshot, activity,
        queue::{backlog, counts::QueueCounts},
        registry::observers::Registered,
        tracks::{Track, TrackRole},
    },
};

/// How many positions of a backlog a quick status looks at.
const BACKLOG_SAMPLE_SIZE: i64 = 5000;

impl Operator {
    /// Returns the status of the whole system. It is quick at any size, because a long backlog is estimated, and marked
    /// as an estimate.
    pub async fn status(&self) -> Result<Status> {
        self.gather(BACKLOG_SAMPLE_SIZE).await
    }

    /// Works like [`status`](Self::status), but counts every backlog, however long that takes.
    pub async fn exact_status(&self) -> Result<Status> {
        self.gather(i64::MAX).await
    }

    async fn gather(&self, sample: i64) -> Result<Status> {
        let conn = &mut self.engine.store.connect().await?;
        numbering::number_all(conn).await?;
        let mut snapshot = StatusSnapshot::read(conn).await?;
        snapshot.is_exact = sample == i64::MAX;

        let mut status = record!(Status {
            observers: Vec::new(),
            pollers: Vec::new(),
            schedules: Vec::new(),
            timers: Default::default(),
            alerts: Default::default(),
            erasures: crate::erasing::rows::unfinished(conn).await?,
            sequences: snapshot.sequences(),
            unknown_routes: None,
            workers: snapshot.workers.iter().filter(|worker| !worker.is_in_the_foreground()).count() as u64,
            publish_micros: self.engine.publish_times.median().map(|took| took.as_micros() as u64),
            at: events::now(conn).await?,
        });
        let mut minutes = HashMap::<_, Vec<_>>::new();
        for (name, minute) in activity::by_observer(conn, first_recent_minute(status.at)).await? {
            minutes.entry(name).or_default().push(minute);
        }
        for observer in &snapshot.observers {
            let feature = self.engine.program.feature_of(observer.declared.kind);
            let Some(track) = snapshot.track(observer.live_track).filter(|_| feature.follows_log()) else {
                continue;
            };
            let mut backlog = snapshot.backlog(conn, observer, track, sample).await?;
            if conn.leaves_staged() {
                let (count, since) = backlog::staged(conn, &observer.declared.sequence, track).await?;
                (backlog.count, backlog.since) = (backlog.count + count, backlog.since.or(since));
            }
            let queued_since = snapshot.queued_since(conn, observer, track).await?;
            backlog.since = backlog.since.into_iter().chain(queued_since).min();
            let recent = recent(&minutes.remove(&track.observer).unwrap_or_default(), status.at);
            status.observers.push(snapshot.observer(feature, observer, track, backlog, recent));
        }
        for feature in Vec::from_iter(self.engine.program.features()) {
            feature.status(&self.engine, conn, &snapshot, &mut status).await?;
        }
        backfill::add_to_status(conn, &snapshot, &mut status).await?;
        alert::add_to_status(conn, &mut status).await?;
        Ok(status)
    }
}

#[derive(Default)]
struct Backlog {
    count: u64,
    estimated: bool,
    since: Option<DateTime<Utc>>,
}

impl StatusSnapshot {
    async fn backlog(
        &self,
        conn: &mut Conn<'_>,
        observer: &Registered,
        track: &Track,
        sample: i64,
    ) -> Result<Backlog> {
        let (cursor, head) = (self.cursor(track), self.head(observer));
        if cursor >= head {
            return Ok(Backlog::default());
        }
        let until = head.min(cursor.saturating_add(sample));
        let (count, since) =
            backlog::backlog(conn, &observer.declared.sequence, track, (cursor, until)).await?;
        // Only a worker knows which lane an event is in. So the count of the sample is scaled to the lanes' mean lag,
        // which also allows for lanes whose cursors differ.
        let lags: Vec<_> = self.lanes_of(track).map(|lane| (head - lane.cursor) as f64).collect();
        let scale = lags.iter().sum::<f64>() / lags.len() as f64 / (until - cursor) as f64;
        let estimated = until < head || self.lanes_of(track).any(|lane| lane.cursor != cursor) && count > 0;
        Ok(Backlog {
            count: if estimated { (count as f64 * scale).ceil() as u64 } else { count },
            estimated,
            since,
        })
    }

    async fn queued_since(
        &self,
        conn: &mut Conn<'_>,
        observer: &Registered,
        track: &Track,
    ) -> Result<Option<DateTime<Utc>>> {
        match self.queue(track) {
            QueueCounts { waiting: 0, running: 0, retrying: 0, .. } => Ok(None),
            _ => backlog::queued_since(conn, &observer.declared.sequence, track.id).await,
        }
    }

    fn observer(
        &self,
        feature: &dyn Feature,
        observer: &Registered,
        track: &Track,
        backlog: Backlog,
        recent: Recent,
    ) -> ObserverStatus {
        let Registered { declared, paused, .. } = observer;
        let own_tracks = || self.tracks.iter().filter(|other| other.observer == declared.name);
        // A backfill's messages are counted with the live track's, since they share a journal. Those of a reducer's
        // other generations are not.
        let counted = || own_tracks().filter(|other| other.id == track.id || !feature.has_generations());
        let queues: Vec<_> = counted().map(|track| self.queue(track)).collect();
        let undeployed = || counted().filter_map(|track| self.undeployed.get(&track.id)).flatten();
        let count = |state: fn(&QueueCounts) -> u64| queues.iter().map(state).sum::<u64>();
        let tally = self.tally(track);
        let left_out = tally.skipped.unsigned_abs();

        record!(ObserverStatus {
            name: declared.name.clone(),
            kind: declared.kind,
            sequence: declared.details.appends_to.as_ref().unwrap_or(&declared.sequence).clone(),
            events: track.events.0.clone(),
            when: declared.versions.first().and_then(|version| version.definition.when.clone()),
            paused: *paused,
            pause_cause: None,
            served: self.is_served(track),
            lanes: self.lanes_of(track).count() as u32,
            cursor: self.cursor(track),
            waiting: backlog.count + count(|queue| queue.waiting),
            waiting_estimated: backlog.estimated,
            running: count(|queue| queue.running),
            retrying: count(|queue| queue.retrying),
            held: count(|queue| queue.held),
            failed: count(|queue| queue.failed),
            undeployed: undeployed().map(|(_, count)| count).sum(),
            undeployed_types: Filter::default().with(undeployed().map(|(event_type, _)| event_type)).0,
            done: tally.done.unsigned_abs(),
            skipped: if feature.has_generations() { left_out } else { 0 },
            filtered: if feature.has_generations() { 0 } else { left_out },
            erased: self.erased.get(&track.id).copied().unwrap_or(0),
            failures: tally.failures.unsigned_abs(),
            runs: tally.runs.unsigned_abs(),
            run_micros: tally.run_micros.unsigned_abs(),
            recent,
            waiting_since: backlog.since,
            trouble: counted()
                .filter(|other| other.role != TrackRole::Backfilled || other.has_work_queued)
                .find_map(|track| self.trouble(track)),
            refused: Vec::new(),
            backfill: None,
            last_backfill: None,
            handler: None,
            reducer: None,
            timer: None,
        })
    }

    fn sequences(&self) -> Vec<SequenceStatus> {
        let used = self.heads.iter().filter(|(_, head)| **head > 0);
        let mut all: Vec<_> =
            used.map(|(name, head)| record!(SequenceStatus { name: name.clone(), head: *head })).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}
