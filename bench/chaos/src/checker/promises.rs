//! The promises, as tests of the evidence.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::evidence::{Evidence, LoggedEvent};
use crate::{
    events,
    program::Balance,
    record::{Loss, Models, Reading},
    release,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Promise {
    Atomic,
    NothingLost,
    Once,
    InOrder,
    SameInBothModes,
    NeverHalfBuilt,
    DataAsPublished,
    NoCommitWithoutLease,
}

use Promise::*;

pub(super) type Breaches = BTreeMap<Promise, Vec<String>>;

/// One pass over the evidence, with the breaches that it has found so far.
struct Checker<'a> {
    evidence: &'a Evidence,
    /// The publishers' events, by id.
    published: HashMap<&'a str, &'a LoggedEvent>,
    /// The ids of the publishers' events in each stream, in order.
    streams: HashMap<&'a str, Vec<&'a str>>,
    /// The events that the handlers and the destination must finish: those of a type that a release wanted, if it
    /// had built by then. A worker that gains a type may also run earlier events of it, at most once.
    owed: HashSet<&'a str>,
    /// The events that the database itself lost with its last commits.
    lost: HashSet<&'a str>,
    breaches: Breaches,
}

/// Records a breach of the promise, with a formatted message, unless the condition holds.
macro_rules! require {
    ($checker:expr, $promise:expr, $holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            $checker.breaches.entry($promise).or_default().push(format!($($otherwise)+));
        }
    };
}

pub(super) fn breaches(evidence: &Evidence) -> Breaches {
    let mut checker = Checker {
        evidence,
        published: HashMap::new(),
        streams: HashMap::new(),
        owed: HashSet::new(),
        lost: HashSet::new(),
        breaches: Breaches::new(),
    };
    checker.log();
    checker.losses();
    checker.publications();
    checker.effects("book", evidence.booked.iter().map(|booked| &*booked.id));
    checker.effects("audit", evidence.audited.iter().map(String::as_str));
    checker.effects("copy", evidence.copied.iter().map(|[id, _]| &**id));
    // Outside the database, only an event's first arrival counts. A lost event may have been sent before it was lost.
    let mut arrived = checker.lost.clone();
    checker.effects(
        "notify",
        evidence.deliveries.iter().map(|delivery| &*delivery.id).filter(|id| arrived.insert(*id)),
    );
    checker.handler_runs();
    checker.python_runs();
    checker.deliveries();
    checker.models();
    checker.readings();
    checker.polled_rows();
    checker.alerts();
    checker.breaches
}

impl<'a> Checker<'a> {
    /// Checks the log's positions, versions and data, and notes which events were published and which are owed.
    fn log(&mut self) {
        let (mut versions, mut highest_built) = (HashMap::<&str, usize>::new(), release::FIRST);
        for (event @ LoggedEvent { id, stream, .. }, position) in self.evidence.log.iter().zip(1..) {
            require!(
                self,
                NothingLost,
                event.position == Some(position),
                "{id} is not at position {position}"
            );
            let version = (!stream.is_empty())
                .then(|| *versions.entry(stream).and_modify(|last| *last += 1).or_insert(1));
            require!(self, InOrder, event.version == version, "{id} is out of place in {stream}");
            highest_built = highest_built.max(event.built_release().unwrap_or(0));
            if events::wanted_from(&event.event_type).is_some_and(|release| release <= highest_built) {
                self.owed.insert(id);
            }
            if events::is_from_publisher(&event.event_type) {
                let is_intact = (&event.data, stream, &event.event_type)
                    == (&events::data(id), &events::stream(id), &events::event_type(id));
                require!(self, DataAsPublished, is_intact, "{id} is stored as {}", event.data);
                require!(
                    self,
                    Atomic,
                    self.published.insert(id, event).is_none(),
                    "{id} is in the log twice"
                );
                self.streams.entry(stream).or_default().push(id);
            }
        }
    }

    /// Checks that each alert was raised once, and then resolved at most once.
    fn alerts(&mut self) {
        let mut alerts = HashMap::<&str, Vec<&str>>::new();
        for [stream, event_type] in &self.evidence.alerts {
            alerts.entry(stream).or_default().push(event_type);
        }
        for (stream, types) in alerts {
            require!(self, Once, events::OF_AN_ALERT.starts_with(&types), "{stream} has {types:?}");
        }
    }

