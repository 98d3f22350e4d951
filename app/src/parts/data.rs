//! Shows JSON indented and coloured, and how an edit has changed it. Values are never parsed into numbers, so each is
//! shown as it was written.

use ensue_model::{Difference, json::JsonTree};
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{HtmlDocument, HtmlElement, HtmlTextAreaElement};

use super::verbatim;
use crate::{
    format,
    live::{Connection, Live},
};

/// Longer data is only indented, and an edit of it is not compared. An element for each value would make the page slow.
const MOST_BYTES: usize = 32 * 1024;

/// Renders JSON text. Its objects and lists can be folded, and the button copies the text exactly as it is stored.
pub(crate) fn data_view(text: String) -> AnyView {
    let body = match JsonTree::parse(&text) {
        Some(json) if text.len() <= MOST_BYTES => {
            view! { <div class="json">{value(None, &json, false)}</div> }.into_any()
        }
        Some(json) => verbatim(json.to_string()),
        None => verbatim(text.clone()),
    };
    let (live, label) = (Live::expect(), RwSignal::new("Copy"));
    let press = move |_| label.set(if copy_text(&text).is_some() { "Copied" } else { "Not copied" });
    view! {
        <div class="data">
            <button class="button" aria-live="polite" hidden=move || live.connection() == Connection::Off on:click=press on:blur=move |_| label.set("Copy")>
                {label}
            </button>
            {body}
        </div>
    }
    .into_any()
}

fn value(name: Option<&str>, json: &JsonTree<'_>, has_comma: bool) -> AnyView {
    let name = name.map(|name| view! { <span class="key">{serde_json::json!(name).to_string()}</span> ": " });
    let comma = has_comma.then_some(",");
    let (items, [open, close], noun): (Vec<_>, _, _) = match json {
        JsonTree::Object(fields) if !fields.is_empty() => {
            (fields.iter().map(|(name, value)| (Some(&**name), value)).collect(), ["{", "}"], "field")
        }
        JsonTree::Array(items) if !items.is_empty() => {
            (items.iter().map(|item| (None, item)).collect(), ["[", "]"], "item")
        }
        _ => {
            return view! { <div>{name} <span class=json.kind()>{json.to_string()}</span> {comma}</div> }
                .into_any();
        }
    };
    let folded =
        format!(" {} {close}{}", format::counted(items.len() as u64, noun), comma.unwrap_or_default());
    let inside =
        items.iter().enumerate().map(|(index, (name, item))| value(*name, item, index + 1 < items.len()));
    view! {
        <details open>
            <summary data-folded=folded>{name} {open}</summary>
            <div class="inside">{inside.collect_view()}</div>
            <div>{close} {comma}</div>
        </details>
    }
    .into_any()
}

/// Renders how edited data differs from the event's own, line by line once both are indented.
pub(crate) fn data_change(own: Option<&str>, edited: &str) -> AnyView {
    let own = own.unwrap_or_default();
    if own.len().max(edited.len()) > MOST_BYTES {
        return data_view(edited.to_owned());
    }
    let [own, edited] =
        [own, edited].map(|text| JsonTree::parse(text).map_or(text.to_owned(), |json| json.to_string()));
    changed_lines(ensue_model::format::changed_lines(&own, &edited))
}

/// Renders the lines of two texts, with a sign before each line that only one of them has.
pub(crate) fn changed_lines(lines: Vec<(Option<Difference>, String)>) -> AnyView {
    let line = |(difference, text): (Option<Difference>, String)| match difference {
        Some(Difference::Removed) => view! { <del>{format!("- {text}\n")}</del> }.into_any(),
        Some(_) => view! { <ins>{format!("+ {text}\n")}</ins> }.into_any(),
        None => view! { <span>{format!("  {text}\n")}</span> }.into_any(),
    };
    view! { <pre class="changed-lines"><code>{lines.into_iter().map(line).collect_view()}</code></pre> }
        .into_any()
}

/// Copies a textarea's text, and returns whether that worked. The newer Clipboard API is not used, because a page that
/// is served over plain HTTP from another machine does not have it.
pub(crate) fn copy(textarea: &HtmlTextAreaElement) -> bool {
    _ = textarea.focus();
    textarea.select();
    document().unchecked_into::<HtmlDocument>().exec_command("copy").unwrap_or(false)
}

fn copy_text(text: &str) -> Option<()> {
    let button: HtmlElement = document().active_element()?.dyn_into().ok()?;
    let textarea: HtmlTextAreaElement = document().create_element("textarea").ok()?.dyn_into().ok()?;
    textarea.set_attribute("style", "position: fixed; top: 0; opacity: 0").ok()?;
    textarea.set_value(text);
    document().body()?.append_child(&textarea).ok()?;
    let is_copied = copy(&textarea);
    textarea.remove();
    _ = button.focus();
    is_copied.then_some(())
}
