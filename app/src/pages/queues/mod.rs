//! Every observer and poller, with its live counts.

mod mode;
mod observer;
mod pollers;

use ensue_model::{ObserverStatus, Status};
use leptos::prelude::*;

use crate::{
    format,
    live::Live,
    parts::{Empty, Page, keyed},
};

#[component]
pub fn QueuesPage() -> impl IntoView {
    view! {
        <Page title="Queues" summary="What each handler, reducer and destination has left to do.">
            <Totals />
            <Observers />
            <pollers::Pollers />
        </Page>
    }
}

#[component]
fn Totals() -> impl IntoView {
    let live = Live::expect();
    let total = move |id, label, hint, figure: fn(&Status) -> String| {
        view! {
            <div>
                <dt>{label}</dt>
                <dd class="figure" data-total=id>{move || live.with(figure)}</dd>
                <dd class="quiet">{hint}</dd>
            </div>
        }
    };
    fn sum(status: &Status, count: fn(&ObserverStatus) -> u64) -> String {
        format::count(status.observers.iter().map(count).sum())
    }
    let waiting = |status: &Status| {
        let estimated = status.observers.iter().any(|observer| observer.waiting_estimated);
        format!("{}{}", if estimated { "≈ " } else { "" }, sum(status, |observer| observer.waiting))
    };
    let publish_time = |status: &Status| status.publish_micros.map_or("–".to_owned(), format::micros);
    view! {
        <dl class="card totals">
            {total("waiting", "Waiting", "yet to run", waiting)}
            {total("failed", "Failed", "kept for you to retry", |status| sum(status, |observer| observer.failed))}
            {total("workers", "Workers", "alive now", |status| format::count(status.workers))}
            {total("publish", "Publish time", "recent median, in this process", publish_time)}
        </dl>
    }
    .into_any()
}

#[component]
fn Observers() -> impl IntoView {
    let observers = Live::expect().observers();
    let nothing = || {
        view! {
            <Empty title="No observers yet">
                "Register a handler, reducer or destination in your program, or add one to "
                <code>"ensue.toml"</code> ". It appears here once the program has started."
            </Empty>
        }
    };
    let counts = ["Waiting", "Running", "Retrying", "Held", "Failed", "Done"];
    view! {
        <section class="card">
            <Show when=move || !observers.read().is_empty() fallback=nothing>
                <table class="rows" aria-label="Observers">
                    <thead>
                        <tr>
                            <th scope="col">"Observer"</th>
                            {counts.map(|label| view! { <th scope="col" class="count">{label}</th> })}
                            <th scope="col" class="mode">"Mode"</th>
                            <th scope="col" class="control"><span class="unseen">"Actions"</span></th>
                        </tr>
                    </thead>
                    <tbody>{keyed(observers, |observer| observer.name.clone(), observer::row)}</tbody>
                </table>
            </Show>
        </section>
    }
    .into_any()
}
