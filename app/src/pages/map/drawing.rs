//! Draws a laid-out graph. Nodes and rates are HTML, over an SVG of the edges. Every place is a percentage, so the drawing
//! fills any width without a script.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

use ensue_model::{EventCounts, Urgency};
use leptos::prelude::*;

use super::{
    figures::{Card, Rates},
    graph::{Graph, Node},
    layout::{Layout, Place, ROW, Route},
};

/// The width of a column, which has a node and the gap that edges cross.
const COLUMN: f64 = 100.0;

/// A map with more nodes than this is dense. Its nodes have one line, and its edges are faint until one is pointed at.
pub(super) const MOST_NODES_AT_A_GLANCE: usize = 40;

/// The least distance between the rates in one gap, in pixels.
const LABEL_HEIGHT: f64 = 17.0;

/// The small map has no names if it is higher than this at full size.
const HIGHEST_WITH_NAMES: f64 = 16.0 * ROW;

/// What a drawing follows while it stays in place.
#[derive(Clone, Copy)]
pub(super) struct MapSignals {
    pub(super) cards: Memo<BTreeMap<Node, Card>>,
    pub(super) rates: Memo<Rates>,
    /// The chosen node, with all that is upstream of it and all that is downstream.
    pub(super) chosen: Memo<Option<(Node, [BTreeSet<Node>; 2])>>,
    /// The node that the pointer or the focus is on.
    pub(super) pointed: RwSignal<Option<Node>>,
    /// Returns the link that chooses a node.
    pub(super) choose: Callback<Node, String>,
}

/// Turns the layout's columns and heights into percentages of the whole.
#[derive(Clone, Copy)]
struct Canvas {
    width: f64,
    height: f64,
    /// The width of a node.
    node: f64,
    is_dense: bool,
}

impl Canvas {
    fn style(self, (left, top): (f64, f64), (width, height): (f64, f64)) -> String {
        let [left, width] = [left, width].map(|length| length * 100.0 / self.width);
        let [top, height] = [top, height].map(|length| length * 100.0 / self.height);
        format!("left:{left:.3}%;top:{top:.3}%;width:{width:.3}%;height:{height:.3}%")
    }
}

pub(super) fn draw(graph: &Graph, signals: MapSignals, is_small: bool) -> AnyView {
    let layout = Layout::of(graph);
    let is_dense = graph.nodes.len() > MOST_NODES_AT_A_GLANCE;
    // Many edges need wide gaps, and only a few columns leave room for those.
    let node = if is_dense && layout.columns <= 3 { 55.0 } else { 74.0 };
    let width = (layout.columns.max(1) - 1) as f64 * COLUMN + node;
    let canvas = Canvas { width, height: layout.height.max(ROW), node, is_dense };
    let (mut labels, mut taken) = (Vec::new(), Vec::new());
    let edges = Vec::from_iter(layout.routes.iter().map(|route| {
        let (from, to) = (graph.nodes[route.from].0.clone(), Vec::from_iter(route.to.iter().map(|to| graph.nodes[*to].0.clone())));
        let (ends, is_from_type) = ((from.clone(), to[0].clone()), matches!(from, Node::Type(..)));
        let counts = Memo::new(move |_| signals.rates.read().get(&ends).copied().unwrap_or_default());
        let rate_ends = (from.clone(), if is_from_type { vec![from.clone()] } else { to.clone() });
        let touched = [to.clone(), vec![from.clone()]].concat();
        let is_pointed = Memo::new(move |_| signals.pointed.read().as_ref().is_some_and(|node| touched.contains(node)));
        let relation = relation_of((from, to), signals);
        if let Some(spot) = label_spot(route, canvas, is_from_type, &mut taken).filter(|_| !is_small) {
            let (style, arrow) = (canvas.style(spot, (0.0, 0.0)), is_back(route).then_some("← "));
            labels.push(view! { <span class="rate" style=style data-relation=relation_of(rate_ends, signals)>{arrow} {move || counts.read().rate()}</span> });
        }
        view! { <path d=path(route, canvas) class:pointed=is_pointed class:back=is_back(route) data-flow=move || strength(&counts.read()) data-relation=relation /> }
    }));
    let places = layout.places.iter().map(|place| place_view(place, graph, canvas, signals, is_small));
    let has_names = !is_small || layout.height <= HIGHEST_WITH_NAMES && layout.columns <= 9;
    let style = format!("--columns:{};--height:{}px", layout.columns, canvas.height);
    view! {
        <div class="map" class:small=is_small class:dense=is_dense && !is_small class:nameless=!has_names style=style>
            <svg viewBox=format!("0 0 {} {}", canvas.width, canvas.height) preserveAspectRatio="none" aria-hidden="true">{edges}</svg>
            <div aria-hidden="true">{labels}</div>
            {places.collect_view()}
        </div>
    }
    .into_any()
}

