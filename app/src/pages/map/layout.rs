//! Places a graph's nodes in columns, so that events go from left to right and few edges cross.
//!
//! This is the usual layered drawing. Each node goes one column past all that feeds it, the columns are sorted by where
//! their neighbours are, and each node then moves as near to its neighbours as the order allows. Only the graph's shape
//! counts, so the same graph always gets the same places.

use std::collections::BTreeMap;

use super::graph::{Graph, Node};

/// The height that a node takes up, with the gap beneath it. Heights are in pixels of the full-sized map.
pub(super) const ROW: f64 = 58.0;

/// The height that an edge takes up, where it passes through a column.
const PASSAGE: f64 = 14.0;

/// This many observers that take the same types, and feed nothing, are drawn as one group with one set of edges.
const SMALLEST_GROUP: usize = 4;

const SWEEPS: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Layout {
    pub(super) columns: usize,
    pub(super) height: f64,
    pub(super) places: Vec<Place>,
    pub(super) routes: Vec<Route>,
}

/// The place of one node or of one group. An edge that passes through a column has a place there with no nodes.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Place {
    pub(super) nodes: Vec<usize>,
    pub(super) column: usize,
    pub(super) top: f64,
    /// How many nodes of a group stand side by side.
    pub(super) across: usize,
}

/// The way of the edges from one node to one place.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Route {
    pub(super) from: usize,
    pub(super) to: Vec<usize>,
    /// The column and the height of each place on the way. The route closes a loop if the last column is not the greatest.
    pub(super) points: Vec<(usize, f64)>,
}

impl Place {
    pub(super) fn height(&self) -> f64 {
        if self.nodes.is_empty() { PASSAGE } else { self.nodes.len().div_ceil(self.across) as f64 * ROW }
    }

    /// Returns how far below its top the edges meet the place. A tall group is met near its top, which is where one starts
    /// to read it.
    fn anchor(&self) -> f64 {
        (self.height() / 2.0).min(2.0 * ROW)
    }

    fn level(&self) -> f64 {
        self.top + self.anchor()
    }
}

impl Layout {
    pub(super) fn of(graph: &Graph) -> Self {
        let column_of = columns(graph);
        let mut places = places(graph, &column_of);
        let mut place_of = vec![0; graph.nodes.len()];
        places
            .iter()
            .enumerate()
            .for_each(|(index, place)| place.nodes.iter().for_each(|node| place_of[*node] = index));

        // The edges from one node share their passage through a column.
        let (mut passages, mut ways) = (BTreeMap::new(), Vec::new());
        for &(from, to) in &graph.edges {
            // The edges to a group's first node stand for those to the others.
            if places[place_of[to]].nodes[0] != to {
                continue;
            }
            let mut way = vec![place_of[from]];
            way.extend((column_of[from] + 1..column_of[to]).map(|column| {
                *passages.entry((from, column)).or_insert_with(|| {
                    places.push(Place { column, ..Place::default() });
                    places.len() - 1
                })
            }));
            way.push(place_of[to]);
            ways.push((from, way));
        }

        let mut neighbours = vec![Vec::new(); places.len()];
        for step in ways.iter().flat_map(|(_, way)| way.windows(2)) {
            if places[step[0]].column < places[step[1]].column && !neighbours[step[0]].contains(&step[1]) {
                neighbours[step[0]].push(step[1]);
                neighbours[step[1]].push(step[0]);
            }
        }
        arrange(&mut places, &neighbours);

        let routes = ways.iter().map(|(from, way)| Route {
            from: *from,
            to: places[way[way.len() - 1]].nodes.clone(),
            points: way.iter().map(|place| (places[*place].column, places[*place].level())).collect(),
        });
        Self {
            columns: places.iter().map(|place| place.column + place.across.max(1)).max().unwrap_or(0),
            height: places.iter().map(|place| place.top + place.height()).fold(0.0, f64::max),
            routes: routes.collect(),
            places: places.iter().filter(|place| !place.nodes.is_empty()).cloned().collect(),
        }
    }
}

