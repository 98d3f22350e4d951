//! Keyboard shortcuts. They move the browser's own focus and press real buttons, so a page supports them by marking its
//! elements: `data-row` on the siblings that `j` and `k` move through, and `data-retry` on the element around a Retry
//! button.

use leptos::{ev, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, KeyboardEvent};

use crate::live::{Connection, Live};

const SHORTCUTS: [(&str, &str); 6] = [
    ("/", "Find an id, a stream, a key or a name"),
    ("j", "Next row"),
    ("k", "Previous row"),
    ("Enter", "Open the row"),
    ("r", "Retry the row, or the open message"),
    ("?", "Show this list"),
];

#[component]
pub fn Keyboard() -> impl IntoView {
    let live = Live::expect();
    Effect::new(|| _ = window_event_listener(ev::keydown, |event| _ = handle_shortcut(&event)));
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

/// Carries out the key's shortcut. Returns `None` if the key was left to the browser.
fn handle_shortcut(event: &KeyboardEvent) -> Option<()> {
    let focused = document().active_element()?;
    let is_typing = focused.matches("textarea, select, input:not([type=checkbox])").ok()?;
    let is_asking = find_first("[role=alertdialog]:popover-open").is_some();
    if is_typing || is_asking || event.ctrl_key() || event.meta_key() || event.alt_key() {
        return None;
    }
    let row = focused.closest("[data-row]").ok().flatten();
    match event.key().as_str() {
        "/" => find_first(".find input")?.focus().ok()?,
        "j" => focus_neighbour(row, Element::next_element_sibling)?,
        "k" => focus_neighbour(row, Element::previous_element_sibling)?,
        // While the editor is open, the user is unlikely to want a retry with the original data.
        "r" if !event.repeat() && find_first(".editor[open]").is_none() => retry(row)?,
        "?" => find_first("[popovertarget=shortcuts]")?.click(),
        _ => return None,
    }
    event.prevent_default();
    Some(())
}

/// Presses the Retry button of the focused row, or else of the open message.
fn retry(row: Option<Element>) -> Option<()> {
    find_within(&row.clone().or_else(|| Some(find_first(".detail")?.into()))?, "[data-retry] button")?
        .click();
    // The retried row is about to be removed, so the focus moves to a neighbour before it is lost.
    if row.is_some() {
        focus_neighbour(row.clone(), Element::next_element_sibling)
            .or_else(|| focus_neighbour(row, Element::previous_element_sibling));
    }
    Some(())
}

/// Moves the focus to a neighbour of the row. With no row to start from, it focuses the open row, or else the first.
fn focus_neighbour(from: Option<Element>, neighbour: fn(&Element) -> Option<Element>) -> Option<()> {
    let row = match from {
        Some(row) => neighbour(&row)?,
        None => find_first("[data-row].opened").or_else(|| find_first("[data-row]"))?.into(),
    };
    find_within(&row, "a")?.focus().ok()
}

fn find_first(selector: &str) -> Option<HtmlElement> {
    find_within(&document().document_element()?, selector)
}

fn find_within(element: &Element, selector: &str) -> Option<HtmlElement> {
    element.query_selector(selector).ok()??.dyn_into().ok()
}
