//! Chooses and erases the events of pending timers, by the same rules as those in the log.

use std::time::Duration;

use async_trait::async_trait;
use ensue_model::ErasurePlace;

use super::{Timers, queries::due};
use crate::{
    Result,
    db::statement_limit::limit_lock_waits,
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Findings, Turn},
    runtime::operator::confirmation::counted,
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

    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        if !has_chosen_timers(scope) {
            return Ok(());
        }
        let (conn, mut after, mut in_names) = (&mut scope.engine.store.connect().await?, 0, 0);
        loop {
            let mut page = due::page(conn, after).await?;
            let Some(last) = page.last() else { break };
            after = last.serial;
            page.retain(|timer| scope.chosen.get(&timer.meta).is_some());
            let names = due::names(conn, page.iter().map(|timer| timer.serial)).await?;
            in_names += names.iter().filter(|name| scope.values.is_in(name)).count() as u64;
            page.into_iter().try_for_each(|timer| findings.note_holders(scope, timer))?;
        }
        if in_names > 0 {
            findings.out_of_reach.push(format!(
                "An erased value stays in the name of {}, until that fires or is cancelled.",
                counted(in_names, "timer")
            ));
        }
        Ok(())
    }

    /// A timer that fires before it is erased here is found in the log by the next search.
    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (engine, mut after) = (turn.scope.engine.clone(), 0);
        if !has_chosen_timers(&turn.scope) {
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

fn has_chosen_timers(scope: &ErasureScope) -> bool {
    scope.chosen.iter().any(|one| one.position.is_none())
}
