//! Small components for text: headings, figures, notices and ages.

use chrono::{DateTime, Utc};
use ensue_model::Consequence;
use leptos::prelude::*;
use leptos_meta::Title;

use super::{Commands, lists::scoped};
use crate::{format, live::Live};

/// Renders a page's heading and content, and provides the `Commands` that its buttons share.
#[component]
pub fn Page(
    #[prop(into)] title: String,
    #[prop(into)] summary: String,
    /// The link to the list that this page belongs to, and that list's name.
    #[prop(optional)]
    within: Option<(String, &'static str)>,
    children: Children,
) -> impl IntoView {
    let commands = Commands::provide();
    view! {
        <Title text=title.clone() />
        <div class="page-heading">
            {within.map(|(href, name)| view! { <a class="note" href=href>{format!("← {name}")}</a> })}
            <h1>{title}</h1>
            <p class="quiet">{summary}</p>
        </div>
        {scoped(children)}
        {commands.toasts()}
    }
    .into_any()
}

/// Renders one figure of a `.totals` row.
pub(crate) fn figure(
    id: &'static str,
    label: &'static str,
    hint: &'static str,
    value: Signal<String>,
) -> AnyView {
    view! {
        <div>
            <dt>{label}</dt>
            <dd class="figure" data-total=id>{value}</dd>
            <dd class="quiet">{hint}</dd>
        </div>
    }
    .into_any()
}

/// Renders one figure of a `.figures` list.
pub(crate) fn small_figure(label: &'static str, value: impl IntoView + 'static) -> AnyView {
    view! { <div><dt>{label}</dt> <dd data-figure=label>{value.into_any()}</dd></div> }.into_any()
}

/// Renders a text in which backticks mark names, as they do in Ensue's errors. A text with an unmatched backtick is
/// shown as it is.
pub(crate) fn prose(text: &str) -> AnyView {
    let pieces: Vec<_> = text.split('`').collect();
    if pieces.len() % 2 == 0 {
        return view! { <span>{text.to_owned()}</span> }.into_any();
    }
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => piece.to_owned().into_any(),
        _ => view! { <code>{piece.to_owned()}</code> }.into_any(),
    };
    let pieces = pieces.into_iter().enumerate().filter(|(_, piece)| !piece.is_empty()).map(piece);
    view! { <span>{pieces.collect_view()}</span> }.into_any()
}

/// Returns the `inner_html` of a textarea that holds this text. Leptos does not escape the children of a textarea, and
/// the browser reads them as markup.
pub(crate) fn textarea_markup(text: &str) -> String {
    // In a document, HTML drops a newline that comes straight after `<textarea>`.
    let dropped = if cfg!(feature = "ssr") && text.starts_with('\n') { "\n" } else { "" };
    format!("{dropped}{}", text.replace('&', "&amp;").replace('<', "&lt;"))
}

pub(crate) fn consequence_list(all: Vec<Consequence>) -> AnyView {
    let item = |one: Consequence| {
        view! { <li class:risk=one.is_risk>{prose(&format::sentence(&format::capitalised(&one.text)))}</li> }
    };
    view! { <ul class="consequences" hidden=all.is_empty()>{all.clone().into_iter().map(item).collect_view()}</ul> }.into_any()
}

/// Renders one line of a `.facts` list.
pub(crate) fn fact(label: &'static str, value: impl IntoView + 'static) -> AnyView {
    view! { <dt>{label}</dt> <dd>{value.into_any()}</dd> }.into_any()
}

/// Stands in for an empty list, and says what to do next.
#[component]
pub fn Empty(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <div class="empty">
            <strong>{title}</strong>
            <p>{children()}</p>
        </div>
    }
    .into_any()
}

#[component]
pub fn Ago(#[prop(into)] at: Signal<DateTime<Utc>>) -> impl IntoView {
    let live = Live::expect();
    let age = move || format::span(at.get(), live.now().unwrap_or_default());
    view! { <time title=move || format::moment(at.get())>{move || format!("{} ago", age())}</time> }
        .into_any()
}

/// Shows a badge if an observer, poller, sink or schedule is paused, and another if it has no worker.
#[component]
pub fn RunNotices(
    #[prop(optional, into)] paused: Signal<bool>,
    #[prop(into)] served: Signal<bool>,
    /// The reason for the pause, if it was not an operator who paused.
    #[prop(optional, into)]
    cause: Signal<Option<String>>,
) -> impl IntoView {
    let unserved = "No live worker has this code. Start the program that registers it.";
    view! {
        <Show when=move || paused.get()>
            <span class=move || if cause.read().is_some() { "badge danger" } else { "badge warning" }>
                {move || cause.get().map_or("Paused".to_owned(), |cause| format!("Paused: {cause}"))}
            </span>
        </Show>
        <Show when=move || !served.get()>
            <span class="badge danger" title=unserved>"No worker"</span>
        </Show>
    }
    .into_any()
}

/// Shows the problem that a worker has reported, if there is one.
#[component]
pub fn Trouble(text: Memo<Option<String>>) -> impl IntoView {
    move || text.get().map(|text| view! { <p class="refusal" data-trouble>{prose(&text)}</p> }.into_any())
}
