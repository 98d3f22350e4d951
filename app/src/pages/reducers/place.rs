//! Which panel is open under a reducer, and where in it. The URL holds this.

use leptos::prelude::*;
use leptos_router::{components::Form, hooks::use_query_map};

use super::Reducer;
use crate::paths;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum View {
    #[default]
    Models,
    Diff,
    History,
}

impl View {
    fn word(self) -> Option<&'static str> {
        match self {
            Self::Models => None,
            Self::Diff => Some("diff"),
            Self::History => Some("history"),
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

    pub(super) fn in_url(reducer: Reducer) -> Memo<Option<Self>> {
        let query = use_query_map();
        Memo::new(move |_| {
            let query = query.read();
            let key = query.get("key").filter(|key| !key.is_empty());
            (query.get("reducer")? == reducer.name()).then(|| Self {
                view: match query.get_str("view") {
                    Some("diff") => View::Diff,
                    Some("history") if key.is_some() => View::History,
                    _ => View::Models,
                },
                generation: query.get_str("generation").and_then(|number| number.parse().ok()),
                position: query.get_str("position").and_then(|number| number.parse().ok()),
                key,
            })
        })
    }

    pub(super) fn href(self, reducer: Reducer) -> String {
        let parameters = [
            ("reducer", Some(reducer.name())),
            ("view", self.view.word().map(str::to_owned)),
            ("generation", self.generation.map(|number| number.to_string())),
            ("key", self.key),
            ("position", self.position.map(|number| number.to_string())),
        ];
        paths::href_with(paths::REDUCERS, &parameters)
    }
}

/// Goes to a key in the panel that is open, or else among the hot generation's models.
pub(super) fn lookup(reducer: Reducer) -> AnyView {
    let place = Place::in_url(reducer);
    let hidden = |name, value: String| view! { <input type="hidden" name=name value=value /> };
    view! {
        <Form action=paths::href(paths::REDUCERS) noscroll=true attr:class="lookup">
            {hidden("reducer", reducer.name())}
            {move || Some(hidden("view", place.get()?.view.word()?.to_owned()))}
            {move || Some(hidden("generation", place.get()?.generation?.to_string()))}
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
