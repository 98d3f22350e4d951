//! Carries out the swaps and rollbacks that operators have left for when a generation has caught up.

use std::{collections::HashMap, sync::Arc};

use tokio::task::{AbortHandle, JoinSet};

use super::balance::Assignment;
use crate::{Error, Operator, engine::Engine};

#[derive(Default)]
pub(super) struct Promotions {
    by_track: HashMap<i64, AbortHandle>,
    tasks: JoinSet<()>,
}

impl Promotions {
    /// For a lane that this worker holds. One that does not go through is tried again in a later round.
    pub(super) fn consider(&mut self, engine: &Arc<Engine>, assignment: &Assignment<'_>) {
        while self.tasks.try_join_next().is_some() {}
        self.by_track.retain(|_, task| !task.is_finished());

        let (track, ready) = (assignment.track, assignment.lane.caught_up && !assignment.paused);
        let Some(order) = track.promotion.as_ref().filter(|_| ready) else { return };
        self.by_track.entry(track.id).or_insert_with(|| {
            let (operator, track) = (Operator::new(engine.clone()).by(&order.by), track.clone());
            self.tasks.spawn(async move {
                match operator.promote(&track, None).await {
                    // The status shows what it waits for.
                    Ok(()) | Err(Error::Unconfirmed(_)) => {}
                    Err(error) => operator.engine.trouble.report(&track.observer, &error),
                }
            })
        });
    }
}
