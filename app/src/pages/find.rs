//! The answer to the search box. If just one thing has the text, the server sends the browser straight to it.

use ensue_model::{Found, Status};
use leptos::prelude::*;

use crate::{
    command::Refusal,
    format,
    live::Live,
    parts::{Empty, Page, loaded, page_of, rebuilt},
    paths, queries,
    query::Query,
};

/// A place that the text leads to.
struct Destination {
    href: String,
    name: String,
    what: String,
}

#[component]
pub fn FindPage() -> impl IntoView {
    let query = Query::current();
    let found = Resource::new(
        move || query.read().get::<String>("q"),
        async |text| {
            let text =
                text.ok_or_else(|| Refusal::of_input("Type an id, a stream, a key or a name into the box"))?;
            Ok((queries::find(text.clone()).await?, text))
        },
    );
    view! {
        <Page title="Find" summary="Whatever has this id, stream, key or name.">
            <section class="card">{loaded(found, |found| rebuilt(move || found.get(), list))}</section>
        </Page>
    }
}

fn list((found, text): (Vec<Found>, String)) -> AnyView {
    let mut places = Live::expect()
        .with(|status| Vec::from_iter(found.into_iter().filter_map(|one| destination(one, &text, status))));
    let is_condition = ["data.", "data[", "==", "!=", " < ", " > ", "<=", ">=", " in [", " | "]
        .iter()
        .any(|sign| text.contains(sign));
    if places.is_empty() && is_condition {
        let href = Query::default().with("where", &text).href(paths::EVENTS);
        places.push(Destination {
            href,
            name: text.clone(),
            what: "the events of which this is true".to_owned(),
        });
    }
    // A name that only resembles the text is offered, and not gone to.
    #[cfg(feature = "ssr")]
    if let [only] = &places[..]
        && only.name == text
    {
        leptos_axum::redirect(&only.href);
    }
    if places.is_empty() {
        return view! {
            <Empty title="Nothing found">
                "Nothing has " <code>{text}</code> " as its id, stream, key or name. To look inside events' data, "
                <a href=paths::href(paths::EVENTS)>"search the log"</a> " with a condition, like " <code>"data.order == 1042"</code> "."
            </Empty>
        }
        .into_any();
    }
    let row = |Destination { href, name, what }| {
        view! { <li data-row><a class="summary" href=href><span class="line"><span class="name">{name}</span> <span class="quiet">{what}</span></span></a></li> }
    };
    view! { <ul class="list" aria-label="Found">{places.into_iter().map(row).collect_view()}</ul> }.into_any()
}

fn destination(found: Found, text: &str, status: &Status) -> Option<Destination> {
    let (own, by) = (text.to_owned(), |field| Query::default().with(field, text));
    let (href, name, what) = match found {
        Found::Name { name, kind } => (page_of(status, &name)?, name, kind.noun().to_owned()),
        Found::EventType { sequence, name } => {
            (paths::event_type(&sequence, &name), name, format!("type of event in {sequence}"))
        }
        Found::Event { sequence, position, event_type } => (
            paths::event(&sequence, position),
            own,
            format!("{event_type} event at {} in {sequence}", format::position(position)),
        ),
        Found::Chain => (by("correlation").href(paths::EVENTS), own, "correlation id".to_owned()),
        Found::Stream { sequence } => (paths::stream(&sequence, text), own, format!("stream in {sequence}")),
        Found::Model { reducer } => (paths::model(&reducer, text), own, format!("model of {reducer}")),
        Found::Timer => (by("name").href(paths::TIMERS), own, "timer".to_owned()),
        Found::FailedKey => {
            (by("key").with("view", "messages").href(paths::FAILED), own, "key of failed messages".to_owned())
        }
        Found::FailedMessage { id } => (
            Query::default().with("view", "messages").with("message", id).href(paths::FAILED),
            own,
            "failed message".to_owned(),
        ),
        _ => return None,
    };
    Some(Destination { href, name, what })
}
