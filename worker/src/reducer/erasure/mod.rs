//! Folds again, in every generation, the models that erased events have gone into.

mod comparison;
mod effects;
mod folding;
mod generation;
mod keys;
mod pages;
mod preview;

use async_trait::async_trait;

pub(crate) use self::folding::is_done;
use self::generation::ErasedGeneration;
use super::Reducers;
use crate::{
    Operator, Result,
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Findings, Turn},
};

struct ReducerEraser;

impl Erasable for Reducers {
    const ERASER: Option<&'static dyn Eraser> = Some(&ReducerEraser);
}

#[async_trait]
impl Eraser for ReducerEraser {
    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        preview::all(scope, findings).await
    }

    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (engine, mut outcome) = (turn.scope.engine.clone(), ErasureOutcome::Done);
        for generation in ErasedGeneration::all(&engine).await? {
            outcome = outcome.and(folding::erase(turn, &generation).await?);
        }
        // A dropped generation keeps its models until this has run.
        Operator::new(engine).delete_dropped().await.map(|()| outcome)
    }
}
