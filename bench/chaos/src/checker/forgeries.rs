//! Changes to the evidence, each of which must show a promise broken. They prove that the checks can fail.

use super::{
    evidence::Evidence,
    promises::Promise::{self, *},
};
use crate::{
    events,
    record::{Delivery, Models, Publication, Reading},
    release,
};

pub(super) struct Forgery {
    pub(super) what: &'static str,
    pub(super) breaks: Promise,
    /// Returns `None` if the run has left nothing of the kind to forge.
    pub(super) forge: fn(&mut Evidence) -> Option<()>,
}

pub(super) const FOR_EVERY_RUN: &[Forgery] = &[
    Forgery {
        what: "an event without its transaction's row",
        breaks: Atomic,
        forge: |evidence| evidence.writes.pop().map(drop),
    },
    Forgery {
        what: "an event that a handler never ran",
        breaks: NothingLost,
        forge: |evidence| {
            let last = evidence.audited.iter().rposition(|id| events::event_type(id) == events::CHANGED)?;
            evidence.audited.remove(last);
            Some(())
        },
    },
    Forgery {
        what: "a run that took effect twice",
        breaks: Once,
        forge: |evidence| {
            evidence.booked.push(evidence.booked.first()?.clone());
            Some(())
        },
    },
    Forgery {
        what: "an alert that was raised twice",
        breaks: Once,
        forge: |evidence| {
            let raised = ["alert-forged", events::OF_AN_ALERT[0]].map(str::to_owned);
            evidence.alerts.extend([raised.clone(), raised]);
            Some(())
        },
    },
    Forgery {
        what: "a run in Python that took effect twice",
        breaks: Once,
        forge: |evidence| {
            evidence.copied.push(evidence.copied.first()?.clone());
            Some(())
        },
    },
    Forgery {
        what: "a Python worker that ran nothing",
        breaks: NothingLost,
        forge: |evidence| {
            evidence.copied.clear();
            Some(())
        },
    },
    Forgery {
        what: "deliveries in reverse",
        breaks: InOrder,
        forge: |evidence| {
            evidence.deliveries.reverse();
            Some(())
        },
    },
    Forgery {
        what: "a run without its correlation id",
        breaks: SameInBothModes,
        forge: |evidence| evidence.booked.first_mut().map(|run| run.correlation.clear()),
    },
    Forgery {
        what: "a reader that saw fewer models",
        breaks: NeverHalfBuilt,
        forge: |evidence| {
            evidence.readings.push(Reading::Found(Models { models: 1, events: 1, versions: 1 }));
            Some(())
        },
    },
    Forgery {
        what: "a number that was respelled",
        breaks: DataAsPublished,
        forge: |evidence| {
            evidence.deliveries.first_mut().map(|one| one.data = one.data.replace("1.10", "1.1"))
        },
    },
    Forgery {
        what: "runs without a lease",
        breaks: NoCommitWithoutLease,
        forge: |evidence| {
            evidence.booked.iter_mut().for_each(|run| run.lease_holder.clear());
            Some(())
        },
    },
    Forgery {
        what: "a handler that passed over the first event of a type that a deploy added",
        breaks: NothingLost,
        forge: |evidence| first_of_added_type(evidence).map(|id| evidence.booked.retain(|run| run.id != id)),
    },
    Forgery {
        what: "a destination that passed over the first event of a type that a deploy added",
        breaks: NothingLost,
        forge: |evidence| {
            first_of_added_type(evidence).map(|id| evidence.deliveries.retain(|one| one.id != id))
        },
    },
    Forgery {
        what: "a message that still waits for a release that has come",
        breaks: NothingLost,
        forge: |evidence| {
            let id = first_of_added_type(evidence)?;
            evidence.booked.retain(|run| run.id != id);
            evidence.queued.insert(("book".to_owned(), id), "undeployed".to_owned());
            Some(())
        },
    },
    Forgery {
        what: "a model without an event of the type that a deploy added",
        breaks: NothingLost,
        forge: |evidence| {
            let event = evidence.log.iter().find(|event| event.event_type == events::ADJUSTED)?;
            evidence.balances.get_mut(&event.stream).map(|balance| balance.events -= 1)
        },
    },
];

/// The forgeries which show that the checker excuses the events that a loss of commits took, and nothing else.
pub(super) const FOR_LOST_COMMITS: &[Forgery] = &[
    Forgery {
        what: "a committed publish that is missing, though no server lost it",
        breaks: Atomic,
        forge: |evidence| {
            let hand = "forged".to_owned();
            let missing = Publication { hand, numbers: 0..1, is_witnessed: false, committed: Some(true) };
            evidence.publications.push(missing);
            Some(())
        },
    },
    Forgery {
        what: "a delivery of an event that no server ever had",
        breaks: Atomic,
        forge: |evidence| {
            let id = events::id("forged", 0);
            evidence.deliveries.push(Delivery { idempotency_key: id.clone(), data: events::data(&id), id });
            Some(())
        },
    },
    Forgery {
        what: "an event that the promoted server held, and that is missing",
        breaks: NothingLost,
        forge: |evidence| {
            let id = lost_for_good(evidence)?;
            evidence.losses.first_mut().map(|loss| loss.after.push(id))
        },
    },
    Forgery {
        what: "a handler's write for an event that was lost",
        breaks: Atomic,
        forge: |evidence| lost_for_good(evidence).map(|id| evidence.audited.push(id)),
    },
    Forgery {
        what: "a reader that saw less than the promoted server held",
        breaks: NeverHalfBuilt,
        forge: |evidence| {
            let mut readings = evidence.readings.iter().enumerate();
            let (index, less) = readings.find_map(|(index, reading)| match *reading {
                Reading::AfterLoss(held) => {
                    Some((index, Models { events: held.events.checked_sub(1)?, ..held }))
                }
                _ => None,
            })?;
            evidence.readings.insert(index + 1, Reading::Found(less));
            Some(())
        },
    },
];

/// Returns the id of the first event of the type that the first deploy added, after that deploy's first build.
fn first_of_added_type(evidence: &Evidence) -> Option<String> {
    let added = release::FIRST + 1;
    let mut after_build = evidence.log.iter().skip_while(|event| event.built_release() != Some(added));
    after_build.find(|event| event.event_type == events::noted_type(added)).map(|event| event.id.clone())
}

fn lost_for_good(evidence: &Evidence) -> Option<String> {
    let mut lost = evidence.losses.iter().flat_map(|loss| loss.lost());
    lost.find(|id| evidence.log.iter().all(|event| event.id != *id)).map(str::to_owned)
}
