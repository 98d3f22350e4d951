//! The Reducers page: each reducer's generations, its sinks, and the panels that inspect them.

mod definition;
mod diff;
mod editor;
mod generation;
mod history;
mod models;
mod panel;
mod place;
mod progress;
mod replay;
mod rollback;
mod sinks;
mod swaps;

pub(crate) use editor::EditorPage;
use ensue_model::{Consequence, Expected, Generation, GenerationState, ObserverStatus, ReducerStatus};
use leptos::prelude::*;
use place::PanelKind;

use crate::{
    command::Subject,
    live::Live,
    parts::{Empty, Page, RefusalOf, RunNotices, keyed},
    paths,
};

/// The reducer that a part of this page is about.
#[derive(Clone, Copy)]
struct Reducer(Memo<ObserverStatus>);

/// Returns an `Expected` that restricts a command to the generation that its tile shows.
fn expect_generation(generation: Memo<Generation>) -> Expected {
    Expected::default().generation(generation.read_untracked().number)
}

fn consequences(generation: Memo<Generation>) -> Signal<Vec<Consequence>> {
    Signal::derive(move || generation.get().consequences)
}

impl Reducer {
    fn name(self) -> String {
        self.0.read_untracked().name.clone()
    }

    fn with<T: Default>(self, read: impl FnOnce(&ReducerStatus) -> T) -> T {
        self.0.read().reducer.as_ref().map(read).unwrap_or_default()
    }

    fn generation(self, state: GenerationState) -> Option<Generation> {
        self.with(|reducer| reducer.generation(state).cloned())
    }

    fn number(self, state: GenerationState) -> Option<u32> {
        self.with(|reducer| Some(reducer.generation(state)?.number))
    }
}

#[component]
pub fn ReducersPage() -> impl IntoView {
    let observers = Live::expect().observers();
    let reducers = Signal::derive(move || {
        observers.get().into_iter().filter(|one| one.reducer.is_some()).collect::<Vec<_>>()
    });
    view! {
        <Page
            title="Reducers"
            summary="Replay the log into a cold generation, then swap it in. Readers never see it half built."
        >
            <div class="actions">
                <a class="button" href=paths::editor(None)>"Try a new projection"</a>
            </div>
            {keyed(reducers, |reducer| reducer.name.clone(), card)}
            <Show when=move || reducers.read().is_empty()>
                <section class="card">
                    <Empty title="No reducers yet">
                        "A reducer folds events into models that your application reads. Register one in your \
                        program, or declare a projection in the config. It appears here once the program has \
                        started."
                    </Empty>
                </section>
            </Show>
        </Page>
    }
}

fn card(observer: Memo<ObserverStatus>) -> AnyView {
    let reducer = Reducer(observer);
    view! {
        <section
            class="card reducer"
            id=format!("reducer-{}", reducer.name())
            data-reducer=reducer.name()
            aria-label=reducer.name()
        >
            <header>
                <div class="line">
                    <h2>{reducer.name()}</h2>
                    <code class="preview">{move || observer.read().events.join(", ")}</code>
                    <RunNotices paused=Signal::derive(move || observer.read().paused) served=true />
                    {editor_link(reducer)}
                </div>
                {place::lookup(reducer)}
            </header>
            {stranded(reducer)}
            {definition::outdated_notice(reducer)}
            <div class="generations">
                {generation::tile(reducer, GenerationState::Hot)}
                {generation::tile(reducer, GenerationState::Cold)}
                {replay::offer(reducer)}
                {generation::tile(reducer, GenerationState::Retired)}
            </div>
            <RefusalOf subject=Subject::Named(reducer.name()) />
            {sinks::list(reducer)}
            {panel::when_open(reducer, PanelKind::Models, models::panel)}
            {panel::when_open(reducer, PanelKind::Diff, diff::panel)}
            {panel::when_open(reducer, PanelKind::History, history::panel)}
            {panel::when_open(reducer, PanelKind::Swaps, swaps::panel)}
        </section>
    }
    .into_any()
}

fn editor_link(reducer: Reducer) -> impl IntoView {
    let is_projection = Memo::new(move |_| reducer.with(|status| status.definition.projection.is_some()));
    let href = paths::editor(Some(&reducer.name()));
    move || {
        is_projection.get().then(|| view! { <a class="note" href=href.clone()>"Try an edit"</a> }.into_any())
    }
}

fn stranded(reducer: Reducer) -> impl IntoView {
    let notice = Memo::new(move |_| {
        let version = reducer.with(|reducer| Some(reducer.stranded()?.version))?;
        Some(format!(
            "The hot generation stands still, because version {version} is no longer deployed. Its readers see \
            nothing new until you swap in a replay, or deploy version {version} again."
        ))
    });
    move || notice.get().map(|text| view! { <p class="caution" data-stranded>{text}</p> }.into_any())
}
