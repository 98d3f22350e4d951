//! What an erasure covers: the rules by which it chooses events, and the form that it leaves each of them in.

use std::{collections::BTreeSet, sync::Arc};

use chrono::{DateTime, Utc};
use ensue_model::ErasurePlace;

use super::{CompiledOrder, ErasedValues, Eraser, Match, chosen::ChosenEvents};
use crate::{RecordedEvent, Result, event::FIRED_BY, runtime::Engine};

pub(crate) struct ErasureScope {
    pub(crate) engine: Arc<Engine>,
    pub(crate) erasers: Vec<&'static dyn Eraser>,
    pub(crate) order: CompiledOrder,
    /// When the preview was made. An event that is recorded later is a new fact, and is chosen only if it comes from one
    /// that is. This is `None` until the preview has read the timers.
    pub(crate) cutoff: Option<DateTime<Utc>>,
    /// A later cutoff for the log's events: the time at which the chosen rejected messages were erased. Until then a retry
    /// may admit one of them, and its event has nothing that names the message.
    pub(crate) late_cutoff: Option<DateTime<Utc>>,
    pub(crate) chosen: ChosenEvents,
    pub(crate) values: ErasedValues,
    /// The order's fields that a chosen event has been seen to have.
    pub(crate) found_fields: BTreeSet<String>,
}

/// What an erasure makes of one event.
#[derive(Default)]
pub(crate) struct ErasedForm {
    /// The event as it is to be stored, or `None` if it has nothing to erase.
    pub(crate) event: Option<RecordedEvent>,
    /// The values that are taken out, as JSON.
    pub(crate) values: Vec<String>,
    /// The order's fields that the event has.
    pub(crate) fields: Vec<String>,
}

impl ErasedForm {
    /// Erases all of an event's data.
    pub(crate) fn whole(stored: &RecordedEvent) -> Self {
        let event = (!stored.is_wholly_erased()).then(|| stored.wholly_erased());
        Self { event, values: Vec::from_iter(stored.data.clone()), fields: Vec::new() }
    }
}

impl ErasureScope {
    pub(crate) fn new(engine: Arc<Engine>, erasers: Vec<&'static dyn Eraser>, order: CompiledOrder) -> Self {
        let (chosen, values, found_fields) = Default::default();
        Self { engine, erasers, order, cutoff: None, late_cutoff: None, chosen, values, found_fields }
    }

    /// Returns the place that one of the application's events is chosen for, if it is chosen.
    pub(crate) fn place_of(&self, stored: &RecordedEvent) -> Option<ErasurePlace> {
        let (meta, selection) = (&stored.meta, &self.order.selection);
        if let Some(known) = self.chosen.get(meta) {
            return Some(known.place);
        }
        let is_follow_up = self.chosen.has_cause_of(meta);
        let is_in_time = self.cutoff.is_none_or(|cutoff| meta.recorded_at() <= cutoff)
            || meta.position().is_some()
                && self.late_cutoff.is_some_and(|cutoff| meta.recorded_at() <= cutoff);
        if (is_follow_up || is_in_time)
            && selection.covers(meta.sequence())
            && selection.test(stored) == Match::Yes
        {
            return Some(ErasurePlace::Events);
        }
        // A timer rule copies its cause's data, so its event is Ensue's own copy, and needs no option.
        let is_taken =
            is_follow_up && (self.order.given.follow_ups || meta.attribute::<String>(FIRED_BY).is_some());
        is_taken.then_some(ErasurePlace::FollowUps)
    }

    /// Returns the eraser of the feature that keeps its records in a sequence, with the place that those count as.
    pub(crate) fn keeper_of(&self, sequence: &str) -> Option<(&'static dyn Eraser, ErasurePlace)> {
        self.erasers.iter().find_map(|eraser| Some((*eraser, eraser.keeps(sequence)?)))
    }

    pub(crate) fn erased_form(&self, stored: &RecordedEvent, place: ErasurePlace) -> Result<ErasedForm> {
        match place {
            ErasurePlace::Events => self.order.apply(stored),
            // Unless follow-ups are taken in, this is a timer rule's copy of a chosen event, and is erased just like that.
            ErasurePlace::FollowUps if !self.order.given.follow_ups => self.order.apply(stored),
            // A follow-up has fields of its own, so the erased values are looked for in all of them.
            ErasurePlace::FollowUps => {
                let mut form = self.order.apply(stored)?;
                let data = form.event.as_ref().unwrap_or(stored).json();
                if let Some(scrubbed) = data.and_then(|json| self.values.scrub_json(json, &[])) {
                    form.event = Some(stored.with_erased_fields(Some(scrubbed)));
                }
                Ok(form)
            }
            // A model has much that was not erased, so its values are not looked for elsewhere.
            ErasurePlace::SinkEvents => Ok(ErasedForm { values: Vec::new(), ..ErasedForm::whole(stored) }),
            _ => match self.keeper_of(stored.meta.sequence()) {
                Some((keeper, _)) => Ok(keeper.erase_kept(self, stored)?.unwrap_or_default()),
                None => {
                    let scrubbed = stored.json().and_then(|json| self.values.scrub_json(json, &[]));
                    let event = scrubbed.map(|json| stored.with_erased_fields(Some(json)));
                    Ok(ErasedForm { event, ..ErasedForm::default() })
                }
            },
        }
    }

    /// Returns an event as a preview expects it to be after the erasure, unless it stays as it is.
    pub(crate) fn previewed(&self, stored: &RecordedEvent) -> Result<Option<RecordedEvent>> {
        let Some(chosen) = self.chosen.get(&stored.meta) else { return Ok(None) };
        Ok(self.erased_form(stored, chosen.place)?.event)
    }

    /// Chooses those of the application's events or timers that the rules say to.
    pub(crate) fn consider(&mut self, events: &[RecordedEvent]) -> Result<()> {
        // A chosen timer that has fired is looked at again, since it may have fired before it was erased.
        let is_new = |event: &&RecordedEvent| {
            self.chosen
                .get(&event.meta)
                .is_none_or(|known| known.position.is_none() && event.meta.position().is_some())
        };
        let new = Vec::from_iter(
            events.iter().filter(is_new).filter_map(|event| Some((event, self.place_of(event)?))),
        );
        self.choose(&new)
    }

    /// Chooses events, each for a place.
    pub(crate) fn choose(&mut self, events: &[(&RecordedEvent, ErasurePlace)]) -> Result<()> {
        // All the forms are made first, because each new value makes the next search for values start afresh.
        let forms = events.iter().map(|(event, place)| self.erased_form(event, *place));
        for ((event, place), form) in events.iter().zip(forms.collect::<Result<Vec<_>>>()?) {
            let was_erased = self.chosen.get(&event.meta).is_some_and(|known| known.is_erased());
            self.chosen.put(&event.meta, *place, was_erased || form.event.is_some());
            self.add_values(form);
        }
        Ok(())
    }

    /// Chooses an event because of an operator's edit of it, which has this erased form.
    pub(crate) fn choose_for_edit(
        &mut self,
        stored: &RecordedEvent,
        place: ErasurePlace,
        edit: ErasedForm,
    ) -> Result<()> {
        let own = self.erased_form(stored, place)?;
        self.chosen.put(&stored.meta, place, true);
        [own, edit].into_iter().for_each(|form| self.add_values(form));
        Ok(())
    }

    fn add_values(&mut self, form: ErasedForm) {
        form.values.iter().for_each(|json| self.values.add(json));
        self.found_fields.extend(form.fields);
    }
}
