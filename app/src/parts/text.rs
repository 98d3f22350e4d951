use chrono::{DateTime, Utc};
use ensue_model::Consequence;
use leptos::prelude::*;
use leptos_meta::Title;

use super::{Commands, lists::scoped};
use crate::{format, live::Live};

/// A page's heading, and the scope of its commands.
#[component]
pub fn Page(
    #[prop(into)] title: String,
    #[prop(into)] summary: String,
    /// The list that this page is one of: its link and its name.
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

/// One of a row of `.totals`.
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

/// A sentence in which backticks mark names, as Ensue's errors have it.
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

pub(crate) fn consequence_list(all: Vec<Consequence>) -> AnyView {
    let item = |one: Consequence| {
        view! { <li class:risk=one.is_risk>{prose(&format::sentence(&format::capitalised(&one.text)))}</li> }
    };
    view! { <ul class="consequences" hidden=all.is_empty()>{all.clone().into_iter().map(item).collect_view()}</ul> }.into_any()
}

/// One line of a list of `.facts`.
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

/// Why something is standing still, if it is.
#[component]
pub fn RunNotices(
    #[prop(optional, into)] paused: Signal<bool>,
    #[prop(into)] served: Signal<bool>,
    /// Why it is paused, if no operator did that.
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

/// What a worker reports to be in the way, if anything is.
#[component]
pub fn Trouble(text: Memo<Option<String>>) -> impl IntoView {
    move || text.get().map(|text| view! { <p class="refusal" data-trouble>{prose(&text)}</p> }.into_any())
}
