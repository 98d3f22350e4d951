//! Decides which worker should run which lane. Every worker works out the same answer from the same rows, so there is
//! no leader.

use std::collections::HashMap;

use ensue_model::Kind;

use super::workers::{self, Worker};
use crate::{
    Result,
    db::Conn,
    runtime::{
        definitions, keyings,
        lanes::{self, Lane},
        queue::undeployed,
        registry::observers::{self, Registered},
        tracks::{self, Track, TrackRole},
    },
};

/// A copy of the rows that say what is to be run, and which workers can run it.
pub(super) struct AssignmentInputs {
    pub(super) observers: Vec<Registered>,
    pub(super) tracks: Vec<Track>,
    pub(super) lanes: Vec<Lane>,
    pub(super) workers: Vec<Worker>,
    keyings: HashMap<i64, String>,
    /// For each lane, the types of the messages that wait for another release and for nothing else.
    undeployed: HashMap<i64, Vec<String>>,
}

/// How a track's events are divided among its lanes.
#[derive(Clone, Copy)]
pub(super) struct LaneLayout<'a> {
    pub(super) count: u32,
    pub(super) keying: Option<&'a str>,
}

/// One lane, with the worker that should run it and the orders that it should run under.
pub(crate) struct Assignment<'a> {
    pub(super) kind: Kind,
    pub(crate) track: &'a Track,
    pub(crate) lane: &'a Lane,
    pub(super) worker: Option<&'a str>,
    pub(crate) paused: bool,
    pub(super) ceiling: Option<i64>,
}

impl AssignmentInputs {
    pub(super) async fn read(conn: &mut Conn<'_>) -> Result<Self> {
        let mut inputs = Self {
            observers: observers::all(conn).await?,
            tracks: tracks::all(conn).await?,
            lanes: lanes::all(conn).await?,
            workers: workers::alive(conn).await?,
            keyings: HashMap::new(),
            undeployed: HashMap::new(),
        };
        // The keyings and the undeployed messages are read only where they can make a difference.
        let has_lanes = |one: &Registered| one.declared.lanes > 1;
        if inputs.observers.iter().any(has_lanes) || inputs.lanes.iter().any(|lane| lane.share.out_of > 1) {
            inputs.keyings = keyings::all(conn).await?;
        }
        let is_contested = |track: &Track| {
            inputs.capable(track).count() > 1
                && !inputs.capable(track).any(|worker| has_all_code(worker, track))
        };
        if inputs.tracks.iter().any(is_contested) {
            inputs.undeployed = undeployed::by_lane(conn).await?;
        }
        Ok(inputs)
    }

