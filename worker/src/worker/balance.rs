//! Who should run which lane. Every worker works out the same answer from the same rows, so none is in charge.

use std::collections::HashMap;

use crate::{
    Result,
    store::{
        Conn,
        lanes::{self, Lane},
        observers::{self, Registered},
        tracks::{self, Role, Track},
        workers::{self, Worker},
    },
};

/// What the database says is to be run, and by whom it can be.
pub(super) struct Survey {
    pub(super) observers: Vec<Registered>,
    pub(super) tracks: Vec<Track>,
    pub(super) lanes: Vec<Lane>,
    pub(super) workers: Vec<Worker>,
}

pub(super) struct Assignment<'a> {
    pub(super) track: &'a Track,
    pub(super) lane: &'a Lane,
    pub(super) worker: Option<&'a str>,
    pub(super) paused: bool,
    pub(super) ceiling: Option<i64>,
}

impl Survey {
    pub(super) async fn take(conn: &mut Conn<'_>) -> Result<Self> {
        Ok(Self {
            observers: observers::all(conn).await?,
            tracks: tracks::all(conn).await?,
            lanes: lanes::all(conn).await?,
            workers: workers::alive(conn).await?,
        })
    }

    /// Each lane goes to the able worker with the fewest of that track's lanes, and then with the fewest of all.
    pub(super) fn assignments(&self) -> Vec<Assignment<'_>> {
        let mut assignments = Vec::new();
        let mut loads = HashMap::<&str, usize>::new();
        for track in &self.tracks {
            let Some(observer) = self.observer(track) else { continue };
            // Lanes can be replaced only when they stand at one position, so the others come up to the leader.
            let meeting_point =
                self.wanted_lanes(track).and(self.lanes_of(track).map(|lane| lane.cursor).max());
            let mut shares = HashMap::<&str, usize>::new();

            for lane in self.lanes_of(track) {
                let has_work = match track.role {
                    Role::Live => meeting_point != Some(lane.cursor) || self.is_abandoned(lane),
                    Role::Cold | Role::Returning | Role::Backfilling => true,
                    Role::Backfilled => track.has_work_queued,
                    Role::Retired | Role::Dropped => false,
                };
                let able = self.workers.iter().filter(|worker| has_work && worker.can_run(track));
                let worker =
                    able.map(|worker| worker.id.as_str()).min_by_key(|id| (shares.get(id), loads.get(id)));
                if let Some(id) = worker {
                    *shares.entry(id).or_default() += 1;
                    *loads.entry(id).or_default() += 1;
                }
                let ceiling = meeting_point.or(track.ends_at);
                let paused = observer.paused || track.paused || track.held;
                assignments.push(Assignment { track, lane, worker, paused, ceiling });
            }
        }
        assignments
    }

    /// The tracks whose lanes have met and been given up, with the count to replace them by.
    pub(super) fn ready_to_resize(&self) -> impl Iterator<Item = (&Track, u32)> {
        let wanted = self.tracks.iter().filter_map(|track| Some((track, self.wanted_lanes(track)?)));
        wanted.filter(|(track, _)| have_met(self.lanes_of(track)).is_some())
    }

    /// Whether the lane's worker is gone without having handed it over.
    pub(super) fn is_abandoned(&self, lane: &Lane) -> bool {
        lane.worker.as_ref().is_some_and(|id| self.workers.iter().all(|worker| worker.id != *id))
    }

    fn wanted_lanes(&self, track: &Track) -> Option<u32> {
        let wanted = self.observer(track)?.declared.lanes;
        (track.role == Role::Live && self.lanes_of(track).count() != wanted as usize).then_some(wanted)
    }

    fn observer(&self, track: &Track) -> Option<&Registered> {
        self.observers.iter().find(|observer| observer.declared.name == track.observer)
    }

    fn lanes_of(&self, track: &Track) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| lane.track == track.id)
    }
}

/// The one position that the lanes stand at, if they do and no worker has any of them.
pub(super) fn have_met<'a>(mut lanes: impl Iterator<Item = &'a Lane>) -> Option<i64> {
    let first = lanes.next().filter(|lane| lane.worker.is_none())?;
    lanes.all(|lane| lane.worker.is_none() && lane.cursor == first.cursor).then_some(first.cursor)
}