    /// Notes the events that the database lost, and checks that it kept the others. An event counts as lost only if one
    /// server had it, the next did not, and nobody published it again.
    fn losses(&mut self) {
        let Evidence { log, losses, .. } = self.evidence;
        let logged: HashSet<_> = log.iter().map(|event| &*event.id).collect();
        self.lost.extend(losses.iter().flat_map(Loss::lost).filter(|id| !logged.contains(id)));
        for id in losses.iter().flat_map(|loss| &loss.after) {
            require!(
                self,
                NothingLost,
                logged.contains(&**id),
                "{id} outlasted a loss of commits, and is gone"
            );
        }
    }

    /// Checks that each publish is stored whole or not at all, in its client's order, and as its publisher was told.
    fn publications(&mut self) {
        let writes: HashSet<_> = self.evidence.writes.iter().collect();
        let (mut begun, mut latest) = (HashSet::new(), HashMap::new());
        for publication in &self.evidence.publications {
            let ids: Vec<_> =
                publication.numbers.clone().map(|number| events::id(&publication.hand, number)).collect();
            let stored: Vec<_> = ids.iter().filter_map(|id| self.published.get(&**id).copied()).collect();
            let (first, exists) = (&ids[0], !stored.is_empty());
            require!(
                self,
                Atomic,
                !exists || stored.len() == ids.len(),
                "only part of the publish of {first} is stored"
            );
            let is_lost = ids.iter().all(|id| self.lost.contains(&**id));
            let was_committed = exists || is_lost;
            let told = publication.committed.unwrap_or(was_committed);
            require!(
                self,
                Atomic,
                was_committed == told,
                "{first} was committed: {was_committed}; its publisher was told {told}"
            );
            let is_written = if publication.is_witnessed { writes.contains(first) } else { exists };
            require!(
                self,
                Atomic,
                exists == is_written,
                "{first} exists: {exists}; its transaction's row: {is_written}"
            );

            for event in stored {
                begun.insert(&event.id);
                // A commit that was never answered may land after its publisher's next.
                if publication.committed.is_some() {
                    let before = latest.insert((&publication.hand, &event.stream), event.position).flatten();
                    require!(
                        self,
                        InOrder,
                        before < event.position,
                        "{} overtook an earlier publish",
                        event.id
                    );
                }
            }
        }
        let strays = self.published.len() - begun.len();
        require!(self, Atomic, strays == 0, "{strays} events were published by nobody");
    }

    /// Checks the effects of an observer, whose events' ids are given in the order in which they took effect. In each
    /// stream it must have run the owed events once and in order. It may stop only at an event that is in the journal,
    /// and the later ones must then be held.
    fn effects(&mut self, observer: &str, ids: impl Iterator<Item = &'a str>) {
        let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
        for id in ids {
            let event = self.published.get(id).copied();
            require!(self, Atomic, event.is_some(), "`{observer}` acted on {id}, which is not in the log");
            let is_first = seen.insert(id);
            require!(self, Once, is_first, "`{observer}` took effect again for {id}");
            if let Some(event) = event.filter(|_| is_first && self.owed.contains(id)) {
                let Some(before) = latest.insert(&event.stream, event) else { continue };
                require!(
                    self,
                    InOrder,
                    before.position < event.position,
                    "`{observer}` had {id} ({}) after the later {}",
                    event.event_type,
                    before.id
                );
            }
        }
        for ids in self.streams.values() {
            let mut is_held = false;
            for &id in ids {
                let state =
                    self.evidence.queued.get(&(observer.to_owned(), id.to_owned())).map(String::as_str);
                if !self.owed.contains(id) && state.is_none() {
                    continue;
                }
                if seen.contains(id) {
                    require!(self, InOrder, !is_held, "`{observer}` ran {id} past an unfinished event");
                    continue;
                }
                let is_safe = state == Some(if is_held { "held" } else { "failed" });
                require!(
                    self,
                    NothingLost,
                    is_safe,
                    "`{observer}` never finished {id} ({}), whose state is {state:?}",
                    events::event_type(id)
                );
                is_held |= state.is_some();
            }
        }
    }

