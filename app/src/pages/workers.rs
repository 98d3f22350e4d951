//! The processes that do the work, and the lanes that each holds.

use ensue_model::{LaneStatus, WorkerStatus};
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{Ago, Empty, Page, keyed, loaded, name_link},
    queries,
};

#[component]
pub fn WorkersPage() -> impl IntoView {
    let live = Live::expect();
    let workers =
        Resource::new(move || (live.slow_tick(), live.with(|status| status.workers)), |_| queries::workers());
    let cards = |workers: Signal<Vec<WorkerStatus>>| {
        view! {
            {keyed(workers, |worker| worker.id.clone(), card)}
            <div class="card" hidden=move || !workers.read().is_empty()>
                <Empty title="No workers">
                    "Start " <code>"ensue run"</code> ", or the program that has the observers. Events wait until then."
                </Empty>
            </div>
        }
        .into_any()
    };
    view! {
        <Page title="Workers" summary="Each lane is one worker's at a time, and moves to another if that one falls silent.">
            {loaded(workers, cards)}
        </Page>
    }
}

fn card(worker: Memo<WorkerStatus>) -> AnyView {
    let WorkerStatus { host, process, started_at, .. } = worker.get_untracked();
    let (live, lanes) = (Live::expect(), Signal::derive(move || worker.get().lanes));
    let state = move || if worker.read().alive { ("badge hot", "Alive") } else { ("badge danger", "Silent") };
    let no_lanes = move || match worker.read().alive {
        true => "It holds no lane now, and stands by to take some over.",
        false if live.with(|status| status.workers) == 0 => {
            "It stopped without signing off, and no worker is alive to do its work."
        }
        false => "It stopped without signing off, and holds no lane now.",
    };
    view! {
        <section class="card worker">
            <div class="toolbar card-title">
                <div class="line">
                    <h2>{host}</h2>
                    <span class="quiet">{format!("process {process}")}</span>
                    <span class=move || state().0>{move || state().1}</span>
                </div>
                <p class="note">
                    "Started " <Ago at=started_at /> " · heartbeat " <Ago at=Signal::derive(move || worker.read().beat_at) />
                </p>
            </div>
            <p class="empty" hidden=move || !lanes.read().is_empty()>{no_lanes}</p>
            <table class="plain" aria-label="Lanes" hidden=move || lanes.read().is_empty()>
                <thead>
                    <tr>
                        <th scope="col">"Runs"</th>
                        <th scope="col" class="count">"Lane"</th>
                        <th scope="col" class="count">"Positions behind"</th>
                    </tr>
                </thead>
                <tbody>{keyed(lanes, |lane| format!("{} {} {}", lane.name, purpose(lane), lane.number), lane)}</tbody>
            </table>
        </section>
    }
    .into_any()
}

fn purpose(lane: &LaneStatus) -> String {
    match lane.generation {
        Some(number) => format!("{}, generation {number}", lane.kind),
        None if lane.backfill => format!("{}, backfill", lane.kind),
        None => lane.kind.noun().to_owned(),
    }
}

fn lane(lane: Memo<LaneStatus>) -> AnyView {
    let first = lane.get_untracked();
    view! {
        <tr>
            <th scope="row"><span class="name">{name_link(first.name.clone())}</span> " " <span class="quiet">{purpose(&first)}</span></th>
            <td class="count">{move || lane.with(|lane| format!("{} of {}", lane.number + 1, lane.out_of))}</td>
            <td class="count">{move || lane.read().behind.map_or("–".to_owned(), format::count)}</td>
        </tr>
    }
    .into_any()
}
