//! A reducer's models, from a key onwards.

use ensue_model::{GenerationState, StoredModel};
use leptos::prelude::*;

use super::{
    Reducer,
    panel::{Panel, paging},
    place::{PanelKind, Place},
};
use crate::{
    format,
    live::Live,
    parts::{Empty, keyed, loaded},
    queries::{self, ListPage},
};

pub(super) fn panel(reducer: Reducer, place: Memo<Place>) -> AnyView {
    let live = Live::expect();
    let title = Signal::derive(move || match place.read().generation {
        Some(number) => format!("Models of generation {number}"),
        None => "Models of the hot generation".to_owned(),
    });
    // Each answer is kept with the key that was asked for, so that the rows and the key never disagree on screen.
    let page = Resource::new(
        move || (place.get(), reducer.number(GenerationState::Hot), live.slow_tick()),
        move |(Place { generation, key, .. }, ..)| async move {
            Ok((queries::models(reducer.name(), generation, key.clone()).await?, key))
        },
    );
    view! { <Panel name="models" title>{loaded(page, move |page| table(reducer, place, page))}</Panel> }
        .into_any()
}

fn table(
    reducer: Reducer,
    place: Memo<Place>,
    page: Signal<(ListPage<StoredModel>, Option<String>)>,
) -> AnyView {
    let models = Signal::derive(move || page.get().0.rows);
    let missing = Memo::new(move |_| {
        let (page, sought) = page.get();
        sought.filter(|key| page.rows.first().is_none_or(|first| first.key != *key))
    });
    let at = move |key| Place { key, ..place.get() };
    let first = Memo::new(move |_| place.get().key.map(|_| at(None)));
    let next = Memo::new(move |_| page.get().0.next.map(|next| at(Some(next.key))));
    let nothing =
        || view! { <Empty title="No models here">"Try an earlier key, or publish an event."</Empty> };
    // A key whose model was deleted still has a history.
    let absent = move |key: String| {
        let history = history_link(reducer, place, key.clone());
        view! { <p class="note">"No model has the key " <code>{key}</code> ". " {history}</p> }
    };
    view! {
        {move || missing.get().map(absent)}
        <Show when=move || !models.read().is_empty() fallback=nothing>
            <table class="models" aria-label="Models">
                <thead>
                    <tr>
                        <th scope="col">"Key"</th>
                        <th scope="col">"Model"</th>
                        <th scope="col" class="count">"Position"</th>
                        <th scope="col"><span class="unseen">"History"</span></th>
                    </tr>
                </thead>
                <tbody>{keyed(models, |model| model.key.clone(), move |model| row(reducer, place, model))}</tbody>
            </table>
        </Show>
        {paging(reducer, first, next)}
    }
    .into_any()
}

fn row(reducer: Reducer, place: Memo<Place>, model: Memo<StoredModel>) -> AnyView {
    let key = model.read_untracked().key.clone();
    view! {
        <tr data-key=key.clone()>
            <th scope="row">{key.clone()}</th>
            <td><code>{move || model.get().json}</code></td>
            <td class="count">{move || format::position(model.read().position)}</td>
            <td class="count">{history_link(reducer, place, key.clone())}</td>
        </tr>
    }
    .into_any()
}

fn history_link(reducer: Reducer, place: Memo<Place>, key: String) -> AnyView {
    let href =
        move || Place { view: PanelKind::History, key: Some(key.clone()), ..place.get() }.href(reducer);
    view! { <a class="note" href=href data-noscroll>"History"</a> }.into_any()
}
