//! Links and forms that change only the URL.

use leptos::{ev, prelude::*};
use leptos_router::{
    NavigateOptions,
    hooks::{use_location, use_navigate},
};
use web_sys::{FormData, HtmlFormElement, UrlSearchParams};

use crate::{format, paths, query::Query};

/// Renders a form that puts its fields in the URL of the current page.
#[component]
pub fn FilterForm(
    #[prop(into)] path: String,
    /// The parameters of the URL that are kept when the form is submitted. Any others are removed.
    keeps: &'static [&'static str],
    #[prop(default = "filters")] class: &'static str,
    children: Children,
) -> impl IntoView {
    let (query, location, navigate) = (Query::current(), use_location(), use_navigate());
    // The form navigates by itself, because the router's own form would put the path prefix in twice.
    let submit = move |event: ev::SubmitEvent| {
        let fields = FormData::new_with_form(&event_target::<HtmlFormElement>(&event));
        if let Ok(fields) = fields.and_then(|fields| UrlSearchParams::new_with_str_sequence_sequence(&fields))
        {
            event.prevent_default();
            let url =
                location.pathname.get_untracked() + &Query::parse(&String::from(fields.to_string())).suffix();
            navigate(&url, NavigateOptions { resolve: false, scroll: false, ..NavigateOptions::default() });
        }
    };
    let kept = move || {
        let hidden =
            |(name, value): (String, String)| view! { <input type="hidden" name=name value=value /> };
        query.read().fields(|name| keeps.contains(&name)).into_iter().map(hidden).collect_view()
    };
    view! {
        <form class=class role="search" action=paths::href(&path) on:submit=submit>
            {kept}
            {children()}
        </form>
    }
    .into_any()
}

/// A field of a [`FilterForm`], which shows what the URL has under its name.
#[component]
pub fn Field(
    name: &'static str,
    label: &'static str,
    #[prop(default = "search")] kind: &'static str,
) -> impl IntoView {
    let query = Query::current();
    let value = Memo::new(move |_| query.read().get::<String>(name).unwrap_or_default());
    view! {
        <label class="field">
            <span class:unseen=kind == "search">{label}</span>
            <input type=kind name=name placeholder=label autocomplete="off" value=value prop:value=value />
        </label>
    }
    .into_any()
}

/// A field of a [`FilterForm`] that offers a list of words, or none of them.
#[component]
pub fn ChoiceField(name: &'static str, label: &'static str, words: Vec<&'static str>) -> impl IntoView {
    let query = Query::current();
    let value = Memo::new(move |_| query.read().get::<String>(name).unwrap_or_default());
    let choice = move |word: &'static str| {
        let text = match word {
            "" => format!("Any {}", label.to_lowercase()),
            _ => format::capitalised(&word.replace('_', " ")),
        };
        let is_chosen = move || value.get() == word;
        view! { <option value=word selected=is_chosen prop:selected=is_chosen>{text}</option> }.into_any()
    };
    let choices = std::iter::once("").chain(words).map(choice).collect_view();
    view! {
        <label class="field">
            <span class="unseen">{label}</span>
            <select name=name>{choices}</select>
        </label>
    }
    .into_any()
}

/// A field for a time, which is sent with the command of the `ConfirmedButton` whose id is `confirmation`.
#[component]
pub fn TimeField(confirmation: String, name: &'static str, label: &'static str) -> impl IntoView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input type="datetime-local" form=format!("{confirmation}-form") name=format!("fields[{name}]") />
        </label>
    }
    .into_any()
}

/// A link to one choice of a filter, which can also show a live count.
#[component]
pub fn Chip(
    #[prop(into)] href: Signal<String>,
    #[prop(into)] label: String,
    #[prop(into)] chosen: Signal<bool>,
    #[prop(optional, into)] count: Option<Signal<String>>,
) -> impl IntoView {
    view! {
        <a href=href aria-current=move || chosen.get().then_some("true") data-noscroll>
            {label} " " {count.map(|count| view! { <span class="quiet">{count}</span> })}
        </a>
    }
    .into_any()
}

/// Renders the links that page through a list. The URL holds the current place under `parameter`.
#[component]
pub fn Paging(
    #[prop(into)] path: String,
    parameter: &'static str,
    #[prop(into)] next: Signal<Option<i64>>,
    /// The labels of the link to the first page, and of the link to the next page.
    labels: [&'static str; 2],
) -> impl IntoView {
    paging(path, parameter, Signal::derive(move || next.get().map(|place| place.to_string())), labels)
}

/// Renders the same links as [`Paging`], for a list whose places are texts.
pub(crate) fn paging(
    path: String,
    parameter: &'static str,
    next: Signal<Option<String>>,
    labels: [&'static str; 2],
) -> AnyView {
    let query = Query::current();
    let path = StoredValue::new(path);
    let at = move |place: Option<String>| query.get().with_any(parameter, place).href(&path.read_value());
    let first = Memo::new(move |_| query.read().get::<String>(parameter).map(|_| at(None)));
    let next = Memo::new(move |_| next.get().map(|place| at(Some(place))));
    let link = |href: Memo<Option<String>>, label: &'static str| {
        view! { <a class="button" href=href hidden=move || href.read().is_none()>{label}</a> }
    };
    view! { <nav class="paging" aria-label="Paging">{link(first, labels[0])} {link(next, labels[1])}</nav> }
        .into_any()
}
