//! Each reducer's generations, its replay and its models.

mod generation;
mod models;
mod pace;
mod replay;

use ensue_model::{Generation, GenerationState, ObserverStatus};
use leptos::prelude::*;

use crate::{
    command::{Command, Subject},
    live::Live,
    parts::{CommandButton, Empty, Page, RefusalOf, RunNotices, keyed},
};

/// The reducer that a part of this page is about.
#[derive(Clone, Copy)]
struct Reducer(Memo<ObserverStatus>);

impl Reducer {
    fn name(self) -> String {
        self.0.read_untracked().name.clone()
    }

    fn generation(self, state: GenerationState) -> Option<Generation> {
        self.0.read().reducer.as_ref()?.generation(state).cloned()
    }

    fn versions(self) -> Vec<u32> {
        self.0.read().reducer.as_ref().map(|reducer| reducer.versions.clone()).unwrap_or_default()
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
            {keyed(reducers, |reducer| reducer.name.clone(), card)}
            <Show when=move || reducers.read().is_empty()>
                <section class="card">
                    <Empty title="No reducers yet">
                        "A reducer folds events into models that your application reads. Register one in your \
                        program, and it appears here once the program has started."
                    </Empty>
                </section>
            </Show>
        </Page>
    }
}

fn card(observer: Memo<ObserverStatus>) -> AnyView {
    let reducer = Reducer(observer);
    view! {
        <section class="card reducer" data-reducer=reducer.name() aria-label=reducer.name()>
            <header>
                <div class="line">
                    <h2>{reducer.name()}</h2>
                    <code class="preview">{move || observer.read().events.join(", ")}</code>
                    <RunNotices paused=Signal::derive(move || observer.read().paused) served=true />
                </div>
                {models::lookup(reducer)}
            </header>
            <div class="generations">
                {generation::tile(reducer, GenerationState::Hot)}
                {generation::tile(reducer, GenerationState::Cold)}
                {replay_offer(reducer)}
                {generation::tile(reducer, GenerationState::Retired)}
            </div>
            <RefusalOf subject=Subject::Named(reducer.name()) />
            {models::browser(reducer)}
        </section>
    }
    .into_any()
}

/// Stands where the cold generation will be.
fn replay_offer(reducer: Reducer) -> impl IntoView {
    let offer = Memo::new(move |_| match reducer.generation(GenerationState::Cold) {
        Some(_) => None,
        None => Some((reducer.versions(), reducer.generation(GenerationState::Hot)?.version)),
    });
    let button = move |version, label: String, look| {
        view! { <CommandButton command=Command::Replay { name: reducer.name(), version } label look /> }
    };
    move || {
        let (mut versions, hot) = offer.get()?;
        let (text, look) = match versions.pop() {
            Some(highest) if highest > hot => {
                (format!("Version {highest} is waiting for a replay."), "primary")
            }
            Some(highest) => (format!("Rebuild the collection with version {highest}."), ""),
            None => ("Rebuild the collection from the log.".to_owned(), ""),
        };
        let others =
            versions.into_iter().map(|other| button(Some(other), format!("Use version {other}"), ""));
        let offer = view! {
            <div class="generation vacant">
                <p class="quiet">{text}</p>
                <div class="actions">{button(None, "Replay".to_owned(), look)} {others.collect_view()}</div>
            </div>
        };
        Some(offer.into_any())
    }
}
