//! Erases the timers that guards have refused, and tells a preview which handlers have had the events.

use async_trait::async_trait;
use ensue_model::{ErasurePlace, Kind};

use super::{Handlers, refused_timers};
use crate::{
    RecordedEvent, Result,
    erasing::{Erasable, ErasedForm, Eraser, ErasureScope, Findings, PLACEHOLDER},
    json::quote,
    names::DEFAULT_SEQUENCE,
};

struct HandlerEraser;

impl Erasable for Handlers {
    const ERASER: Option<&'static dyn Eraser> = Some(&HandlerEraser);
}

#[async_trait]
impl Eraser for HandlerEraser {
    fn keeps(&self, sequence: &str) -> Option<ErasurePlace> {
        sequence.ends_with(refused_timers::SEQUENCE_SUFFIX).then_some(ErasurePlace::Timers)
    }

    /// A refused timer is chosen and erased as the event that it would have been.
    fn erase_kept(&self, scope: &ErasureScope, kept: &RecordedEvent) -> Result<Option<ErasedForm>> {
        let guard = kept.meta.sequence().strip_suffix(refused_timers::SEQUENCE_SUFFIX);
        let code = scope.engine.program.observers.iter().find(|one| Some(&*one.name) == guard);
        let given = scope.order.selection.given.sequence.as_deref();
        let sequence = code.map(|code| &*code.options.sequence).or(given).unwrap_or(DEFAULT_SEQUENCE);
        let event = refused_timers::restore(kept, sequence).event;
        let Some(place) = scope.place_of(&event) else { return Ok(None) };
        let mut form = scope.erased_form(&event, place)?;
        form.event = form.event.map(|erased| {
            if erased.is_wholly_erased() {
                return kept.wholly_erased();
            }
            // The guard's reason may quote the event.
            let mut erased = kept.with_erased_fields(erased.data);
            let cause = kept.meta.attribute::<String>(refused_timers::CAUSE).map(|_| quote(PLACEHOLDER));
            erased.meta.set_attribute(refused_timers::CAUSE, cause.as_deref());
            erased
        });
        Ok(Some(form))
    }

    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        let names = scope.readers(Kind::Handler).await?.into_iter().map(|(name, _)| format!("`{name}`"));
        if let Some(names) = names.reduce(|all, next| format!("{all}, {next}")) {
            findings
                .out_of_reach
                .push(format!("Whatever these handlers have written or sent stays as it is: {names}."));
        }
        Ok(())
    }
}
