//! The promises, as tests of the evidence.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::evidence::{Evidence, Logged};
use crate::{events, program::Balance, record::Reading};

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

struct Trial<'a> {
    evidence: &'a Evidence,
    /// The publishers' events: by id, and each stream's ids in order.
    published: HashMap<&'a str, &'a Logged>,
    streams: HashMap<&'a str, Vec<&'a str>>,
    breaches: Breaches,
}

macro_rules! require {
    ($trial:expr, $promise:expr, $holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            $trial.breaches.entry($promise).or_default().push(format!($($otherwise)+));
        }
    };
}

pub(super) fn breaches(evidence: &Evidence) -> Breaches {
    let mut trial =
        Trial { evidence, published: HashMap::new(), streams: HashMap::new(), breaches: Breaches::new() };
    trial.log();
    trial.publications();
    trial.effects("book", evidence.booked.iter().map(|booked| &*booked.id));
    trial.effects("audit", evidence.audited.iter().map(String::as_str));
    // Outside the database, only an event's first arrival counts.
    let mut arrived = HashSet::new();
    trial.effects(
        "notify",
        evidence.deliveries.iter().map(|delivery| &*delivery.id).filter(|id| arrived.insert(*id)),
    );
    trial.handler_runs();
    trial.deliveries();
    trial.models();
    trial.readings();
    trial.polled_rows();
    trial.breaches
}

impl<'a> Trial<'a> {
    fn log(&mut self) {
        let mut versions = HashMap::<&str, usize>::new();
        for (event @ Logged { id, stream, .. }, position) in self.evidence.log.iter().zip(1..) {
            require!(
                self,
                NothingLost,
                event.position == Some(position),
                "{id} is not at position {position}"
            );
            let version = (!stream.is_empty())
                .then(|| *versions.entry(stream).and_modify(|last| *last += 1).or_insert(1));
            require!(self, InOrder, event.version == version, "{id} is out of place in {stream}");
            if event.event_type == events::CHANGED {
                let is_intact = (&event.data, stream) == (&events::data(id), &events::stream(id));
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
            let told = publication.committed.unwrap_or(exists);
            require!(self, Atomic, exists == told, "{first} exists: {exists}; its publisher was told {told}");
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

    /// Each stream's effects must be its first events, and all the others must be held behind one in the journal.
    fn effects(&mut self, observer: &str, ids: impl Iterator<Item = &'a str>) {
        let (mut seen, mut latest) = (HashSet::new(), HashMap::new());
        for id in ids {
            let event = self.published.get(id).copied();
            require!(self, Atomic, event.is_some(), "`{observer}` acted on {id}, which is not in the log");
            let is_first = seen.insert(id);
            require!(self, Once, is_first, "`{observer}` took effect again for {id}");
            if let Some(event) = event.filter(|_| is_first) {
                let before = latest.insert(&event.stream, event.position).flatten();
                require!(self, InOrder, before < event.position, "`{observer}` had {id} after a later event");
            }
        }
        for ids in self.streams.values() {
            let mut is_held = false;
            for &id in ids {
                let state =
                    self.evidence.queued.get(&(observer.to_owned(), id.to_owned())).map(String::as_str);
                if seen.contains(id) {
                    require!(self, InOrder, !is_held, "`{observer}` ran {id} past an unfinished event");
                    continue;
                }
                let is_safe = state == Some(if is_held { "held" } else { "failed" });
                require!(
                    self,
                    NothingLost,
                    is_safe,
                    "`{observer}` never finished {id}, whose state is {state:?}"
                );
                is_held |= state.is_some();
            }
        }
    }

    fn handler_runs(&mut self) {
        let mut follow_ups = HashMap::<&str, Vec<&Logged>>::new();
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

    fn models(&mut self) {
        let balances = &self.evidence.balances;
        let version = balances.values().next().map_or(0, |balance| balance.version);
        require!(self, Once, balances.len() <= self.streams.len(), "there are more models than streams");
        for (stream, ids) in &self.streams {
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

    fn readings(&mut self) {
        let mut before = (0, 0);
        for reading in &self.evidence.readings {
            match *reading {
                Reading::Refused(ref error) => {
                    require!(self, NeverHalfBuilt, false, "a reader was told: {error}")
                }
                Reading::Found { models, events, versions } => {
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

    /// Folded, the poller's events must give the table.
    fn polled_rows(&mut self) {
        let mut rows = HashMap::new();
        for Logged { id, stream, event_type, data, .. } in &self.evidence.log {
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
