//! The Overview page: what needs attention, a small map, how much is getting done, and a tile for each observer.

mod attention;

use attention::Attention;
use ensue_model::{ObserverStatus, Status, Urgency};
use leptos::prelude::*;

use super::{
    guards::{self, GuardRole},
    map,
    queues::NoObservers,
    states,
};
use crate::{
    format,
    live::Live,
    parts::{Charts, Page, Sparkline, figure, keyed},
    paths,
};

#[component]
pub fn OverviewPage() -> impl IntoView {
    view! {
        <Page title="Overview" summary="What needs you, and how the rest is doing.">
            <Attention />
            <Totals />
            {map::small()}
            <Charts path=paths::OVERVIEW />
            <ObserverTiles />
        </Page>
    }
}

#[component]
fn Totals() -> impl IntoView {
    let live = Live::expect();
    let total = move |id, label, hint, read: fn(&Status) -> String| {
        figure(id, label, hint, Signal::derive(move || live.with(read)))
    };
    fn sum(status: &Status, count: fn(&ObserverStatus) -> u64) -> u64 {
        status.observers.iter().map(count).sum()
    }
    let waiting = |status: &Status| {
        let estimated = status.observers.iter().any(|observer| observer.waiting_estimated);
        format::estimate(sum(status, |observer| observer.waiting + observer.running), estimated)
    };
    let publish_time = |status: &Status| status.publish_micros.map_or("–".to_owned(), format::micros);
    view! {
        <dl class="card totals six">
            {total("waiting", "Waiting", "yet to run, or running", waiting)}
            {total("retrying", "Retrying", "to be tried again", |status| format::count(sum(status, |one| one.retrying)))}
            {total("held", "Held", "behind an earlier event", |status| format::count(sum(status, |one| one.held)))}
            {total("failed", "Failed", "kept for you to retry", |status| format::count(sum(status, ObserverStatus::journal_size)))}
            {total("workers", "Workers", "alive now", |status| format::count(status.workers))}
            {total("publish", "Publish time", "median, in this process", publish_time)}
        </dl>
    }
    .into_any()
}

#[component]
fn ObserverTiles() -> impl IntoView {
    let observers = Live::expect().observers();
    view! {
        <h2 class="section">"Observers"</h2>
        <Show when=move || !observers.read().is_empty() fallback=|| view! { <div class="card"><NoObservers /></div> }>
            <div class="tiles">{keyed(observers, |observer| observer.name.clone(), tile)}</div>
        </Show>
    }
    .into_any()
}

fn tile(observer: Memo<ObserverStatus>) -> AnyView {
    let name = observer.get_untracked().name;
    let meaning = move || observer.with(GuardRole::of).map(|role| role.meaning());
    let state = Memo::new(move |_| states::of_observer(&observer.read()));
    view! {
        <a class="card tile" href=paths::queue(&name, None) data-tile=name.clone() title=meaning>
            <span class="line"><span class="name">{name.clone()}</span> <span class="quiet">{move || observer.with(guards::noun)}</span></span>
            <Sparkline counts=Signal::derive(move || observer.get().recent.done) />
            <span class="note" data-urgency=move || state.read().0.map_or("calm", Urgency::as_str)>
                {move || state.get().1}
            </span>
            <span class="note count">{move || format::rate(observer.read().recent.per_minute)}</span>
        </a>
    }
    .into_any()
}
