//! Records the errors and waits that keep this process's lanes from going on. The worker's heartbeat carries them,
//! since a lane that cannot write its checkpoint may be just as unable to write the reason.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::worker::workers::Stall;
use crate::{Error, names::excerpt};

/// An activity's error is shown only once the activity has been failing for this long.
const MIN_ERROR_DURATION: Duration = Duration::from_secs(1);
const CAUSE_BYTES: usize = 2000;

/// All of this process's [`StallWatch`]es.
#[derive(Default)]
pub(crate) struct Stalls(Mutex<Vec<Weak<WatchState>>>);

/// Follows one activity that is done again and again. What it has noted is shown until it is cleared or dropped.
pub(crate) struct StallWatch(Arc<WatchState>);

struct WatchState {
    track: Option<i64>,
    /// What the worker is trying to do, in words that follow "cannot".
    activity: &'static str,
    /// When the activity was first tried since its last success, and its latest error.
    state: Mutex<Option<(Instant, Option<String>)>>,
}

impl Stalls {
    /// Starts to watch an activity. With no track, the activity is one that all of the worker's lanes need.
    pub(crate) fn watch(&self, track: Option<i64>, activity: &'static str) -> StallWatch {
        let slot = Arc::new(WatchState { track, activity, state: Mutex::default() });
        self.0.lock().push(Arc::downgrade(&slot));
        StallWatch(slot)
    }

    /// Returns the cause of an activity that keeps failing in this process, for this track or for all tracks.
    pub(crate) fn of(&self, track: i64) -> Option<String> {
        let mut stalls = self.current(Duration::MAX).into_iter();
        stalls.find(|stall| stall.track.is_none_or(|id| id == track)).map(|stall| stall.cause)
    }

    /// Returns the activities that keep failing, and those that have had no answer for as long as `answer_timeout`.
    pub(crate) fn current(&self, answer_timeout: Duration) -> Vec<Stall> {
        let mut slots = self.0.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        let stall = |slot: Arc<WatchState>| {
            let cause = match slot.state.lock().as_ref()? {
                (since, Some(error)) if since.elapsed() >= MIN_ERROR_DURATION => error.clone(),
                (since, None) if since.elapsed() >= answer_timeout => {
                    "the database has not answered, and may be waiting for a lock".to_owned()
                }
                _ => return None,
            };
            Some(Stall { track: slot.track, cause: format!("its worker cannot {}: {cause}", slot.activity) })
        };
        slots.iter().filter_map(Weak::upgrade).filter_map(stall).collect()
    }
}

impl StallWatch {
    /// Notes that a try has begun, so that one which never ends is shown too.
    pub(crate) fn begin(&self) {
        self.0.state.lock().get_or_insert_with(|| (Instant::now(), None));
    }

    /// Notes the outcome of a try. A success clears all that was noted.
    pub(crate) fn note(&self, error: Option<&Error>) {
        let mut state = self.0.state.lock();
        *state = error.map(|error| {
            let since = state.as_ref().map_or_else(Instant::now, |(since, _)| *since);
            (since, Some(excerpt(&error.to_string(), CAUSE_BYTES)))
        });
    }
}
