//! Decides which events a lane reads, and handles those that only another release of the program has code for.
//!
//! Such an event is read like any other, and so keeps its place among those of its key. When its turn comes it goes
//! to the journal, and a lane that has the code takes it from there.

use std::{collections::HashSet, sync::Arc, time::Duration};

use ensue_model::FailureClass;

use crate::{
    Error, Failure, RecordedEvent, Result,
    filter::Filter,
    key::Key,
    runtime::{
        BatchResult, LaneContext, Message, Observer, OtherSelector, RunOutcome, Selected,
        definitions::{self, ReplacedVersion},
        keyings,
        lanes::{Lane, Share},
        observer::keying::EarlierKeying,
        queue::{checkpoint::Checkpoint, undeployed},
        registry::observers::{self, Version},
        track_plan::{self, TrackPlan},
        tracks::TrackRole,
        wants::{self, Wants},
    },
    selector::Selector,
};

/// Which events the releases want of a lane's track.
#[derive(Default)]
pub(super) struct Wanted {
    wants: Wants,
    /// The patterns that are wanted now.
    open: Filter,
    /// The version in force, if its condition or its upcasts are not this release's.
    other_version: Option<Version>,
    other_selector: OtherSelector,
    /// The versions that deploys have replaced, each with the last position that it can have passed over, and with its
    /// selector.
    replaced: Vec<(i64, ReplacedVersion, Selector)>,
    /// This release's keying.
    keying: String,
    /// How an earlier release found its keys, for as long as the track's lanes are still divided by those keys.
    earlier_keying: Option<EarlierKeying>,
    /// For a backfill, which of the events between its first and last positions it covers.
    backfill: Option<TrackPlan>,
}

impl Wanted {
    /// Loads what is wanted, and makes due the waiting messages that the lane can now run or release. Returns `None`
    /// if the wants are the same as `before`.
    pub(super) async fn load(
        (observer, context, lane): (&Observer, &LaneContext, &Lane),
        before: Option<&Self>,
    ) -> Result<Option<Self>> {
        let (store, track) = (&context.engine.store, context.track.id);
        let mut conn = store.connect_for_bookkeeping().await?;
        let wants = wants::of(&mut conn, track).await?;
        // A generation's definition is stored with it, and so is the same in every release.
        let has_own_selector = !context.engine.program.feature_of(observer.kind).has_generations();
        let (mut other_version, mut replaced) = (None, Vec::new());
        if has_own_selector && context.track.role == TrackRole::Live {
            let registered = observers::all(&mut conn).await?.into_iter().find(|one| one.live_track == track);
            let in_force = registered.and_then(|one| one.declared.versions.into_iter().next());
            other_version = in_force.filter(|version| version.definition != observer.definition);
            for (ends_at, old) in definitions::replaced_versions(&mut conn, track, lane.cursor).await? {
                let selector = Selector::restore(
                    old.version.types(),
                    &old.version.definition,
                    &context.engine.program.upcasts,
                );
                replaced.extend(selector.map(|selector| (ends_at, old, selector)));
            }
        }
        drop(conn);
        let open = wants.open();
        // Registering checks that the generation has passed no event of a new type.
        if observer.policy.needs_every_event && !open.includes(&observer.filter) {
            return Err(Error::Refused(format!(
                "version {} was registered with fewer event types than its code has; run `migrate`",
                observer.version
            )));
        }
        if before.is_some_and(|before| before.wants == wants && before.other_version == other_version) {
            return Ok(None);
        }
        let mut transaction = store.begin_under_lease(context.lease).await?;
        undeployed::resume(&mut transaction, (track, lane.share), &observer.filter, &open).await?;
        if has_own_selector {
            definitions::note_selector(&mut transaction, lane, &observer.as_version()).await?;
        }
        let stored_keying = keyings::all(&mut transaction).await?.remove(&track);
        let backfill = match context.track.ends_at {
            Some(_) => track_plan::of(&mut transaction, track).await?,
            None => None,
        };
        transaction.commit().await?;
        let keying = observer.keying();
        let earlier_keying = stored_keying.filter(|stored| *stored != keying).map(EarlierKeying::new);
        let other_selector = other_version.as_ref().map_or(OtherSelector::Same, |other| {
            let selector =
                Selector::restore(other.types(), &other.definition, &context.engine.program.upcasts);
            selector.map_or(OtherSelector::Unknown, OtherSelector::Known)
        });
        Ok(Some(Self {
            wants,
            open,
            other_version,
            other_selector,
            replaced,
            keying,
            earlier_keying,
            backfill,
        }))
    }