/// Says whether the edges from one node to some others are up or down stream of the chosen node, if one is chosen.
fn relation_of((from, to): (Node, Vec<Node>), signals: MapSignals) -> Memo<Option<&'static str>> {
    let is_within =
        move |side: &BTreeSet<Node>| side.contains(&from) && to.iter().any(|to| side.contains(to));
    Memo::new(move |_| {
        signals
            .chosen
            .read()
            .as_ref()
            .map(|(_, sides)| if sides.iter().any(&is_within) { "related" } else { "apart" })
    })
}

/// Renders a place's nodes, within a frame if they are a group.
fn place_view(place: &Place, graph: &Graph, canvas: Canvas, signals: MapSignals, is_small: bool) -> AnyView {
    // Within a group no edge needs the gap, so its nodes stand closer.
    let step = canvas.node + 3.0;
    let left = place.column as f64 * COLUMN;
    let frame = (place.nodes.len() > 1).then(|| {
        let size = ((place.across - 1) as f64 * step + canvas.node, place.height());
        view! { <div class="group" style=canvas.style((left, place.top), size)></div> }
    });
    let nodes = place.nodes.iter().enumerate().map(|(index, node)| {
        let corner =
            (left + (index % place.across) as f64 * step, place.top + (index / place.across) as f64 * ROW);
        node_view(graph.nodes[*node].0.clone(), canvas.style(corner, (canvas.node, ROW)), signals, is_small)
    });
    view! { {frame} {nodes.collect_view()} }.into_any()
}

fn node_view(node: Node, style: String, signals: MapSignals, is_small: bool) -> AnyView {
    let (label, id, is_type) = (node.label().to_owned(), node.id(), matches!(node, Node::Type(..)));
    let node = StoredValue::new(node);
    let card = Memo::new(move |_| signals.cards.read().get(&node.read_value()).cloned().unwrap_or_default());
    let urgency =
        move || card.with(|card| card.state.0.map(Urgency::as_str).or(card.is_untaken.then_some("untaken")));
    if is_small {
        return view! { <div class="node" class:type=is_type style=style data-state=urgency><div><span class="name"><bdi>{label}</bdi></span></div></div> }.into_any();
    }
    let relation = Memo::new(move |_| {
        signals.chosen.read().as_ref().map(|(chosen, sides)| match &*node.read_value() {
            own if own == chosen => "chosen",
            own if sides.iter().any(|side| side.contains(own)) => "related",
            _ => "apart",
        })
    });
    let note = move || match card.get() {
        Card { noun, state: (_, text), .. } if text.is_empty() || text.starts_with("Up to date") => {
            noun.to_owned()
        }
        Card { state: (urgency, text), .. } if is_type || urgency.is_some() => text,
        Card { noun, state: (_, text), .. } => format!("{noun}, {text}"),
    };
    let point = move |is_on: bool| _ = signals.pointed.try_set(node.try_get_value().filter(|_| is_on));
    let title =
        move || card.with(|card| format!("{}, {}\n{}", node.read_value().label(), card.noun, card.state.1));
    view! {
        <div class="node" class:type=is_type style=style data-node=id data-state=urgency data-relation=relation>
            <div on:mouseenter=move |_| point(true) on:mouseleave=move |_| point(false) on:focusin=move |_| point(true) on:focusout=move |_| point(false)>
                <a
                    href=move || signals.choose.run(node.get_value())
                    title=title
                    aria-current=move || (relation.get() == Some("chosen")).then_some("true")
                    data-noscroll
                >
                    <span class="name"><bdi>{label.clone()}</bdi></span> " " <span class="note">{note}</span>
                </a>
                <a class="open" href=move || card.get().page aria-label=format!("Open {label}") title="Open its page">"→"</a>
            </div>
        </div>
    }
    .into_any()
}

