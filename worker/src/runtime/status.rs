//! The copy of the kernel's tables that one status is read from. Each feature works out its own figures from this copy.

use std::collections::HashMap;

use ensue_model::{Kind, ObserverStatus, Status};

use super::{
    lanes::{self, Lane, Tally},
    queue::{
        counts::{self, QueueCounts},
        undeployed,
    },
    registry::observers::{self, Registered},
    tracks::{self, Track},
    worker::workers::{self, Worker},
};
use crate::{Result, db::Conn, log::numbering};

pub(crate) struct StatusSnapshot {
    pub(crate) observers: Vec<Registered>,
    pub(crate) tracks: Vec<Track>,
    lanes: Vec<Lane>,
    queues: HashMap<i64, QueueCounts>,
    pub(crate) heads: HashMap<String, i64>,
    pub(crate) workers: Vec<Worker>,
    /// For each track, the types of the messages that wait for another release, each with their count.
    pub(crate) undeployed: HashMap<i64, Vec<(String, u64)>>,
    /// Whether features must count everything, however long that takes.
    pub(crate) is_exact: bool,
    /// For each track, how many erased events it has passed over.
    pub(crate) erased: HashMap<i64, u64>,
}

impl StatusSnapshot {
    /// Reads the tables. Cursors are read before queues and heads, so that an event is not missed if a checkpoint moves
    /// it into the queue meanwhile.
    pub(crate) async fn read(conn: &mut Conn<'_>) -> Result<Self> {
        let mut snapshot = Self {
            observers: observers::all(conn).await?,
            tracks: tracks::all(conn).await?,
            lanes: lanes::all(conn).await?,
            queues: counts::by_track(conn).await?,
            heads: numbering::heads(conn).await?,
            workers: workers::alive(conn).await?,
            undeployed: HashMap::new(),
            is_exact: false,
            erased: super::erased::by_track(conn).await?,
        };
        if snapshot.queues.values().any(|queue| queue.failed > 0) {
            snapshot.undeployed = undeployed::by_track(conn).await?;
        }
        Ok(snapshot)
    }

    /// Returns the names of one kind, each with its live track.
    pub(crate) fn of_kind(&self, kind: Kind) -> Vec<(&Registered, &Track)> {
        let own = self.observers.iter().filter(|one| one.declared.kind == kind);
        own.filter_map(|one| Some((one, self.track(one.live_track)?))).collect()
    }

    /// Returns the names of one kind, each with its live track and with its figures in the status, for a feature to add
    /// to.
    pub(crate) fn with_figures<'a>(
        &self,
        kind: Kind,
        status: &'a mut Status,
    ) -> Vec<(&Registered, &Track, &'a mut ObserverStatus)> {
        let figures = status.observers.iter_mut().filter(|figures| figures.kind == kind);
        let with_rows = figures.filter_map(|figures| {
            let registered = self.observers.iter().find(|one| one.declared.name == figures.name)?;
            Some((registered, self.track(registered.live_track)?, figures))
        });
        with_rows.collect()
    }

    pub(crate) fn track(&self, id: i64) -> Option<&Track> {
        self.tracks.iter().find(|track| track.id == id)
    }

    /// Returns what keeps a track from going on. The trouble in a lane's row counts only while a live worker can run
    /// the track, since what a dead worker left there is out of date.
    pub(crate) fn trouble(&self, track: &Track) -> Option<String> {
        let recorded = self.lanes_of(track).find_map(|lane| lane.trouble.clone());
        recorded.filter(|_| self.is_served(track)).or_else(|| self.stall(track))
    }

    /// Returns the cause of a stall that a worker's heartbeat reports for the track. A stall of a whole worker counts
    /// too, if that worker can run the track, and one of the track's lanes is either that worker's or free.
    pub(crate) fn stall(&self, track: &Track) -> Option<String> {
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

    pub(crate) fn lanes_of(&self, track: &Track) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.track == track.id)
    }

    pub(crate) fn cursor(&self, track: &Track) -> i64 {
        self.lanes_of(track).map(|lane| lane.cursor).min().unwrap_or(0)
    }

    pub(crate) fn tally(&self, track: &Track) -> Tally {
        self.lanes_of(track).map(|lane| lane.tally).sum()
    }

    pub(crate) fn queue(&self, track: &Track) -> QueueCounts {
        self.queues.get(&track.id).copied().unwrap_or_default()
    }

    pub(crate) fn head(&self, observer: &Registered) -> i64 {
        self.heads.get(&observer.declared.sequence).copied().unwrap_or(0)
    }

    /// Whether any live worker can run the track.
    pub(crate) fn is_served(&self, track: &Track) -> bool {
        self.workers.iter().any(|worker| worker.can_run(track))
    }
}