    /// Whether a checkpoint has a message that holds its key for a type which has stopped being wanted since its turn.
    pub(super) fn is_outdated_in(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.attempts.iter().any(|attempt| {
            attempt.class == FailureClass::Undeployed
                && !self.open.matches(&attempt.event_type)
                && checkpoint.rows.get(&attempt.position).is_some_and(|row| row.key.is_some())
        })
    }

    /// The event types to read from the log after a position.
    pub(super) fn filter(&self, observer: &Observer, after: i64) -> Filter {
        let others = self.wants.beyond(after);
        observer.filter.clone().with(others.0.iter().filter(|pattern| !observer.filter.matches(pattern)))
    }

    /// Makes a message of an event, unless no release wants the event, or it is outside a backfill's range.
    pub(super) fn message(&self, observer: &Observer, event: RecordedEvent) -> Option<Message> {
        if self.backfill.as_ref().is_some_and(|plan| !plan.has(event.position(), event.meta.time)) {
            return None;
        }
        let (mut earlier, event_type) = (self.replaced.iter(), event.meta.event_type());
        let was_left_out = earlier.any(|(ends_at, old, selector)| {
            let was_kept = old.wanted.matches(event_type) && !old.version.events.matches(event_type);
            event.position() <= *ends_at && !was_kept && selector.rules_out(&event)
        });
        let mut message = observer.message(event, &self.other_selector);
        message.is_newly_taken =
            was_left_out && !matches!(message.selected, Selected::LeftOut | Selected::Erased);
        if message.selected == Selected::OtherRelease {
            let event_type = message.stored_type();
            if !observer.filter.matches(event_type) && !self.wants.reach(event_type, message.position()) {
                return None;
            }
            message.is_undeployed = self.open.matches(event_type);
        }
        Some(message)
    }

    /// Makes a message of an event that has a row in the queue.
    pub(super) fn resumed_message(&self, observer: &Observer, event: RecordedEvent) -> Message {
        let mut message = observer.message(event, &self.other_selector);
        message.is_resumed = true;
        message
    }

    /// Whether a message belongs to this lane. If that cannot be known, every lane takes it, since a repeat is better
    /// than a loss.
    pub(super) fn belongs_to_lane(&self, share: Share, message: &Message) -> bool {
        match &self.earlier_keying {
            _ if share.out_of == 1 => true,
            None => share.has(message.hash()),
            Some(earlier) => earlier.hash(&self.keying, message).is_none_or(|hash| share.has(hash)),
        }
    }

    /// Runs the events of a batch that the observer has selected, except those behind an event of their key that it has
    /// not. It gives the others their outcomes.
    pub(super) async fn run(
        &self,
        observer: &Observer,
        batch: &[Arc<Message>],
        context: &LaneContext,
    ) -> Result<BatchResult> {
        let mut outcomes: Vec<_> = batch.iter().map(|_| RunOutcome::NotRun).collect();
        let (mut begun, mut stopped) = (HashSet::<&Key>::new(), HashSet::<&Key>::new());
        let mut places = Vec::new();
        for (place, Message { event, key, selected, .. }) in
            batch.iter().map(|message| &**message).enumerate()
        {
            let is_first = key.as_ref().is_none_or(|key| begun.insert(key));
            if *selected == Selected::Run {
                places.extend(key.as_ref().is_none_or(|key| !stopped.contains(key)).then_some(place));
                continue;
            }
            stopped.extend(key);
            // An event behind others of its key is left for a later batch, when those have finished.
            if is_first {
                outcomes[place] = match selected {
                    Selected::Failed(cause) => RunOutcome::Failed(Failure::invalid(&**cause), Duration::ZERO),
                    Selected::OtherRelease => {
                        RunOutcome::Undeployed { holds_key: self.open.matches(event.meta.event_type()) }
                    }
                    Selected::Erased => RunOutcome::Erased,
                    Selected::LeftOut | Selected::Run => RunOutcome::Skipped,
                };
            }
        }
        if places.is_empty() {
            return Ok(outcomes.into());
        }
        let own: Vec<_> = places.iter().map(|&place| batch[place].clone()).collect();
        let result = observer.work.run(&own, context).await?;
        places.into_iter().zip(result.outcomes).for_each(|(place, outcome)| outcomes[place] = outcome);
        Ok(BatchResult { outcomes, ..result })
    }
}
