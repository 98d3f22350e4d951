//! The tasks that features ask a worker to run beside its lanes, at most one for each track.

use std::{collections::HashMap, sync::Arc};

use tokio::task::{AbortHandle, JoinSet};

use super::balance::Assignment;
use crate::runtime::Engine;

#[derive(Default)]
pub(super) struct SideTasks {
    by_track: HashMap<i64, AbortHandle>,
    tasks: JoinSet<()>,
}

impl SideTasks {
    /// Starts the task, if any, that the feature has for a lane which this worker holds.
    pub(super) fn consider(&mut self, engine: &Arc<Engine>, assignment: &Assignment<'_>) {
        while self.tasks.try_join_next().is_some() {}
        self.by_track.retain(|_, task| !task.is_finished());

        if !self.by_track.contains_key(&assignment.track.id)
            && let Some(task) = engine.program.feature_of(assignment.kind).side_task(engine, assignment)
        {
            self.by_track.insert(assignment.track.id, self.tasks.spawn(task));
        }
    }
}
