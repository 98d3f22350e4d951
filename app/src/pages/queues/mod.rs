//! Every observer with its live counts, and each one's own page.

mod backfill;
mod forget;
mod messages;
mod mode;
mod observer;
mod single;

use ensue_model::Kind;
pub(crate) use forget::forget_button;
use leptos::prelude::*;
pub(crate) use single::QueueDetailPage;

use crate::{
    live::Live,
    parts::{Empty, Page, keyed},
};

#[component]
pub fn QueuesPage() -> impl IntoView {
    let all = Live::expect().observers();
    let observers = Signal::derive(move || {
        all.get().into_iter().filter(|one| one.kind != Kind::Inbound).collect::<Vec<_>>()
    });
    let counts = ["Waiting", "Running", "Retrying", "Held", "Failed"];
    view! {
        <Page title="Queues" summary="What each handler, reducer, destination and timer rule has left to do.">
            <section class="card">
                <Show when=move || !observers.read().is_empty() fallback=NoObservers>
                    <table class="rows" aria-label="Observers">
                        <thead>
                            <tr>
                                <th scope="col">"Observer"</th>
                                {counts.map(|label| view! { <th scope="col" class="count">{label}</th> })}
                                <th scope="col" class="rate">"Rate and run time"</th>
                                <th scope="col" class="mode">"Mode"</th>
                                <th scope="col" class="control"><span class="unseen">"Actions"</span></th>
                            </tr>
                        </thead>
                        <tbody>{keyed(observers, |observer| observer.name.clone(), observer::row)}</tbody>
                    </table>
                </Show>
            </section>
        </Page>
    }
}

#[component]
pub fn NoObservers() -> impl IntoView {
    view! {
        <Empty title="No observers yet">
            "Register a handler, reducer or destination in your program, or add one to "
            <code>"ensue.toml"</code> ". It appears here once the program has started."
        </Empty>
    }
}