/// Returns each node's column, which is past those of all that feeds it. An edge that would close a loop is not counted.
fn columns(graph: &Graph) -> Vec<usize> {
    fn visit(graph: &Graph, node: usize, is_seen: &mut [bool], finished: &mut Vec<usize>) {
        if !std::mem::replace(&mut is_seen[node], true) {
            targets(graph, node).for_each(|next| visit(graph, next, is_seen, finished));
            finished.push(node);
        }
    }
    let mut columns = Vec::from_iter(graph.nodes.iter().map(|(_, first)| *first));
    let (mut starts, mut finished) = (Vec::from_iter(0..columns.len()), Vec::new());
    starts.sort_by_key(|node| columns[*node]);
    let mut is_seen = vec![false; columns.len()];
    starts.into_iter().for_each(|node| visit(graph, node, &mut is_seen, &mut finished));

    // A depth-first search finishes a node after all that it feeds, except along an edge that closes a loop.
    let mut is_placed = vec![false; columns.len()];
    for node in finished.into_iter().rev() {
        is_placed[node] = true;
        for next in targets(graph, node).filter(|next| !is_placed[*next]) {
            columns[next] = columns[next].max(columns[node] + 1);
        }
    }
    // A column that nothing stands in is left out.
    let mut used = columns.clone();
    used.sort_unstable();
    used.dedup();
    columns.iter().map(|column| used.partition_point(|other| other < column)).collect()
}

fn targets(graph: &Graph, node: usize) -> impl Iterator<Item = usize> {
    let own = &graph.edges[graph.edges.partition_point(|(from, _)| *from < node)..];
    own.iter().take_while(move |(from, _)| *from == node).map(|(_, to)| *to)
}

/// Gives each node a place of its own, or one in a group.
fn places(graph: &Graph, column_of: &[usize]) -> Vec<Place> {
    let mut feeders = vec![Vec::new(); graph.nodes.len()];
    graph.edges.iter().for_each(|&(from, to)| feeders[to].push(from));
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for (node, (own, _)) in graph.nodes.iter().enumerate() {
        let may_join = matches!(own, Node::Name(_))
            && !feeders[node].is_empty()
            && targets(graph, node).next().is_none();
        alike
            .entry((column_of[node], may_join.then_some(&feeders[node]).ok_or(node)))
            .or_default()
            .push(node);
    }
    let last_column = column_of.iter().copied().max().unwrap_or(0);
    let in_last_column = column_of.iter().filter(|column| **column == last_column).count();
    let mut places = Vec::new();
    for ((column, _), nodes) in alike {
        // A group spreads sideways only if it has most of the last column. The room beside other nodes would be wasted.
        let may_spread = column == last_column && 2 * nodes.len() > in_last_column;
        let across = if may_spread { (nodes.len() / 8 + 1).min(3) } else { 1 };
        match nodes.len() {
            SMALLEST_GROUP.. => places.push(Place { nodes, column, top: 0.0, across }),
            _ => places.extend(nodes.into_iter().map(|node| Place {
                nodes: vec![node],
                column,
                top: 0.0,
                across: 1,
            })),
        }
    }
    places.sort_by_key(|place| place.nodes[0]);
    places
}

/// Sweeps from left to right and back, and moves each place towards its neighbours in the column that the sweep comes from.
fn arrange(places: &mut [Place], neighbours: &[Vec<usize>]) {
    let count = places.iter().map(|place| place.column + 1).max().unwrap_or(0);
    let mut columns = vec![Vec::new(); count];
    places.iter().enumerate().for_each(|(index, place)| columns[place.column].push(index));
    for column in &columns {
        stack(places, &Vec::from_iter(column.iter().map(|place| (*place, 0.0))));
    }
    for goes_right in (0..=2 * SWEEPS).map(|sweep| sweep % 2 == 0) {
        for step in 0..count {
            let column = if goes_right { step } else { count - 1 - step };
            let mut wishes = Vec::from_iter(columns[column].iter().map(|&place| {
                let behind = neighbours[place]
                    .iter()
                    .map(|other| &places[*other])
                    .filter(|other| (other.column < column) == goes_right);
                let (sum, number) =
                    behind.fold((0.0, 0.0), |(sum, number), other| (sum + other.level(), number + 1.0));
                (place, if number > 0.0 { sum / number } else { places[place].level() })
            }));
            wishes.sort_by(|one, other| one.1.total_cmp(&other.1));
            stack(places, &wishes);
            columns[column] = wishes.into_iter().map(|(place, _)| place).collect();
        }
    }
    let top = places.iter().map(|place| place.top).fold(f64::INFINITY, f64::min);
    places.iter_mut().for_each(|place| place.top = (place.top - top).round());
}

