//! The map's nodes and edges, from what is registered and what has been published. It has no figures, so it changes only
//! when the system's shape does.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{Catalogue, Status};

use crate::pages::guards;

/// An application's source, or a type that nobody takes, leaves the map when it has had no event for this long.
const REMEMBERED_FOR: TimeDelta = TimeDelta::days(30);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Node {
    /// An application, by the source that it gives its events.
    Source(String),
    /// An observer, a poller, a schedule or a sink.
    Name(String),
    /// A sequence and a type in it, or a pattern that has matched no type.
    Type(String, String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Graph {
    /// The nodes in order, each with the first column that it may stand in.
    pub(super) nodes: Vec<(Node, usize)>,
    /// Each edge as the indexes of its two nodes, in the direction that events go.
    pub(super) edges: Vec<(usize, usize)>,
}

impl Node {
    /// Returns the text that names the node in a URL. A sequence's name has no colon.
    pub(super) fn id(&self) -> String {
        match self {
            Self::Source(source) => format!("source:{source}"),
            Self::Name(name) => format!("name:{name}"),
            Self::Type(sequence, name) => format!("type:{sequence}:{name}"),
        }
    }

    pub(super) fn label(&self) -> &str {
        match self {
            Self::Source(source) if source.is_empty() => "other sources",
            Self::Source(name) | Self::Name(name) | Self::Type(_, name) => name,
        }
    }
}

impl Graph {
    pub(super) fn of(status: &Status, catalogue: &Catalogue) -> Self {
        const OBSERVERS_COLUMN: usize = 2;
        let name = |name: &String| Node::Name(name.clone());
        let mut nodes = Vec::from_iter(status.pollers.iter().map(|one| (name(&one.name), 0)));
        let mut edges = Vec::new();
        nodes.extend(status.schedules.iter().map(|one| (name(&one.name), 0)));
        for observer in &status.observers {
            let column = if observer.kind == ensue_model::Kind::Inbound { 0 } else { OBSERVERS_COLUMN };
            nodes.push((name(&observer.name), column));
            edges.extend(guards::guard_of_timers(observer).map(|guard| (name(&guard), name(&observer.name))));
            for sink in observer.reducer.iter().flat_map(|reducer| &reducer.sinks) {
                nodes.push((name(&sink.name), OBSERVERS_COLUMN + 1));
                edges.push((name(&observer.name), name(&sink.name)));
            }
        }

        let is_recent =
            |last: Option<DateTime<Utc>>| last.is_none_or(|last| status.at - last < REMEMBERED_FOR);
        for one in catalogue
            .types
            .iter()
            .filter(|one| !one.takers.is_empty() || is_recent(one.last_seen) && !one.is_ensues_own())
        {
            let node = Node::Type(one.sequence.clone(), one.name.clone());
            for publisher in &one.publishers {
                if publisher.kind.is_some() {
                    edges.push((name(&publisher.name), node.clone()));
                } else if is_recent(publisher.last_seen) {
                    nodes.push((Node::Source(publisher.name.clone()), 0));
                    edges.push((Node::Source(publisher.name.clone()), node.clone()));
                }
            }
            edges.extend(one.takers.iter().map(|taker| (node.clone(), name(taker))));
            nodes.push((node, 1));
        }
        for filter in &catalogue.unmatched {
            let node = Node::Type(filter.sequence.clone(), filter.pattern.clone());
            edges.push((node.clone(), name(&filter.observer)));
            nodes.push((node, 1));
        }
        Self::new(nodes, &edges)
    }

    /// Makes a graph of these nodes, and of the edges that have both of their ends among them.
    pub(super) fn new(mut nodes: Vec<(Node, usize)>, edges: &[(Node, Node)]) -> Self {
        nodes.sort();
        nodes.dedup();
        let index = |node: &Node| nodes.binary_search_by(|(own, _)| own.cmp(node)).ok();
        let edges =
            BTreeSet::from_iter(edges.iter().filter_map(|(from, to)| Some((index(from)?, index(to)?))));
        Self { nodes, edges: edges.into_iter().collect() }
    }

    pub(super) fn find(&self, id: &str) -> Option<usize> {
        self.nodes.iter().position(|(node, _)| node.id() == id)
    }

    /// Returns all that is upstream of a node, and all that is downstream. Both include the node.
    pub(super) fn around(&self, node: usize) -> [BTreeSet<usize>; 2] {
        [true, false].map(|goes_up| {
            let (mut reached, mut unvisited) = (BTreeSet::from([node]), vec![node]);
            while let Some(at) = unvisited.pop() {
                let steps =
                    self.edges.iter().map(|&(from, to)| if goes_up { (to, from) } else { (from, to) });
                unvisited.extend(
                    steps.filter(|(near, far)| *near == at && reached.insert(*far)).map(|(_, far)| far),
                );
            }
            reached
        })
    }

    /// Returns the part of the graph that is up or down stream of a node.
    pub(super) fn only_around(&self, node: usize) -> Self {
        let [up, down] = self.around(node);
        let ends = |&(from, to): &(usize, usize)| (self.nodes[from].0.clone(), self.nodes[to].0.clone());
        Self::new(
            up.union(&down).map(|index| self.nodes[*index].clone()).collect(),
            &Vec::from_iter(self.edges.iter().map(ends)),
        )
    }
}