    /// Assigns every lane. Each goes to the eligible worker with the fewest of that track's lanes, and among those to
    /// the one with the fewest lanes of all.
    pub(super) fn assignments(&self) -> Vec<Assignment<'_>> {
        let mut assignments = Vec::new();
        let mut loads = HashMap::<&str, usize>::new();
        for track in &self.tracks {
            let Some(observer) = self.observer(track) else { continue };
            // A track's lanes can be replaced only when they all stand at one position. So if its layout is to change,
            // each lane runs up to the furthest cursor, and is then given up.
            let target_cursor =
                self.new_layout(track).and(self.lanes_of(track).map(|lane| lane.cursor).max());
            let mut shares = HashMap::<&str, usize>::new();

            for lane in self.lanes_of(track) {
                let has_work = match track.role {
                    TrackRole::Live => target_cursor != Some(lane.cursor) || self.is_abandoned(lane),
                    TrackRole::Cold | TrackRole::Returning => true,
                    // A backfill's track is held by a cancel, which waits for the lane to be given up.
                    TrackRole::Backfilling => !track.held,
                    TrackRole::Backfilled => track.has_work_queued,
                    TrackRole::Retired | TrackRole::Dropped => false,
                };
                let capable = self.eligible(track, lane).into_iter().filter(|_| has_work);
                let worker =
                    capable.map(|worker| worker.id.as_str()).min_by_key(|id| (shares.get(id), loads.get(id)));
                if let Some(id) = worker {
                    *shares.entry(id).or_default() += 1;
                    *loads.entry(id).or_default() += 1;
                }
                let ceiling = target_cursor.or(track.ends_at);
                let paused = observer.paused || track.paused || track.held;
                assignments.push(Assignment {
                    kind: observer.declared.kind,
                    track,
                    lane,
                    worker,
                    paused,
                    ceiling,
                });
            }
        }
        assignments
    }

    /// Returns the tracks whose lanes stand at one position and have been given up, each with its new layout.
    pub(super) fn ready_to_replace(&self) -> impl Iterator<Item = (&Track, LaneLayout<'_>)> {
        let wanted = self.tracks.iter().filter_map(|track| Some((track, self.new_layout(track)?)));
        wanted.filter(|(track, _)| common_cursor(self.lanes_of(track)).is_some())
    }

    /// Whether the lane's worker is gone without having handed it over.
    pub(super) fn is_abandoned(&self, lane: &Lane) -> bool {
        lane.worker.as_ref().is_some_and(|id| self.workers.iter().all(|worker| worker.id != *id))
    }

    fn capable(&self, track: &Track) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(|worker| worker.can_run(track))
    }

    /// Returns the workers that have the code for all that the track wants, or if there are none, all the workers that
    /// can run the track. If some of these have the condition and the upcasts that are in force, it returns only those.
    /// The oldest comes first.
    fn preferred(&self, track: &Track) -> Vec<&Worker> {
        let in_force = self.observer(track).and_then(|observer| observer.declared.version_for(track));
        let in_force = in_force.map(|version| definitions::fingerprint(&version.definition));
        let is_current = |worker: &Worker| worker.filter_for(track).map(|own| own.fingerprint) == in_force;
        let rank = |worker: &Worker| (has_all_code(worker, track), is_current(worker));
        let best = self.capable(track).map(rank).max();
        self.capable(track).filter(|worker| Some(rank(worker)) == best).collect()
    }

    /// Returns the workers that a lane may go to.
    fn eligible(&self, track: &Track, lane: &Lane) -> Vec<&Worker> {
        let mut eligible = self.preferred(track);
        // Only a worker with the lanes' own keying is sure to know which lane each event belongs to.
        let agrees = |worker: &&Worker| keying_of(worker, track) == self.keying(track);
        if lane.share.out_of > 1 && self.capable(track).any(|worker| agrees(&worker)) {
            eligible.retain(agrees);
            if eligible.is_empty() {
                eligible.extend(self.capable(track).filter(agrees));
            }
        }
        // If two releases each lack an event type, they take turns. The lane goes to a worker that has the code for the
        // most types of the messages that wait in it.
        let waiting = self.undeployed.get(&lane.lease.lane).map(Vec::as_slice).unwrap_or_default();
        let runnable_types = |worker: &Worker| {
            let own = worker.filter_for(track);
            waiting.iter().filter(|event_type| own.is_some_and(|own| own.events.matches(event_type))).count()
        };
        let best = eligible.iter().map(|worker| runnable_types(worker)).max();
        eligible.retain(|worker| Some(runnable_types(worker)) == best);
        eligible
    }

    /// Returns the layout that a track is to change to, if that differs from the one it has. The keying is that of the
    /// latest worker to start, so that it changes while the old release is still there to bring the lanes to one
    /// position.
    fn new_layout(&self, track: &Track) -> Option<LaneLayout<'_>> {
        let count = self.observer(track).filter(|_| track.role == TrackRole::Live)?.declared.lanes;
        let stored = self.keying(track);
        let keying = self.preferred(track).last().and_then(|worker| keying_of(worker, track)).or(stored);
        let differs = self.lanes_of(track).count() != count as usize || count > 1 && keying != stored;
        differs.then_some(LaneLayout { count, keying })
    }

    fn keying(&self, track: &Track) -> Option<&str> {
        self.keyings.get(&track.id).map(String::as_str)
    }

    fn observer(&self, track: &Track) -> Option<&Registered> {
        self.observers.iter().find(|observer| observer.declared.name == track.observer)
    }

    fn lanes_of(&self, track: &Track) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.track == track.id)
    }
}

fn has_all_code(worker: &Worker, track: &Track) -> bool {
    track.is_projection() || worker.filter_for(track).is_none_or(|own| own.events.includes(&track.events))
}

fn keying_of<'a>(worker: &'a Worker, track: &Track) -> Option<&'a str> {
    worker.filter_for(track).map(|own| own.keying.as_str())
}

/// Returns the position that all the lanes stand at, if there is one and no worker holds any of them.
pub(super) fn common_cursor<'a>(mut lanes: impl Iterator<Item = &'a Lane>) -> Option<i64> {
    let first = lanes.next().filter(|lane| lane.worker.is_none())?;
    lanes.all(|lane| lane.worker.is_none() && lane.cursor == first.cursor).then_some(first.cursor)
}
