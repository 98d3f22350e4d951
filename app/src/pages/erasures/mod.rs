//! The Erasures page, which shows the progress of each erasure, and then its receipt.

mod form;
mod preview;

use ensue_model::{Erasure, ErasurePlace, PlaceCount};
pub(crate) use form::NewErasurePage;
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{Ago, Empty, Page, Paging, Trouble, keyed, loaded, prose, rebuilt},
    paths,
    queries::{self, ListPage},
    query::Query,
    visit::Visit,
};

const NEEDS_ERASER: &str = "An erasure cannot be undone, so it needs the role eraser.";

#[component]
pub fn ErasuresPage() -> impl IntoView {
    let (live, query) = (Live::expect(), Query::current());
    let page = Resource::new(
        move || {
            (query.read().get::<i64>("before"), live.slow_tick(), live.with(|status| status.erasures.clone()))
        },
        |(before, ..)| queries::erasures(before),
    );
    let list = |page: Signal<ListPage<Erasure>>| {
        let (erasures, next) =
            (Signal::derive(move || page.get().rows), Signal::derive(move || Some(page.get().next?.id + 1)));
        view! {
            <ul class="list erasures" aria-label="Erasures" hidden=move || erasures.read().is_empty()>
                {keyed(erasures, |erasure| erasure.id, row)}
            </ul>
            <div hidden=move || !erasures.read().is_empty()>
                <Empty title="Nothing has been erased">"An erasure takes a person's data out of their events, and out of every copy that Ensue has made."</Empty>
            </div>
            <Paging path=paths::ERASURES parameter="before" next labels=["Newest", "Older"] />
        }
        .into_any()
    };
    let start = match expect_context::<Visit>().may_erase {
        true => view! { <a class="button primary" href=paths::href(paths::NEW_ERASURE)>"Erase or export a person's data"</a> }.into_any(),
        false => view! { <p class="note">{NEEDS_ERASER}</p> }.into_any(),
    };
    view! {
        <Page title="Erasures" summary="Who erased how much, and when. No receipt has an erased value, or says whose it was.">
            <div class="actions">{start}</div>
            <section class="card">{loaded(page, list)}</section>
        </Page>
    }
}

fn row(erasure: Memo<Erasure>) -> AnyView {
    let extent = erasure.read_untracked().extent();
    let Erasure { id, by, started_at, out_of_reach, .. } = erasure.get_untracked();
    let is_finished = move || erasure.read().finished_at.is_some();
    let badge = move || match &*erasure.read() {
        Erasure { finished_at: Some(_), .. } => ("badge hot", "Finished"),
        Erasure { waits_for: Some(_), .. } => ("badge danger", "Waiting"),
        _ => ("badge cold", "Under way"),
    };
    let summary = move || {
        let one = erasure.read();
        let events = one.count(ErasurePlace::Events) + one.count(ErasurePlace::FollowUps);
        format!(
            "{} and {}",
            format::counted(events, "event"),
            format::counted(one.count(ErasurePlace::Models), "model")
        )
    };
    let waits_for =
        Memo::new(move |_| erasure.get().waits_for.map(|cause| format!("Copies are left, since {cause}.")));
    view! {
        <li data-erasure=id>
            <div>
                <div class="line">
                    <h2>{format!("Erasure {id}")}</h2>
                    <span class=move || badge().0>{move || badge().1}</span>
                </div>
                <p>{prose(&format::capitalised(&extent))} " in " {summary}</p>
                <p class="note">
                    {format!("Started by {by}, ")} <Ago at=started_at />
                    {move || erasure.read().finished_at.map(|at| format!(" · finished at {}", format::moment(at)))}
                </p>
                <div class="progress" hidden=is_finished>
                    <span class="note">{move || format::capitalised(erasure.read().step.activity())}</span>
                    <progress max="100" value=move || erasure.read().percent() aria-label="Progress"></progress>
                </div>
                <Trouble text=waits_for />
                <details>
                    <summary>{move || if is_finished() { "Receipt" } else { "Erased so far" }}</summary>
                    {rebuilt(move || erasure.get().places, places)}
                    {sentences("Out of reach", out_of_reach)}
                </details>
            </div>
        </li>
    }
    .into_any()
}

fn places(all: Vec<PlaceCount>) -> AnyView {
    let row = |one: PlaceCount| {
        view! { <tr data-place=one.place.as_str()><td>{one.place.label()}</td> <td>{one.owner()}</td> <td class="count">{format::count(one.count)}</td></tr> }
    };
    view! {
        <table class="plain" aria-label="Places">
            <thead><tr><th scope="col">"Place"</th> <th scope="col">"Of"</th> <th scope="col" class="count">"Count"</th></tr></thead>
            <tbody>{all.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}

/// Renders a list under a heading, or nothing if the list is empty.
fn sentences(heading: &'static str, all: Vec<String>) -> AnyView {
    let items = all.iter().map(|text| view! { <li>{prose(text)}</li> }).collect_view();
    (!all.is_empty())
        .then(|| view! { <h3>{heading}</h3> <ul class="consequences" aria-label=heading>{items}</ul> })
        .into_any()
}
