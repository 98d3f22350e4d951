//! A reducer's models, from a key onwards. The URL says whose are open.

use ensue_model::{GenerationState, StoredModel};
use leptos::prelude::*;
use leptos_router::{components::Form, hooks::use_query_map};

use super::Reducer;
use crate::{
    format,
    live::Live,
    parts::{Empty, keyed, loaded},
    paths,
    queries::{self, Page},
};

#[derive(Clone, Default, PartialEq)]
struct Place {
    /// `None` follows the hot generation through a swap.
    generation: Option<u32>,
    key: Option<String>,
}

pub(super) fn href(reducer: Reducer, generation: Option<u32>, key: Option<String>) -> String {
    let generation = generation.map(|number| number.to_string());
    let parameters = [("reducer", Some(reducer.name())), ("generation", generation), ("key", key)];
    paths::href_with(paths::REDUCERS, &parameters)
}

fn place_in_url(reducer: Reducer) -> Memo<Option<Place>> {
    let query = use_query_map();
    Memo::new(move |_| {
        let query = query.read();
        (query.get("reducer")? == reducer.name()).then(|| Place {
            generation: query.get_str("generation").and_then(|number| number.parse().ok()),
            key: query.get("key").filter(|key| !key.is_empty()),
        })
    })
}

pub(super) fn lookup(reducer: Reducer) -> AnyView {
    let place = place_in_url(reducer);
    let generation = move || {
        let number = place.get()?.generation?;
        Some(view! { <input type="hidden" name="generation" value=number /> })
    };
    view! {
        <Form action=paths::href(paths::REDUCERS) noscroll=true attr:class="lookup">
            <input type="hidden" name="reducer" value=reducer.name() />
            {generation}
            <input
                type="search"
                name="key"
                placeholder="Key"
                aria-label="Key"
                autocomplete="off"
                value=move || place.get().and_then(|place| place.key)
            />
            <button class="button">"Look up"</button>
        </Form>
    }
    .into_any()
}

pub(super) fn browser(reducer: Reducer) -> impl IntoView {
    let (live, in_url) = (Live::expect(), place_in_url(reducer));
    let open = Memo::new(move |_| in_url.read().is_some());
    let place = Memo::new(move |_| in_url.get().unwrap_or_default());
    let hot = move || reducer.generation(GenerationState::Hot).map(|hot| hot.number);
    let title = move || match place.read().generation {
        Some(number) => format!("Models of generation {number}"),
        None => "Models of the hot generation".to_owned(),
    };
    move || {
        open.get().then(|| {
            // The server's answer names the key it is for, so that the two never disagree on screen.
            let page = Resource::new(
                move || (place.get(), hot(), live.slow_tick()),
                move |(Place { generation, key }, ..)| async move {
                    Ok((queries::models(reducer.name(), generation, key.clone()).await?, key))
                },
            );
            view! {
                <div class="models">
                    <div class="toolbar">
                        <h3>{title}</h3>
                        <a class="note" href=paths::href(paths::REDUCERS) data-noscroll>"Close"</a>
                    </div>
                    {loaded(page, move |page| table(reducer, place, page))}
                </div>
            }
            .into_any()
        })
    }
}

fn table(reducer: Reducer, place: Memo<Place>, page: Signal<(Page<StoredModel>, Option<String>)>) -> AnyView {
    let models = Signal::derive(move || page.get().0.rows);
    let missing = Memo::new(move |_| {
        let (page, sought) = page.get();
        sought.filter(|key| page.rows.first().is_none_or(|first| first.key != *key))
    });
    let at = move |key| href(reducer, place.read().generation, key);
    let first = Memo::new(move |_| place.get().key.map(|_| at(None)));
    let next = Memo::new(move |_| page.get().0.next.map(|next| at(Some(next.key))));
    let link = |label| move |href| view! { <a class="button" href=href data-noscroll>{label}</a> };
    let nothing =
        || view! { <Empty title="No models here">"Try an earlier key, or publish an event."</Empty> };
    view! {
        {move || missing.get().map(|key| view! { <p class="note">"No model has the key " <code>{key}</code> "."</p> })}
        <Show when=move || !models.read().is_empty() fallback=nothing>
            <table aria-label="Models">
                <thead>
                    <tr>
                        <th scope="col">"Key"</th>
                        <th scope="col">"Model"</th>
                        <th scope="col" class="count">"Position"</th>
                    </tr>
                </thead>
                <tbody>{keyed(models, |model| model.key.clone(), row)}</tbody>
            </table>
        </Show>
        <nav class="paging" aria-label="Paging">
            {move || first.get().map(link("First"))} {move || next.get().map(link("Next"))}
        </nav>
    }
    .into_any()
}

fn row(model: Memo<StoredModel>) -> AnyView {
    let key = model.read_untracked().key.clone();
    view! {
        <tr data-key=key.clone()>
            <th scope="row">{key.clone()}</th>
            <td><code>{move || model.get().json}</code></td>
            <td class="count">{move || format::position(model.read().position)}</td>
        </tr>
    }
    .into_any()
}
