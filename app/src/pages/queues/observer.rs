use ensue_model::ObserverStatus;
use leptos::prelude::*;

use super::mode::ModeSwitch;
use crate::{
    command::Subject,
    format,
    parts::{PauseButton, RefusalOf, RunNotices, Trouble},
    paths,
};

pub(super) fn row(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.read_untracked().name.clone();
    let paused = Signal::derive(move || observer.read().paused);
    let handler = Memo::new(move |_| observer.read().handler.clone());
    let has_mode = Memo::new(move |_| handler.read().is_some());
    let switch = {
        let name = name.clone();
        move || has_mode.get().then(|| view! { <ModeSwitch name=name.clone() handler /> })
    };
    let figure = move |read: fn(&ObserverStatus) -> u64| Memo::new(move |_| read(&observer.read()));
    let estimated = Signal::derive(move || observer.read().waiting_estimated);
    view! {
        <tr data-observer=name.clone()>
            <th scope="row">
                <div class="line">
                    <span class="name">{name.clone()}</span>
                    <span class="quiet">{move || observer.read().kind.as_str()}</span>
                    <RunNotices paused served=Signal::derive(move || observer.read().served) />
                </div>
                <code class="preview">{move || observer.read().events.join(", ")}</code>
                {stranded(observer)}
                <Trouble text=Memo::new(move |_| observer.get().trouble) />
                <RefusalOf subject=Subject::Named(name.clone()) />
            </th>
            <Count state="waiting" count=figure(|observer| observer.waiting) estimated />
            <Count state="running" count=figure(|observer| observer.running) />
            <Count state="retrying" count=figure(|observer| observer.retrying) />
            <Count state="held" count=figure(|observer| observer.held) />
            <Count state="failed" count=figure(|observer| observer.failed) href=paths::failed_of(&name) />
            <Count state="done" count=figure(|observer| observer.done) />
            <td class="mode">{switch}</td>
            <td class="control"><PauseButton name=name.clone() paused /></td>
        </tr>
    }
    .into_any()
}

fn stranded(observer: Memo<ObserverStatus>) -> impl IntoView {
    let version = Memo::new(move |_| Some(observer.read().reducer.as_ref()?.stranded()?.version));
    move || {
        let text = format!("It stands still, because version {} is no longer deployed. ", version.get()?);
        let href = paths::reducer(&observer.read_untracked().name);
        Some(view! { <p class="caution" data-stranded>{text} <a href=href>"Replay it"</a></p> }.into_any())
    }
}

#[component]
fn Count(
    state: &'static str,
    count: Memo<u64>,
    #[prop(optional)] estimated: Signal<bool>,
    #[prop(optional)] href: Option<String>,
) -> impl IntoView {
    let text = move || format!("{}{}", if estimated.get() { "≈ " } else { "" }, format::count(count.get()));
    view! {
        <td
            class="count"
            class:zero=move || count.get() == 0
            data-count=state
            title=move || estimated.get().then_some("Estimated from a sample of the backlog")
        >
            {match href {
                Some(href) => view! { <a href=href>{text}</a> }.into_any(),
                None => text.into_any(),
            }}
        </td>
    }
    .into_any()
}
