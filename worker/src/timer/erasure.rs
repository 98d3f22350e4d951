//! Chooses and erases the events of pending timers, by the same rules as those in the log.

use std::time::Duration;

use async_trait::async_trait;
use ensue_model::ErasurePlace;

use super::{Timers, queries::due};
use crate::{
    Result,
    db::statement_limit::limit_lock_waits,
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Turn},
};

/// Operators' actions wait behind the erasure, so it does not wait long for a timer that an application has locked.
const LOCK_WAIT: Duration = Duration::from_millis(500);

struct TimerEraser;

impl Erasable for Timers {
    const ERASER: Option<&'static dyn Eraser> = Some(&TimerEraser);
}

#[async_trait]
impl Eraser for TimerEraser {
    async fn choose(&self, scope: &mut ErasureScope) -> Result<()> {
        let (engine, mut after) = (scope.engine.clone(), 0);
        loop {
            let page = due::page(&mut engine.store.connect().await?, after).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.serial;
            scope.consider(&page)?;
        }
    }

    /// A timer that fires before it is erased here is found in the log by the next search.
    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (engine, mut after) = (turn.scope.engine.clone(), 0);
        if turn.scope.chosen.iter().all(|one| one.position.is_some()) {
            return Ok(ErasureOutcome::Done);
        }
        loop {
            let page = due::page(&mut engine.store.connect().await?, after).await?;
            let Some(last) = page.last() else { return Ok(ErasureOutcome::Done) };
            after = last.serial;
            // Each timer has a transaction of its own, since an application may hold one and wait for another.
            for timer in &page {
                if turn.scope.previewed(timer)?.is_none() {
                    continue;
                }
                let mut conn = turn.hold.begin().await?;
                limit_lock_waits(&mut conn, LOCK_WAIT).await?;
                if let Some(current) = due::lock_one(&mut conn, timer.serial).await?
                    && let Some(erased) = turn.scope.previewed(&current.event)?
                {
                    due::replace_data(&mut conn, timer.serial, &erased).await?;
                    turn.count(ErasurePlace::Timers, None, 1);
                }
                turn.commit(conn).await?;
            }
        }
    }
}