/// Stacks one column's places in the given order, each as near as it can be to the level that it wishes for. Places that
/// would overlap form a run, which goes where its members wish to be on average.
fn stack(places: &mut [Place], wishes: &[(usize, f64)]) {
    // Each run has the sum of the tops that its members wish for, less the height of all above them, and their number.
    let (mut runs, mut above) = (Vec::<(f64, usize)>::new(), 0.0);
    for &(place, level) in wishes {
        let mut run = (level - places[place].anchor() - above, 1);
        while let Some(earlier) = runs.pop_if(|earlier| earlier.0 / earlier.1 as f64 >= run.0 / run.1 as f64)
        {
            run = (earlier.0 + run.0, earlier.1 + run.1);
        }
        runs.push(run);
        above += places[place].height();
    }
    above = 0.0;
    let shifts = runs.into_iter().flat_map(|(sum, number)| std::iter::repeat_n(sum / number as f64, number));
    for (&(place, _), shift) in wishes.iter().zip(shifts) {
        places[place].top = shift + above;
        above += places[place].height();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(nodes: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Graph {
        let node = |index: usize| Node::Name(format!("{index:03}"));
        let edges = Vec::from_iter(edges.into_iter().map(|(from, to)| (node(from), node(to))));
        Graph::new((0..nodes).map(|index| (node(index), 0)).collect(), &edges)
    }

    #[test]
    fn in_any_graph_every_node_has_one_place_every_edge_a_route_and_nothing_overlaps() {
        let mut state = 1_u64;
        let mut random = move |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        for size in 1..60 {
            let graph = graph(
                size,
                Vec::from_iter((0..random(2 * size)).map(|_| (random(size / 3 + 1), random(size)))),
            );
            let layout = Layout::of(&graph);
            let mut placed = Vec::from_iter(layout.places.iter().flat_map(|place| place.nodes.clone()));
            placed.sort_unstable();
            assert_eq!(placed, Vec::from_iter(0..size));
            let mut routed = Vec::from_iter(
                layout.routes.iter().flat_map(|route| route.to.iter().map(|to| (route.from, *to))),
            );
            routed.sort_unstable();
            assert_eq!(routed, graph.edges);
            for (index, one) in layout.places.iter().enumerate() {
                for other in layout.places[..index].iter().filter(|other| other.column == one.column) {
                    assert!(
                        one.top + one.height() <= other.top + 1.0
                            || other.top + other.height() <= one.top + 1.0
                    );
                }
            }
        }
    }

    #[test]
    fn events_go_to_the_right_except_where_they_close_a_loop() {
        let layout = Layout::of(&graph(4, [(0, 1), (1, 2), (2, 1), (0, 3), (2, 3)]));
        let columns = Vec::from_iter(
            layout.routes.iter().map(|route| Vec::from_iter(route.points.iter().map(|point| point.0))),
        );
        assert_eq!(columns, [&[0, 1][..], &[0, 1, 2, 3], &[1, 2], &[2, 1], &[2, 3]]);
    }

    #[test]
    fn a_hundred_observers_of_the_same_types_share_their_edges() {
        let layout = Layout::of(&graph(105, (0..5).flat_map(|from| (5..105).map(move |to| (from, to)))));
        assert_eq!((layout.routes.len(), layout.columns, layout.height), (5, 4, 34.0 * ROW + ROW / 2.0));
    }
}
