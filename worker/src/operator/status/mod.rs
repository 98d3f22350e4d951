//! Gathers the figures that an operator sees.

mod backfills;
mod pollers;
mod reducers;

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use ensue_model::{Generation, HandlerStatus, Kind, ObserverStatus, Recent, SequenceStatus, Status, record};

use super::{
    GONE_RECEIVER, Operator,
    activity::{first_recent_minute, recent},
};
use crate::{
    Error, Result,
    filter::Filter,
    store::{
        self, Conn, Store, activity, audit,
        counts::{self, QueueCounts},
        events, figures,
        lanes::{self, Lane, Tally},
        numbering,
        observers::{self, Registered},
        processes, refusals,
        tracks::{self, Role, Track},
        undeployed,
        unsent::{self, Refusals},
        workers::{self, Worker},
    },
};

/// How many positions of a backlog a quick status looks at.
const SAMPLE: i64 = 5000;

impl Operator {
    /// How everything stands. It is quick at any size, because a long backlog is estimated, and marked so.
    pub async fn status(&self) -> Result<Status> {
        self.gather(SAMPLE).await
    }

    /// Like [`status`](Self::status), but it counts every backlog, however long that takes.
    pub async fn exact_status(&self) -> Result<Status> {
        self.gather(i64::MAX).await
    }

    /// One generation, and whether its reducer is paused.
    pub(super) async fn generation(&self, wanted: &Track) -> Result<(Generation, bool)> {
        let tables = Tables::read(self, &mut self.engine.store.connect().await?).await?;
        let track = tables.track(wanted.id);
        let observer = tables.observers.iter().find(|observer| observer.declared.name == wanted.observer);
        let found = track
            .zip(observer)
            .and_then(|(track, observer)| Some((tables.generation(observer, track)?, observer.paused)));
        found.ok_or_else(|| {
            Error::Refused(format!("generation {} of `{}` was dropped", wanted.generation, wanted.observer))
        })
    }

    async fn gather(&self, sample: i64) -> Result<Status> {
        let conn = &mut self.engine.store.connect().await?;
        numbering::number_all(conn).await?;
        let tables = Tables::read(self, conn).await?;
        let mut poller_rows = store::pollers::all(conn).await?;
        let mut refused = refusals::by_track(conn).await?;
        let mut status = record!(Status {
            observers: Vec::new(),
            pollers: Vec::new(),
            sequences: tables.sequences(),
            unknown_routes: refused.remove(&refusals::NO_ROUTE).and_then(|mut causes| causes.pop()),
            workers: tables.workers.iter().filter(|worker| !worker.is_in_the_foreground()).count() as u64,
            publish_micros: self.engine.publish_times.median().map(|took| took.as_micros() as u64),
            at: events::now(conn).await?,
        });
        let mut minutes = HashMap::<_, Vec<_>>::new();
        for (name, minute) in activity::by_observer(conn, first_recent_minute(status.at)).await? {
            minutes.entry(name).or_default().push(minute);
        }
        for observer in &tables.observers {
            let Some(track) = tables.track(observer.live_track) else { continue };
            match poller_rows.remove(&track.id) {
                Some(row) => status.pollers.push(tables.poller(observer, track, row, status.at)),
                None if observer.declared.kind == Kind::Sink => {}
                None => {
                    let mut backlog = tables.backlog(conn, observer, track, sample).await?;
                    if conn.leaves_staged() {
                        let (count, since) =
                            figures::staged(conn, &observer.declared.sequence, track).await?;
                        (backlog.count, backlog.since) = (backlog.count + count, backlog.since.or(since));
                    }
                    let queued_since = tables.queued_since(conn, observer, track).await?;
                    backlog.since = backlog.since.into_iter().chain(queued_since).min();
                    let recent = recent(&minutes.remove(&track.observer).unwrap_or_default(), status.at);
                    let mut figures = tables.observer(observer, track, backlog, recent);
                    figures.refused = refused.remove(&track.id).unwrap_or_default();
                    if figures.kind == Kind::Reducer {
                        figures.reducer = Some(tables.reducer(conn, observer).await?);
                    }
                    if figures.paused
                        && audit::paused_by(conn, &figures.name).await?.as_deref() == Some(GONE_RECEIVER)
                    {
                        figures.pause_cause = Some("its receiver answered 410 Gone".to_owned());
                    }
                    // A route is served by whichever process has it, with a worker or without.
                    if observer.declared.details.is_route && !figures.served {
                        let mut names =
                            processes::alive(conn).await?.into_iter().flat_map(|process| process.names);
                        figures.served = names.any(|declared| declared.name == figures.name);
                    }
                    // A worker that cannot write has no heartbeat to say why, while messages pile up at the broker.
                    if figures.kind == Kind::Inbound && !tables.is_served(track) && figures.trouble.is_none()
                    {
                        figures.trouble = match self.engine.stalls.of(track.id) {
                            Some(cause) => Some(cause),
                            None => Store::refusal(conn).await.map(str::to_owned),
                        };
                    }
                    status.observers.push(figures);
                }
            }
        }
        Ok(status)
    }
}

struct Tables {
    observers: Vec<Registered>,
    tracks: Vec<Track>,
    lanes: Vec<Lane>,
    queues: HashMap<i64, QueueCounts>,
    heads: HashMap<String, i64>,
    workers: Vec<Worker>,
    refusals: Refusals,
    undeployed: HashMap<i64, Vec<(String, u64)>>,
    backfills: HashMap<i64, store::backfills::Record>,
    /// The tracks that this process has the code for.
    own_tracks: Vec<i64>,
}

