//! The figures on the map: each node's state and each edge's rate.

use std::collections::BTreeMap;

use ensue_model::{Catalogue, EventCounts, Status, Urgency, record};

use super::graph::Node;
use crate::{
    format,
    pages::{guards, states},
    parts::page_of,
    paths::{self, DEFAULT_SEQUENCE},
};

/// What a node's card says.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Card {
    pub(super) noun: &'static str,
    pub(super) state: states::State,
    /// The whole of what is wrong, where the state has room for only a few words.
    pub(super) trouble: Option<String>,
    pub(super) page: Option<String>,
    pub(super) is_untaken: bool,
}

pub(super) type Rates = BTreeMap<(Node, Node), EventCounts>;

pub(super) fn cards(status: &Status, catalogue: &Catalogue) -> BTreeMap<Node, Card> {
    let mut cards = BTreeMap::new();
    let mut add = |name: &String, noun, state, trouble: &Option<String>| {
        cards.insert(
            Node::Name(name.clone()),
            Card { noun, state, trouble: trouble.clone(), page: page_of(status, name), is_untaken: false },
        );
    };
    status.pollers.iter().for_each(|one| add(&one.name, "poller", states::of_poller(one), &one.trouble));
    status
        .schedules
        .iter()
        .for_each(|one| add(&one.name, "schedule", states::of_schedule(one), &one.trouble));
    for observer in &status.observers {
        let (urgency, mut text) = states::of_observer(observer);
        // A state that is about something else does not say that work is piling up behind it.
        if urgency.is_some() && observer.waiting > 0 {
            text += &format!(", {} waiting", format::estimate(observer.waiting, observer.waiting_estimated));
        }
        add(&observer.name, guards::noun(observer), (urgency, text), &observer.trouble);
        for sink in observer.reducer.iter().flat_map(|reducer| &reducer.sinks) {
            add(&sink.name, "sink", states::of_sink(sink), &sink.trouble);
        }
    }

    for one in &catalogue.types {
        let place =
            Some(&one.sequence).filter(|name| *name != DEFAULT_SEQUENCE).map(|name| format!(", in {name}"));
        let state = match one.counts.total {
            _ if one.is_untaken() => (None, "Nobody takes it".to_owned()),
            0 => (None, "None yet".to_owned()),
            total => (None, format!("{} in all{}", format::count(total), place.unwrap_or_default())),
        };
        let page = Some(paths::event_type(&one.sequence, &one.name));
        cards.insert(
            Node::Type(one.sequence.clone(), one.name.clone()),
            Card { noun: "event type", state, trouble: None, page, is_untaken: one.is_untaken() },
        );
        for source in one.publishers.iter().filter(|publisher| publisher.kind.is_none()) {
            let card = Card { noun: "publisher", page: Some(paths::href(paths::TYPES)), ..Card::default() };
            cards.insert(Node::Source(source.name.clone()), card);
        }
    }
    for filter in &catalogue.unmatched {
        let (state, page) =
            ((Some(Urgency::Slowed), "Never seen".to_owned()), Some(paths::href(paths::TYPES)));
        let card = Card { noun: "filter", state, trouble: filter.hint(), page, is_untaken: false };
        cards.insert(Node::Type(filter.sequence.clone(), filter.pattern.clone()), card);
    }
    cards
}

/// Returns each edge's rate. That of an edge to an observer is the rate at which events arrive, however fast they are run.
pub(super) fn rates(status: &Status, catalogue: &Catalogue) -> Rates {
    let mut rates = Rates::new();
    for one in &catalogue.types {
        let node = || Node::Type(one.sequence.clone(), one.name.clone());
        rates.extend(one.takers.iter().map(|taker| ((node(), Node::Name(taker.clone())), one.counts)));
        rates.extend(one.publishers.iter().map(|publisher| {
            let from =
                if publisher.kind.is_some() { Node::Name } else { Node::Source }(publisher.name.clone());
            ((from, node()), publisher.counts)
        }));
    }
    for observer in &status.observers {
        let counts =
            record!(EventCounts { per_minute: observer.recent.per_minute, ..EventCounts::default().into() });
        let sinks = observer.reducer.iter().flat_map(|reducer| &reducer.sinks);
        rates.extend(
            sinks.map(|sink| ((Node::Name(observer.name.clone()), Node::Name(sink.name.clone())), counts)),
        );
    }
    rates
}
