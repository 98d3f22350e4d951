//! Which panel is open under a reducer, and which page of it is shown. The URL holds both.

use ensue_model::GenerationState;
use leptos::prelude::*;

use super::Reducer;
use crate::{parts::FilterForm, paths, query::Query};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum PanelKind {
    #[default]
    Models,
    Diff,
    History,
    Swaps,
}

impl PanelKind {
    /// Returns the value of the URL's `view` parameter, which the default panel does without.
    fn word(self) -> Option<&'static str> {
        match self {
            Self::Models => None,
            Self::Diff => Some("diff"),
            Self::History => Some("history"),
            Self::Swaps => Some("swaps"),
        }
    }
}

/// The open panel and the place within it, as the URL gives them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Place {
    pub view: PanelKind,
    /// The generation to show. `None` means whichever is hot, even after a swap, or in a diff whichever is cold.
    pub generation: Option<u32>,
    /// The key whose history is shown, or the key at which a page of models or of a diff starts.
    pub key: Option<String>,
    /// The position at which a page of a history starts.
    pub position: Option<i64>,
}

impl Place {
    pub(super) fn models(generation: Option<u32>) -> Self {
        Self { generation, ..Self::default() }
    }

    pub(super) fn diff(cold: u32) -> Self {
        Self { view: PanelKind::Diff, generation: Some(cold), ..Self::default() }
    }

    pub(super) fn history(generation: Option<u32>, key: String) -> Self {
        Self { view: PanelKind::History, generation, key: Some(key), position: None }
    }

    pub(super) fn in_url(reducer: Reducer) -> Memo<Option<Self>> {
        let query = Query::current();
        Memo::new(move |_| {
            let query = query.read();
            let key = query.get("key");
            (query.get::<String>("reducer")? == reducer.name()).then(|| Self {
                view: match query.get::<String>("view").as_deref() {
                    Some("diff") => PanelKind::Diff,
                    Some("history") if key.is_some() => PanelKind::History,
                    Some("swaps") if key.is_none() => PanelKind::Swaps,
                    _ => PanelKind::Models,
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

/// Renders the form that looks up a key in the open panel, or else among the hot generation's models.
pub(super) fn lookup(reducer: Reducer) -> AnyView {
    let in_url = Place::in_url(reducer);
    // The open panel is ignored if its generation has been swapped in or deleted, since it has no keys to look up.
    let place = Memo::new(move |_| {
        in_url.get().filter(|place| match (place.view, place.generation) {
            (PanelKind::Diff, wanted) => reducer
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
            <a class="button" href=Place { view: PanelKind::Swaps, ..Place::default() }.href(reducer) data-noscroll>"Swaps"</a>
        </FilterForm>
    }
    .into_any()
}
