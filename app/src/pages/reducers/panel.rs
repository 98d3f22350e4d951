//! What the panels under a reducer have in common.

use leptos::{ev, prelude::*};

use super::{
    Reducer,
    place::{PanelKind, Place},
};
use crate::paths;

/// Builds a panel when the URL opens it, and keeps that panel while the place within it changes.
pub(super) fn when_open(
    reducer: Reducer,
    view: PanelKind,
    panel: fn(Reducer, Memo<Place>) -> AnyView,
) -> impl IntoView {
    let in_url = Place::in_url(reducer);
    let wanted = move || in_url.get().filter(|place| place.view == view);
    let open = Memo::new(move |_| wanted().is_some());
    // A panel that is closing keeps its last place. Otherwise it would load data for another panel's place before it is
    // removed.
    let place = Memo::new(move |last: Option<&Place>| wanted().or_else(|| last.cloned()).unwrap_or_default());
    move || open.get().then(|| untrack(|| panel(reducer, place)))
}

#[component]
pub fn Panel(name: &'static str, #[prop(into)] title: Signal<String>, children: Children) -> impl IntoView {
    view! {
        <div class="panel" data-panel=name>
            <div class="toolbar">
                <h3>{title}</h3>
                <a class="note" href=paths::href(paths::REDUCERS) data-noscroll>"Close"</a>
            </div>
            {children()}
        </div>
    }
    .into_any()
}

/// Renders a Refresh button, for a panel that costs too much to load on a timer. Without JavaScript, the button is a
/// link to the same place.
pub(super) fn refresh(reducer: Reducer, place: Memo<Place>, asked: RwSignal<u32>) -> AnyView {
    let again = move |event: ev::MouseEvent| {
        event.prevent_default();
        *asked.write() += 1;
    };
    view! { <a class="button" href=move || place.get().href(reducer) on:click=again>"Refresh"</a> }.into_any()
}

pub(super) fn paging(reducer: Reducer, first: Memo<Option<Place>>, next: Memo<Option<Place>>) -> AnyView {
    let link = move |label: &'static str, place: Memo<Option<Place>>| {
        move || Some(view! { <a class="button" href=place.get()?.href(reducer) data-noscroll>{label}</a> })
    };
    view! { <nav class="paging" aria-label="Paging">{link("First", first)} {link("Next", next)}</nav> }
        .into_any()
}
