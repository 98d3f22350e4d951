//! What a feature needs in order to erase its own copies of events. The feature `erasure` puts those parts in order.
//!
//! The [`ErasureScope`] of an erasure is the events that it has chosen, and the values that it has taken out of them. A preview
//! adds to [`Findings`]. The erasure itself is done in [`Turn`]s, each of which may be cut short and done again.

mod chosen;
mod fields;
mod findings;
mod hold;
mod order;
mod quotes;
pub(crate) mod rows;
mod scope;
mod selection;
mod turn;
mod values;

use async_trait::async_trait;
use ensue_model::ErasurePlace;

pub(crate) use self::{
    chosen::Chosen,
    fields::replace_field,
    findings::{Deletion, Findings, KeyEffect, Places, list_first, list_keys},
    hold::Hold,
    order::CompiledOrder,
    quotes::QuotingColumn,
    scope::{ErasedForm, ErasureScope},
    selection::{CompiledSelection, Match},
    turn::Turn,
    values::{ErasedValues, PLACEHOLDER},
};
use crate::{RecordedEvent, Result, runtime::Feature};

/// Says how a feature's copies of events' data are erased. The builder takes no feature that lacks this.
pub(crate) trait Erasable: Feature {
    /// This is `None` only for a feature that neither stores nor passes on anything of an event's data.
    const ERASER: Option<&'static dyn Eraser>;
}

/// One feature's part in an erasure. It acts on every program's names, whether or not this program has their code.
#[async_trait]
pub(crate) trait Eraser: Send + Sync {
    /// Chooses the events that the feature stores outside the log.
    async fn choose(&self, _: &mut ErasureScope) -> Result<()> {
        Ok(())
    }

    /// If the feature keeps its own records as the events of this sequence, returns the place that they count as.
    fn keeps(&self, _sequence: &str) -> Option<ErasurePlace> {
        None
    }

    /// Returns an event of such a sequence as the erasure leaves it, or `None` if the erasure does not concern it.
    fn erase_kept(&self, _: &ErasureScope, _: &RecordedEvent) -> Result<Option<ErasedForm>> {
        Ok(None)
    }

    /// Lists the feature's columns of free text, which may quote an erased value.
    fn quoting_columns(&self) -> &'static [QuotingColumn] {
        &[]
    }

    /// Says what [`erase`](Self::erase) would do, and what it cannot reach. It must not write to the database. If it
    /// chooses further events that a reducer reads, every feature is asked again.
    async fn preview(&self, _: &mut ErasureScope, _: &mut Findings) -> Result<()> {
        Ok(())
    }

    /// Erases what the feature has made of the chosen events, which have been erased in the log by now. It is called
    /// again and again, until it is done and no feature chooses further events.
    async fn erase(&self, _: &mut Turn<'_>) -> Result<ErasureOutcome> {
        Ok(ErasureOutcome::Done)
    }
}

/// How a part of an erasure has ended.
#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) enum ErasureOutcome {
    Done,
    /// The part must be tried again later, or by another process, for this reason.
    Waits(String),
}

impl ErasureOutcome {
    /// Returns the first reason to wait, if there is one.
    pub(crate) fn and(self, next: Self) -> Self {
        if self == Self::Done { next } else { self }
    }
}
