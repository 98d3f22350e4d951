//! Which panel is open under a reducer, and where in it. The URL holds this.

use ensue_model::GenerationState;
use leptos::prelude::*;

use super::Reducer;
use crate::{parts::FilterForm, paths, query::Query};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum View {
    #[default]
    Models,
    Diff,
    History,
    Swaps,
}

impl View {
    fn word(self) -> Option<&'static str> {
        match self {
            Self::Models => None,
            Self::Diff => Some("diff"),
            Self::History => Some("history"),
            Self::Swaps => Some("swaps"),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Place {
    pub view: View,
    /// `None` follows the hot generation through a swap, and in a diff whichever is cold.
    pub generation: Option<u32>,
    /// Whose history it is, or where a page of models or of a diff starts.
    pub key: Option<String>,
    /// Where a page of a history starts.
    pub position: Option<i64>,
}

impl Place {
    pub(super) fn models(generation: Option<u32>) -> Self {
        Self { generation, ..Self::default() }
    }

    pub(super) fn diff(cold: u32) -> Self {
        Self { view: View::Diff, generation: Some(cold), ..Self::default() }
    }

    pub(super) fn history(generation: Option<u32>, key: String) -> Self {
        Self { view: View::History, generation, key: Some(key), position: None }
    }

    pub(super) fn in_url(reducer: Reducer) -> Memo<Option<Self>> {
        let query = Query::current();
        Memo::new(move |_| {
            let query = query.read();
            let key = query.get("key");
            (query.get::<String>("reducer")? == reducer.name()).then(|| Self {
                view: match query.get::<String>("view").as_deref() {
                    Some("diff") => View::Diff,
                    Some("history") if key.is_some() => View::History,
                    Some("swaps") if key.is_none() => View::Swaps,
                    _ => View::Models,
                },
                generation: query.get("generation"),
                position: query.get("position"),
                key,
            })
        })
    }

    pub(super) fn href(self, reducer: Reducer) -> String {
        let query = Query::default().with("reducer", reducer.name()).with_any("view", self.view.word());
        let query = query.with_any("generation", self.generation).with_any("key", self.key);
        query.with_any("position", self.position).href(paths::REDUCERS)
    }
}

/// Goes to a key in the panel that is open, or else among the hot generation's models.
pub(super) fn lookup(reducer: Reducer) -> AnyView {
    let in_url = Place::in_url(reducer);
    // A panel whose generation has been swapped in or deleted has no keys to go to.
    let place = Memo::new(move |_| {
        in_url.get().filter(|place| match (place.view, place.generation) {
            (View::Diff, wanted) => reducer
                .number(GenerationState::Cold)
                .is_some_and(|cold| wanted.is_none_or(|wanted| wanted == cold)),
            (_, Some(wanted)) => {
                reducer.with(|status| status.generations.iter().any(|one| one.number == wanted))
            }
            (_, None) => true,
        })
    });
    let hidden = |name, value: String| view! { <input type="hidden" name=name value=value /> };
    view! {
        <FilterForm path=paths::REDUCERS keeps=&[] class="lookup">
            {hidden("reducer", reducer.name())}
            {move || Some(hidden("view", place.get()?.view.word()?.to_owned()))}
            {move || Some(hidden("generation", place.get()?.generation?.to_string()))}
            <input
                type="search"
                name="key"
                placeholder="Key"
                aria-label="Key"
                autocomplete="off"
                value=move || in_url.get().and_then(|place| place.key)
            />
            <button class="button">"Look up"</button>
            <a class="button" href=Place { view: View::Swaps, ..Place::default() }.href(reducer) data-noscroll>"Swaps"</a>
        </FilterForm>
    }
    .into_any()
}
