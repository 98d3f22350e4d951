//! Where events come from, beside publishers: pollers and inbound sources.

use ensue_model::{Kind, ObserverStatus, PollerStatus};
use leptos::prelude::*;

use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{
        CommandButton, ConfirmedButton, Empty, Page, PauseButton, RefusalOf, RunNotices, TimeField, Trouble,
        keyed,
    },
    paths,
    query::Query,
};

#[component]
pub fn SourcesPage() -> impl IntoView {
    let live = Live::expect();
    let pollers = Signal::derive(move || live.with(|status| status.pollers.clone()));
    let inbound = Signal::derive(move || {
        live.observers().get().into_iter().filter(|one| one.kind == Kind::Inbound).collect::<Vec<_>>()
    });
    view! {
        <Page title="Sources" summary="Tables and other services whose changes become events.">
            <h2>"Pollers"</h2>
            {keyed(pollers, |poller| poller.name.clone(), poller)}
            <div class="card" hidden=move || !pollers.read().is_empty()>
                <Empty title="No pollers">
                    "A poller publishes a table's changes. Add " <code>"[pollers.NAME]"</code> " to "
                    <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
            <h2 class="section">"Inbound"</h2>
            {keyed(inbound, |source| source.name.clone(), source)}
            <div class="card" hidden=move || !inbound.read().is_empty()>
                <Empty title="No inbound sources">
                    "An inbound source takes messages over HTTP, RabbitMQ or Kafka. Add " <code>"[inbound.NAME]"</code>
                    " to " <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
        </Page>
    }
}

fn figure(label: &'static str, value: impl Fn() -> String + Send + 'static) -> AnyView {
    view! { <div><dt>{label}</dt> <dd data-figure=label>{value}</dd></div> }.into_any()
}

fn poller(poller: Memo<PollerStatus>) -> AnyView {
    let live = Live::expect();
    let PollerStatus { name, table, .. } = poller.get_untracked();
    let paused = Signal::derive(move || poller.read().paused);
    let warnings = Memo::new(move |_| [poller.read().odd_rows.notes(), poller.get().warnings].concat());
    let caution = |text: String| view! { <p class="caution">{format::sentence(&text)}</p> };
    let age = move |at| Some(format::span(at, live.now()?));
    let swept = move || match poller.get() {
        PollerStatus { sweeping: true, .. } => "Under way".to_owned(),
        PollerStatus { swept_at, .. } => {
            swept_at.and_then(age).map_or("Never".to_owned(), |age| age + " ago")
        }
    };
    let resend = format!("resend-{name}");
    let field =
        view! { <TimeField confirmation=resend.clone() name="since" label="Rows stamped since (UTC)" /> };
    view! {
        <section class="card padded source" data-poller=name.clone() aria-label=name.clone()>
            <div class="toolbar">
                <div class="line">
                    <h3>{name.clone()}</h3>
                    <code class="preview">{format!("table {table}")}</code>
                    <RunNotices paused served=Signal::derive(move || poller.read().served) />
                </div>
                <div class="actions">
                    <CommandButton command=Command::PollNow(name.clone()) label="Poll now" />
                    <CommandButton command=Command::Sweep(name.clone()) label="Sweep" />
                    <ConfirmedButton
                        id=resend
                        command=Command::ResendRows { name: name.clone(), since: None }
                        label="Send again"
                        question=format!("Send the rows of {table} again?")
                        consequence="Each row is published as it is now, changed or not, and every observer runs on \
                            it. With no time, that is the whole table."
                        answer="Send the rows"
                    >
                        {field}
                    </ConfirmedButton>
                    <PauseButton name=name.clone() paused />
                </div>
            </div>
            <dl class="figures">
                {figure("Published", move || format::count(poller.read().published))}
                {figure("Cursor", move || poller.read().cursor.map_or("–".to_owned(), format::moment))}
                {figure("Lag, at most", move || poller.read().cursor.and_then(age).unwrap_or("–".to_owned()))}
                {figure("Last sweep", swept)}
            </dl>
            <Trouble text=Memo::new(move |_| poller.get().trouble) />
            {move || warnings.get().into_iter().map(caution).collect_view()}
            <RefusalOf subject=Subject::Named(name.clone()) />
        </section>
    }
    .into_any()
}

fn source(source: Memo<ObserverStatus>) -> AnyView {
    let ObserverStatus { name, sequence, .. } = source.get_untracked();
    let paused = Signal::derive(move || source.read().paused);
    view! {
        <section class="card padded source" data-inbound=name.clone() aria-label=name.clone()>
            <div class="toolbar">
                <div class="line">
                    <h3>{name.clone()}</h3>
                    <code class="preview">{format!("into {sequence}")}</code>
                    <RunNotices paused served=Signal::derive(move || source.read().served) />
                </div>
                <div class="actions">
                    <a class="button" href=paths::failed_of(&name) hidden=move || source.read().failed == 0>"See rejected"</a>
                    <a class="button" href=Query::default().with("sequence", &sequence).href(paths::EVENTS)>"Events"</a>
                    <PauseButton name=name.clone() paused />
                </div>
            </div>
            <dl class="figures">
                {figure("Stored", move || format::count(source.read().done))}
                {figure("Rate", move || format::rate(source.read().recent.per_minute))}
                {figure("Rejected and kept", move || format::count(source.read().failed))}
            </dl>
            <Trouble text=Memo::new(move |_| source.get().trouble) />
            <RefusalOf subject=Subject::Named(name.clone()) />
        </section>
    }
    .into_any()
}
