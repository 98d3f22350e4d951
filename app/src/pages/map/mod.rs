//! The map of what publishes and what takes each type of event, as a page and in small.

mod drawing;
mod figures;
mod graph;
mod layout;

use std::collections::BTreeSet;

use ensue_model::Catalogue;
use leptos::prelude::*;

use self::{
    drawing::{MOST_NODES_AT_A_GLANCE, MapSignals},
    graph::{Graph, Node},
};
use crate::{
    format,
    live::Live,
    parts::{Empty, FilterForm, Page, loaded, loaded_quietly, prose, rebuilt},
    paths, queries,
    query::Query,
};

#[component]
pub fn MapPage() -> impl IntoView {
    let live = Live::expect();
    let catalogue = Resource::new(move || live.slow_tick(), |_| queries::catalogue());
    view! {
        <Page title="Map" summary="Who publishes each type of event, who takes it, and what follows from that.">
            {loaded(catalogue, whole)}
        </Page>
    }
}

/// Renders the small map, which is a link to the large one.
pub(super) fn small() -> AnyView {
    let live = Live::expect();
    loaded_quietly(Resource::new(move || live.slow_tick(), |_| queries::catalogue()), move |catalogue| {
        let graph = Memo::new(move |_| live.with(|status| Graph::of(status, &catalogue.read())));
        let signals = signals(catalogue, graph, Memo::new(|_| None));
        view! {
            <a class="card small-map" href=paths::href(paths::MAP) aria-label="Open the map" hidden=move || graph.read().nodes.is_empty()>
                <div aria-hidden="true">{rebuilt(move || graph.get(), move |graph| drawing::draw(&graph, signals, true))}</div>
            </a>
        }
        .into_any()
    })
}

pub(super) fn href_of_type(sequence: &str, name: &str) -> String {
    Query::default().with("node", Node::Type(sequence.to_owned(), name.to_owned()).id()).href(paths::MAP)
}

fn signals(catalogue: Signal<Catalogue>, graph: Memo<Graph>, chosen: Memo<Option<usize>>) -> MapSignals {
    let live = Live::expect();
    let with_sides = Memo::new(move |_| {
        let (graph, index) = (graph.read(), chosen.get()?);
        let node = |index: usize| graph.nodes[index].0.clone();
        Some((node(index), graph.around(index).map(|side| BTreeSet::from_iter(side.into_iter().map(node)))))
    });
    let choose = move |node: Node| {
        // To choose the chosen node again is to choose none.
        let is_chosen = with_sides.read().as_ref().is_some_and(|(chosen, _)| *chosen == node);
        Query::default().with_any("node", (!is_chosen).then(|| node.id())).href(paths::MAP)
    };
    MapSignals {
        cards: Memo::new(move |_| live.with(|status| figures::cards(status, &catalogue.read()))),
        rates: Memo::new(move |_| live.with(|status| figures::rates(status, &catalogue.read()))),
        chosen: with_sides,
        pointed: RwSignal::new(None),
        choose: Callback::new(choose),
    }
}

