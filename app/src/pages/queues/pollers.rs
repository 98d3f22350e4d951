use ensue_model::PollerStatus;
use leptos::prelude::*;

use crate::{
    command::Subject,
    format,
    live::Live,
    parts::{PauseButton, RefusalOf, RunNotices, Trouble, keyed},
};

#[component]
pub fn Pollers() -> impl IntoView {
    let live = Live::expect();
    let pollers = Signal::derive(move || live.with(|status| status.pollers.clone()));
    view! {
        <Show when=move || !pollers.read().is_empty()>
            <section class="card">
                <table class="rows pollers" aria-label="Pollers">
                    <thead>
                        <tr>
                            <th scope="col">"Poller"</th>
                            <th scope="col" class="count">"Published"</th>
                            <th scope="col" class="mode">"Latest poll"</th>
                            <th scope="col" class="control"><span class="unseen">"Actions"</span></th>
                        </tr>
                    </thead>
                    <tbody>{keyed(pollers, |poller| poller.name.clone(), row)}</tbody>
                </table>
            </section>
        </Show>
    }
    .into_any()
}

fn row(poller: Memo<PollerStatus>) -> AnyView {
    let name = poller.read_untracked().name.clone();
    let paused = Signal::derive(move || poller.read().paused);
    let error = Memo::new(move |_| poller.read().error.clone());
    let warnings = Memo::new(move |_| [poller.read().odd_rows.notes(), poller.get().warnings].concat());
    view! {
        <tr data-poller=name.clone()>
            <th scope="row">
                <div class="line">
                    <span class="name">{name.clone()}</span>
                    <RunNotices paused served=Signal::derive(move || poller.read().served) />
                </div>
                <code class="preview">{move || format!("table {}", poller.read().table)}</code>
                <Trouble text=error />
                {move || warnings.get().into_iter().map(|text| view! { <p class="caution">{text}</p> }).collect_view()}
                <RefusalOf subject=Subject::Named(name.clone()) />
            </th>
            <td class="count" data-count="published">{move || format::count(poller.read().published)}</td>
            <td class="mode">
                {move || match error.get() {
                    Some(_) => view! { <span class="badge danger">"Failed"</span> },
                    None => view! { <span class="note">"No error"</span> },
                }}
            </td>
            <td class="control"><PauseButton name=name.clone() paused /></td>
        </tr>
    }
    .into_any()
}