    /// Checks each run of `book`: the data and the correlation id that it saw, what it published, and who held its
    /// lease.
    fn handler_runs(&mut self) {
        let mut follow_ups = HashMap::<&str, Vec<&LoggedEvent>>::new();
        for event in self.evidence.log.iter().filter(|event| event.event_type == events::BOOKED) {
            follow_ups.entry(&event.causation).or_default().push(event);
        }
        for run in &self.evidence.booked {
            let (id, correlation) = (&run.id, events::correlation(&run.id));
            require!(self, DataAsPublished, run.data == events::data(id), "`book` saw {id} as {}", run.data);
            let own = follow_ups.get(&**id).map_or(&[][..], Vec::as_slice);
            let expected = usize::from(events::has_follow_up(id));
            require!(self, Once, own.len() == expected, "`book` published {} events for {id}", own.len());
            let passes_it_on =
                run.correlation == correlation && own.iter().all(|event| event.correlation == correlation);
            require!(
                self,
                SameInBothModes,
                passes_it_on,
                "{id} lost its correlation id; sync: {}",
                run.is_sync
            );
            let (process, holder) = (&run.process, &run.lease_holder);
            let may_commit = run.is_sync || process == holder;
            require!(
                self,
                NoCommitWithoutLease,
                may_commit,
                "{process} committed {id} on the lane of `{holder}`"
            );
        }
        let inline = self.evidence.booked.iter().filter(|run| run.is_sync).count();
        require!(
            self,
            SameInBothModes,
            (1..self.evidence.booked.len()).contains(&inline),
            "only one mode was tried"
        );
    }

    fn python_runs(&mut self) {
        for [id, data] in &self.evidence.copied {
            require!(self, DataAsPublished, *data == events::data(id), "`copy` saw {id} as {data}");
        }
    }

    fn deliveries(&mut self) {
        let mut keys = HashMap::new();
        for delivery in &self.evidence.deliveries {
            let (id, key) = (&delivery.id, &delivery.idempotency_key);
            require!(
                self,
                DataAsPublished,
                delivery.data == events::data(id),
                "{id} arrived as {}",
                delivery.data
            );
            require!(self, Once, *keys.entry(id).or_insert(key) == key, "{id} arrived under two keys");
        }
    }

    /// Checks that each stream's model is the fold of the stream's events, in order.
    fn models(&mut self) {
        let balances = &self.evidence.balances;
        let version = balances.values().next().map_or(0, |balance| balance.version);
        let mut streams = self.streams.clone();
        streams
            .values_mut()
            .for_each(|ids| ids.retain(|id| events::is_folded(&self.published[id].event_type)));
        streams.retain(|_, ids| !ids.is_empty());
        require!(self, Once, balances.len() <= streams.len(), "there are more models than streams");
        for (stream, ids) in &streams {
            let chain = ids.iter().fold(0, |chain, id| events::chain(chain, version, id));
            let expected = Balance { version, events: ids.len() as u64, chain };
            let found = balances.get(*stream).copied().unwrap_or_default();
            let promise = match found.events.cmp(&expected.events) {
                std::cmp::Ordering::Less => NothingLost,
                std::cmp::Ordering::Equal => InOrder,
                std::cmp::Ordering::Greater => Once,
            };
            require!(self, promise, found == expected, "{stream} is {found:?}, and should be {expected:?}");
        }
    }

    /// Checks that a reader never saw a mix of versions, and never saw less than before unless commits were lost.
    fn readings(&mut self) {
        let mut before = (0, 0);
        for reading in &self.evidence.readings {
            match *reading {
                Reading::Refused(ref error) => {
                    require!(self, NeverHalfBuilt, false, "a reader was told: {error}")
                }
                Reading::AfterLoss(Models { models, events, .. }) => before = (models, events),
                Reading::Found(Models { models, events, versions }) => {
                    let is_whole = models >= before.0 && events >= before.1 && versions <= 1;
                    let seen = (models, events);
                    require!(
                        self,
                        NeverHalfBuilt,
                        is_whole,
                        "a reader saw {seen:?} of {versions} versions after {before:?}"
                    );
                    before = seen;
                }
            }
        }
        require!(self, NeverHalfBuilt, before.0 > 0, "no reader saw a model");
    }

    /// Checks that the poller's events, applied in order, give the table as it is now, and that each one changes
    /// something.
    fn polled_rows(&mut self) {
        let mut rows = HashMap::new();
        for LoggedEvent { id, stream, event_type, data, .. } in &self.evidence.log {
            let label = match &**event_type {
                "products.changed" => {
                    serde_json::from_str::<serde_json::Value>(data).ok().map(|row| row["label"].clone())
                }
                "products.deleted" => None,
                _ => continue,
            };
            let before = rows.insert(stream, label.clone()).flatten();
            require!(self, Once, before != label, "the poller's event {id} changes nothing in {stream}");
        }
        for stream in rows.keys().copied().chain(self.evidence.products.keys()) {
            let polled = rows.get(stream).and_then(|label| label.as_ref()?.as_str());
            let stored = self.evidence.products.get(stream).map(String::as_str);
            require!(
                self,
                NothingLost,
                polled == stored,
                "{stream} is {stored:?}, and its events say {polled:?}"
            );
        }
    }
}