fn whole(catalogue: Signal<Catalogue>) -> AnyView {
    let (live, query) = (Live::expect(), Query::current());
    let graph = Memo::new(move |_| live.with(|status| Graph::of(status, &catalogue.read())));
    let chosen = Memo::new(move |_| graph.read().find(&query.read().get::<String>("node")?));
    let signals = signals(catalogue, graph, chosen);
    // In a dense map, all that is apart from the chosen node is hidden. The rest would be screens away.
    let shown = move || match (graph.get(), chosen.get()) {
        (graph, Some(node)) if graph.nodes.len() > MOST_NODES_AT_A_GLANCE => graph.only_around(node),
        (graph, _) => graph,
    };
    let draw = move |graph: Graph| {
        match graph.nodes.is_empty() {
        true => view! { <Empty title="Nothing to draw">"Publish an event, or start a program that has observers."</Empty> }.into_any(),
        false => view! { <div class="map-frame">{drawing::draw(&graph, signals, false)}</div> }.into_any(),
    }
    };
    let uncounted = move || {
        let count = Some(catalogue.read().uncounted).filter(|count| *count > 0)?;
        let text = format!(
            "A worker has yet to count {}, so the map may lack types.",
            format::counted(count, "event")
        );
        Some(view! { <p class="caution">{text}</p> })
    };
    view! {
        {uncounted}
        <section class="card" aria-label="Map">
            <div class="toolbar card-title map-choice">{rebuilt(move || signals.chosen.get(), move |chosen| choice(chosen, signals))}
                {rebuilt(move || Some(graph.get()).filter(|graph| graph.nodes.len() > MOST_NODES_AT_A_GLANCE), |graph| graph.map(picker).into_any())}
            </div>
            {rebuilt(shown, draw)}
        </section>
        {rebuilt(move || signals.chosen.get(), move |chosen| chosen.map(|chosen| sides(&chosen, signals)).into_any())}
    }
    .into_any()
}

/// Renders a list of the nodes by name, since those of a dense map are in no such order.
fn picker(graph: Graph) -> AnyView {
    let option =
        |(node, _): (Node, usize)| view! { <option value=node.id()>{node.label().to_owned()}</option> };
    view! {
        <FilterForm path=paths::MAP keeps=&[] class="lookup">
            <select name="node" aria-label="Node">{graph.nodes.into_iter().map(option).collect_view()}</select>
            <button class="button">"Choose"</button>
        </FilterForm>
    }
    .into_any()
}

/// Renders the line above the map, which says how the chosen node stands.
fn choice(chosen: Option<(Node, [BTreeSet<Node>; 2])>, signals: MapSignals) -> AnyView {
    let Some((node, _)) = chosen else {
        return view! { <p class="quiet">"Choose anything to see all that is upstream and downstream of it. Its arrow leads to its page."</p> }
            .into_any();
    };
    let label = node.label().to_owned();
    let card = Memo::new(move |_| signals.cards.read().get(&node).cloned().unwrap_or_default());
    view! {
        <p class="line">
            <strong>{label}</strong>
            <span class="quiet">{move || card.read().noun}</span>
            <span data-urgency=move || card.read().state.0.map(ensue_model::Urgency::as_str)>{move || card.get().state.1}</span>
            {move || card.get().trouble.map(|text| prose(&format::sentence(&text)))}
        </p>
        <div class="actions">
            <a class="button" href=move || card.get().page>"Open its page"</a>
            <a class="button" href=paths::href(paths::MAP) data-noscroll>"Show all"</a>
        </div>
    }
    .into_any()
}

/// Lists in words what the map highlights, with the rate of each edge to or from the chosen node.
fn sides((chosen, sides): &(Node, [BTreeSet<Node>; 2]), signals: MapSignals) -> AnyView {
    let list = |title: &'static str, side: &BTreeSet<Node>, is_up: bool| {
        let item = |node: &Node| {
            let (own, other) = (node.clone(), chosen.clone());
            let edge = if is_up { (own.clone(), other) } else { (other, own.clone()) };
            let card = Memo::new(move |_| signals.cards.read().get(&own).cloned().unwrap_or_default());
            view! {
                <li>
                    <span class="line"><a class="name" href=move || card.get().page>{node.label().to_owned()}</a> <span class="quiet">{move || card.read().noun}</span></span>
                    <span class="note count">{move || signals.rates.read().get(&edge)?.rate()}</span>
                </li>
            }
        };
        view! {
            <section class="card" aria-label=title>
                <h2 class="card-title">{title}</h2>
                <ul class="list">{side.iter().filter(|node| *node != chosen).map(item).collect_view()}</ul>
                <p class="nothing" hidden={side.len() > 1}>"Nothing."</p>
            </section>
        }
    };
    view! { <div class="halves">{list("Upstream", &sides[0], true)} {list("Downstream", &sides[1], false)}</div> }.into_any()
}