#[derive(Default)]
struct Backlog {
    count: u64,
    estimated: bool,
    since: Option<DateTime<Utc>>,
}

impl Tables {
    /// Cursors come before queues and heads, so that an event on its way from one to the other is not missed.
    async fn read(operator: &Operator, conn: &mut Conn<'_>) -> Result<Self> {
        let mut tables = Self {
            observers: observers::all(conn).await?,
            tracks: tracks::all(conn).await?,
            lanes: lanes::all(conn).await?,
            queues: counts::by_track(conn).await?,
            heads: numbering::heads(conn).await?,
            workers: workers::alive(conn).await?,
            refusals: unsent::refusals(conn).await?,
            undeployed: HashMap::new(),
            backfills: HashMap::new(),
            own_tracks: Vec::new(),
        };
        tables.own_tracks =
            tables.tracks.iter().filter(|track| operator.has_code(track)).map(|track| track.id).collect();
        if tables.tracks.iter().any(|track| track.ends_at.is_some()) {
            tables.backfills = store::backfills::all(conn).await?;
        }
        if tables.queues.values().any(|queue| queue.failed > 0) {
            tables.undeployed = undeployed::by_track(conn).await?;
        }
        Ok(tables)
    }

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
            figures::backlog(conn, &observer.declared.sequence, track, (cursor, until)).await?;
        // Only a worker knows which lane an event is in, so lanes that are apart count by their mean lag.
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
            _ => figures::queued_since(conn, &observer.declared.sequence, track.id).await,
        }
    }

    fn observer(
        &self,
        observer: &Registered,
        track: &Track,
        backlog: Backlog,
        recent: Recent,
    ) -> ObserverStatus {
        let Registered { declared, paused, switch, .. } = observer;
        let own_tracks = || self.tracks.iter().filter(|other| other.observer == declared.name);
        // Backfills leave their messages in the same journal.
        let counted = || own_tracks().filter(|other| other.id == track.id || declared.kind != Kind::Reducer);
        let queues: Vec<_> = counted().map(|track| self.queue(track)).collect();
        let undeployed = || counted().filter_map(|track| self.undeployed.get(&track.id)).flatten();
        let count = |state: fn(&QueueCounts) -> u64| queues.iter().map(state).sum::<u64>();
        let tally = self.tally(track);
        let (backfill, last_backfill) = self.backfills(&declared.name);

        record!(ObserverStatus {
            name: declared.name.clone(),
            kind: declared.kind,
            sequence: declared.details.appends_to.as_ref().unwrap_or(&declared.sequence).clone(),
            events: if declared.kind == Kind::Inbound { Vec::new() } else { track.events.0.clone() },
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
            skipped: tally.skipped.unsigned_abs(),
            failures: tally.failures.unsigned_abs(),
            runs: tally.runs.unsigned_abs(),
            run_micros: tally.run_micros.unsigned_abs(),
            recent,
            waiting_since: backlog.since,
            trouble: counted()
                .filter(|other| other.role != Role::Backfilled || other.has_work_queued)
                .find_map(|track| self.trouble(track)),
            refused: Vec::new(),
            backfill,
            last_backfill,
            handler: declared.mode.map(|default| record!(HandlerStatus {
                mode: switch.as_ref().map_or(default, |switch| switch.mode),
                declared: default,
                switch: switch.clone(),
                sync_obstacle: declared.sync_obstacle.clone(),
                inline: tally.inline.unsigned_abs(),
            })),
            reducer: None,
        })
    }

    fn sequences(&self) -> Vec<SequenceStatus> {
        let used = self.heads.iter().filter(|(_, head)| **head > 0);
        let mut all: Vec<_> =
            used.map(|(name, head)| record!(SequenceStatus { name: name.clone(), head: *head })).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn track(&self, id: i64) -> Option<&Track> {
        self.tracks.iter().find(|track| track.id == id)
    }

    /// What a dead worker left on record is no news.
    fn trouble(&self, track: &Track) -> Option<String> {
        let recorded = self.lanes_of(track).find_map(|lane| lane.trouble.clone());
        recorded.filter(|_| self.is_served(track)).or_else(|| self.stall(track))
    }

    /// What a worker's heartbeat says of the track, or of all its lanes if it has one of the track's or none has.
    fn stall(&self, track: &Track) -> Option<String> {
        let is_concerned = |worker: &Worker| {
            let holds = |lane: &Lane| lane.worker.as_ref().is_none_or(|id| *id == worker.id);
            worker.can_run(track) && self.lanes_of(track).any(holds)
        };
        let stalls =
            self.workers.iter().flat_map(|worker| worker.stalls.iter().map(move |stall| (worker, stall)));
        let mut own =
            stalls.filter(|(worker, stall)| stall.track.map_or(is_concerned(worker), |id| id == track.id));
        own.next().map(|(_, stall)| stall.cause.clone())
    }

    fn lanes_of(&self, track: &Track) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.track == track.id)
    }

    fn cursor(&self, track: &Track) -> i64 {
        self.lanes_of(track).map(|lane| lane.cursor).min().unwrap_or(0)
    }

    fn tally(&self, track: &Track) -> Tally {
        self.lanes_of(track).map(|lane| lane.tally).sum()
    }

    fn queue(&self, track: &Track) -> QueueCounts {
        self.queues.get(&track.id).copied().unwrap_or_default()
    }

    fn head(&self, observer: &Registered) -> i64 {
        self.heads.get(&observer.declared.sequence).copied().unwrap_or(0)
    }

    fn is_served(&self, track: &Track) -> bool {
        self.workers.iter().any(|worker| worker.can_run(track))
    }
}