fn is_back(route: &Route) -> bool {
    route.points[0].0 >= route.points[route.points.len() - 1].0
}

fn path(route: &Route, canvas: Canvas) -> String {
    let left = |column: usize| column as f64 * COLUMN;
    let (column, mut level) = route.points[0];
    if is_back(route) {
        // It leaves beneath the edges that come in, so that the two directions between a pair of nodes stay apart.
        let (end, drop) = (route.points[route.points.len() - 1], ROW / 4.0);
        let (from, to, bend) = (
            (left(column), level + drop),
            (left(end.0) + canvas.node, end.1 + drop),
            (COLUMN - canvas.node) / 2.0,
        );
        return format!(
            "M{} {}C{} {} {} {} {} {}",
            from.0,
            from.1,
            from.0 - bend,
            from.1 + drop,
            to.0 + bend,
            to.1 + drop,
            to.0,
            to.1
        );
    }
    let mut path = format!("M{} {level}", left(column) + canvas.node);
    for (index, &(column, next)) in route.points.iter().enumerate().skip(1) {
        let middle = left(column) - (COLUMN - canvas.node) / 2.0;
        _ = write!(path, "C{middle} {level} {middle} {next} {} {next}", left(column));
        if index + 1 < route.points.len() {
            _ = write!(path, "h{}", canvas.node);
        }
        level = next;
    }
    path
}

/// Returns a free spot for a route's rate. A crowded gap may have none.
///
/// A rate stands beside its type. All of the edges from a type have the same rate, so they share one spot.
fn label_spot(
    route: &Route,
    canvas: Canvas,
    is_from_type: bool,
    taken: &mut Vec<(usize, f64)>,
) -> Option<(f64, f64)> {
    const CLOSE_TO_TYPE: f64 = 9.0;
    let [.., (_, from), (column, to)] = route.points[..] else { return None };
    let (start_column, start) = route.points[0];
    let (column, levels) = match (is_from_type, is_back(route)) {
        (true, _) => (start_column + 1, vec![start]),
        (_, true) => (column + 1, vec![to + ROW * 0.4]),
        _ => (column, [1.0, 0.7, 0.5, 0.3].map(|part| from + (to - from) * part).to_vec()),
    };
    let least = if canvas.is_dense { 2.0 * LABEL_HEIGHT } else { LABEL_HEIGHT };
    let is_free =
        |level: &f64| taken.iter().all(|(gap, other)| *gap != column || (other - level).abs() >= least);
    let level = levels.into_iter().find(is_free)?;
    taken.push((column, level));
    let (gap, from_type) =
        (COLUMN - canvas.node, if canvas.is_dense { CLOSE_TO_TYPE } else { (COLUMN - canvas.node) / 2.0 });
    Some((
        column as f64 * COLUMN - if is_from_type || is_back(route) { gap - from_type } else { from_type },
        level,
    ))
}

/// Returns a word for how thick an edge is drawn.
fn strength(counts: &EventCounts) -> &'static str {
    match counts.per_minute {
        0 => "idle",
        1..60 => "light",
        60..6000 => "steady",
        _ => "heavy",
    }
}
