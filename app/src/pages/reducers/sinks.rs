//! A reducer's sinks, and how far behind each one is.

use ensue_model::SinkStatus;
use leptos::prelude::*;

use super::Reducer;
use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{Ago, CommandButton, ForgetButton, PauseButton, RefusalOf, RunNotices, Trouble, keyed},
};

pub(super) fn list(reducer: Reducer) -> AnyView {
    let sinks = Signal::derive(move || reducer.with(|status| status.sinks.clone()));
    view! {
        <ul class="sinks" aria-label="Sinks" hidden=move || sinks.read().is_empty()>
            {keyed(sinks, |sink| sink.name.clone(), row)}
        </ul>
    }
    .into_any()
}

fn row(sink: Memo<SinkStatus>) -> AnyView {
    let name = sink.read_untracked().name.clone();
    let paused = Signal::derive(move || sink.read().paused);
    let shown = move || {
        sink.read().generation.map_or("nothing yet".to_owned(), |number| format!("generation {number}"))
    };
    let waiting = Memo::new(move |_| sink.read().waiting);
    // Every change waits for a moment, so showing a wait of under two seconds would only make the page flicker.
    let live = Live::expect();
    let since = Memo::new(move |_| {
        let (since, now) = (sink.read().waiting_since?, live.now()?);
        ((now - since).num_seconds() >= 2).then_some(since)
    });
    let since = move || since.get().map(|at| view! { <span class="note">"since " <Ago at /></span> });
    let refused = Memo::new(move |_| sink.read().failed);
    let has_refused = Memo::new(move |_| refused.get() > 0);
    let retry = Command::RetrySink(name.clone());
    let retry =
        move || has_refused.get().then(|| view! { <CommandButton command=retry.clone() label="Retry" /> });
    let served = Signal::derive(move || sink.read().served);
    view! {
        <li data-sink=name.clone()>
            <div>
                <p class="note">"Sink"</p>
                <div class="line">
                    <span class="name">{name.clone()}</span>
                    <RunNotices paused served />
                </div>
            </div>
            <dl>
                <div>
                    <dt class="note">"Readers see"</dt>
                    <dd data-shown>{shown}</dd>
                </div>
                <div>
                    <dt class="note">"Waiting"</dt>
                    <dd class="line">
                        <span class="count" class:zero=move || waiting.get() == 0 data-count="waiting">
                            {move || format::count(waiting.get())}
                        </span>
                        {since}
                    </dd>
                </div>
                <div>
                    <dt class="note">"Refused"</dt>
                    <dd class="line">
                        <span class="count" class:zero=move || !has_refused.get() data-count="failed">
                            {move || format::count(refused.get())}
                        </span>
                    </dd>
                </div>
            </dl>
            <div class="actions">
                {retry}
                <ForgetButton name=name.clone() served what="the record of what it has been sent, and not what it holds" />
                <PauseButton name=name.clone() paused />
            </div>
            <Trouble text=Memo::new(move |_| sink.get().trouble) />
            <RefusalOf subject=Subject::Named(name.clone()) />
        </li>
    }
    .into_any()
}
