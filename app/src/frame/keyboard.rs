//! Shortcuts. They move the browser's own focus and press real buttons, so a page joins in by marking its parts:
//! `data-row` on the siblings that `j` and `k` walk, and `data-retry` on what holds a Retry button.

use leptos::{ev, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, KeyboardEvent};

use crate::{
    live::{Connection, Live},
    paths,
};

const SHORTCUTS: [(&str, &str); 6] = [
    ("/", "Search this page, or go to the events"),
    ("j", "Next row"),
    ("k", "Previous row"),
    ("Enter", "Open the row"),
    ("r", "Retry the row, or the open message"),
    ("?", "Show this list"),
];

#[component]
pub fn Keyboard() -> impl IntoView {
    let live = Live::expect();
    Effect::new(|| _ = window_event_listener(ev::keydown, |event| _ = obey(&event)));
    let row =
        |(key, effect): (&'static str, &'static str)| view! { <dt><kbd>{key}</kbd></dt> <dd>{effect}</dd> };
    view! {
        <button
            class="button keys"
            popovertarget="shortcuts"
            aria-label="Keyboard shortcuts"
            hidden=move || live.connection() == Connection::Off
        >
            "?"
        </button>
        <div class="confirm" id="shortcuts" popover="auto" role="dialog" aria-label="Keyboard shortcuts">
            <strong>"Keyboard shortcuts"</strong>
            <dl class="facts">{SHORTCUTS.map(row)}</dl>
        </div>
    }
    .into_any()
}

fn obey(event: &KeyboardEvent) -> Option<()> {
    let focused = document().active_element()?;
    let is_typing = focused.matches("textarea, input:not([type=checkbox])").ok()?;
    let is_asking = first("[role=alertdialog]:popover-open").is_some();
    if is_typing || is_asking || event.ctrl_key() || event.meta_key() || event.alt_key() {
        return None;
    }
    let row = focused.closest("[data-row]").ok().flatten();
    match event.key().as_str() {
        "/" => match first("main input[type=search]") {
            Some(search) => search.focus().ok()?,
            None => first(&format!("nav a[href='{}']", paths::href(paths::EVENTS)))?.click(),
        },
        "j" => step(row, Element::next_element_sibling)?,
        "k" => step(row, Element::previous_element_sibling)?,
        // With the editor open, a retry of the original is surely not what was meant.
        "r" if !event.repeat() && first(".editor[open]").is_none() => retry(row)?,
        "?" => first("button.keys")?.click(),
        _ => return None,
    }
    event.prevent_default();
    Some(())
}

fn retry(row: Option<Element>) -> Option<()> {
    within(&row.clone().or_else(|| Some(first(".detail")?.into()))?, "[data-retry] button")?.click();
    // The row is about to go, and would take the focus with it.
    if row.is_some() {
        step(row.clone(), Element::next_element_sibling)
            .or_else(|| step(row, Element::previous_element_sibling));
    }
    Some(())
}

fn step(from: Option<Element>, neighbour: fn(&Element) -> Option<Element>) -> Option<()> {
    let row = match from {
        Some(row) => neighbour(&row)?,
        None => first("[data-row].opened").or_else(|| first("[data-row]"))?.into(),
    };
    within(&row, "a")?.focus().ok()
}

fn first(selector: &str) -> Option<HtmlElement> {
    within(&document().document_element()?, selector)
}

fn within(element: &Element, selector: &str) -> Option<HtmlElement> {
    element.query_selector(selector).ok()??.dyn_into().ok()
}
