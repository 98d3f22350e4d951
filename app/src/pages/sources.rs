//! The Sources page, which shows pollers and inbound sources.

use ensue_model::{Expected, Kind, ObserverStatus, PollerStatus, RefusedRequests};
use leptos::prelude::*;

use super::queues::forget_button;
use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{
        Ago, CommandButton, ConfirmedButton, Empty, ForgetButton, Page, PauseButton, RefusalOf, RunNotices,
        TimeField, Trouble, keyed, prose, small_figure,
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
    let unknown = Signal::derive(move || live.with(|status| Vec::from_iter(status.unknown_routes)));
    view! {
        <Page title="Sources" summary="Tables and other services whose changes become events.">
            <h2>"Pollers"</h2>
            {keyed(pollers, |poller| format!("{} {}", poller.name, poller.is_outbox), poller)}
            <div class="card" hidden=move || !pollers.read().is_empty()>
                <Empty title="No pollers">
                    "A poller publishes a table's changes. Add " <code>"[pollers.NAME]"</code> " to "
                    <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
            <h2 class="section">"Inbound"</h2>
            {keyed(inbound, |source| format!("{} {}", source.name, source.sequence), source)}
            <section class="card padded source" data-unknown-routes aria-label="Unknown routes" hidden=move || unknown.read().is_empty()>
                <h3>"Unknown routes"</h3>
                <p class="note">"Check the sender's URL, and that the server which it reaches has that source."</p>
                {refusals(unknown)}
            </section>
            <div class="card" hidden=move || !inbound.read().is_empty()>
                <Empty title="No inbound sources">
                    "An inbound source takes messages over HTTP, RabbitMQ or Kafka. Add " <code>"[inbound.NAME]"</code>
                    " to " <code>"ensue.toml"</code> ", or register one in your program."
                </Empty>
            </div>
        </Page>
    }
}

fn poller(poller: Memo<PollerStatus>) -> AnyView {
    let live = Live::expect();
    let PollerStatus { name, is_outbox, .. } = poller.get_untracked();
    let (paused, served) =
        (Signal::derive(move || poller.read().paused), Signal::derive(move || poller.read().served));
    let warnings = Memo::new(move |_| [poller.read().odd_rows.notes(), poller.get().warnings].concat());
    let caution = |text: String| view! { <p class="caution">{prose(&format::sentence(&text))}</p> };
    let swept = move || match poller.get() {
        poller @ PollerStatus { sweeping: true, .. } => {
            if poller.is_working() { "Under way" } else { "Waiting" }.to_owned()
        }
        PollerStatus { swept_at, .. } => {
            swept_at.zip(live.now()).map_or("Never".to_owned(), |(at, now)| format::span(at, now) + " ago")
        }
    };
    let lag = move || match poller.with(|poller| (poller.lag_seconds, poller.is_working())) {
        (None, _) => "Unknown".to_owned(),
        (Some(0), true) => "None".to_owned(),
        (Some(lag), _) => format!("Up to {}", format::seconds(lag.max(1))),
    };
    let table_figures = || {
        view! {
            {small_figure("Cursor", move || poller.read().cursor.map_or("–".to_owned(), format::moment))}
            {small_figure("Last sweep", swept)}
        }
    };
    view! {
        <section class="card padded source" data-poller=name.clone() aria-label=name.clone()>
            <div class="toolbar">
                <div class="line">
                    <h3>{name.clone()}</h3>
                    <code class="preview">{move || format!("{} {}", if is_outbox { "outbox" } else { "table" }, poller.read().table)}</code>
                    <RunNotices paused served />
                </div>
                <div class="actions">
                    <CommandButton command=Command::PollNow(name.clone()) label="Poll now" />
                    {(!is_outbox).then(|| table_actions(poller))}
                    <ForgetButton name=name.clone() served what="its cursor, and its record of the rows that it has published" />
                    <PauseButton name=name.clone() paused />
                </div>
            </div>
            <dl class="figures">
                {small_figure("Published", move || format::count(poller.read().published))}
                {small_figure("Lag", lag)}
                {(!is_outbox).then(table_figures)}
            </dl>
            <Trouble text=Memo::new(move |_| poller.get().trouble) />
            {move || warnings.get().into_iter().map(caution).collect_view()}
            {withheld_deletes(poller)}
            <p class="note" data-left-out hidden=move || poller.read().left_out.is_empty()>
                {move || format!("Left out as secrets: {}.", poller.read().left_out.join(", "))}
            </p>
            <RefusalOf subject=Subject::Named(name.clone()) />
        </section>
    }
    .into_any()
}

/// Renders the Sweep and Send again buttons. An outbox has neither, since it keeps no row that has been published.
fn table_actions(poller: Memo<PollerStatus>) -> AnyView {
    let name = poller.get_untracked().name;
    let resend = format!("resend-{name}");
    let field =
        view! { <TimeField confirmation=resend.clone() name="since" label="Rows stamped since (UTC)" /> };
    view! {
        <CommandButton command=Command::Sweep(name.clone()) label="Sweep" />
        <ConfirmedButton
            id=resend
            command=Command::ResendRows { name, since: None }
            label="Send again"
            question=Signal::derive(move || format!("Send the rows of {} again?", poller.read().table))
            consequence="Each row is published as it is now, changed or not, and every observer runs on it. With no time, \
                that is the whole table."
            answer="Send the rows"
        >
            {field}
        </ConfirmedButton>
    }
    .into_any()
}

fn withheld_deletes(poller: Memo<PollerStatus>) -> AnyView {
    let name = poller.get_untracked().name;
    let count = move |noun| format::counted(poller.read().withheld_deletes, noun);
    view! {
        <div class="caution line" data-withheld hidden=move || poller.read().withheld_deletes == 0>
            <span>
                {move || format!("Since its settings were edited, {} would count as deleted. ", count("row"))}
                "Confirm that, or put the settings back."
            </span>
            <ConfirmedButton
                id=format!("confirm-deletes-{name}")
                command=Command::ConfirmDeletes(name)
                expected=Signal::derive(move || Expected::default().count(poller.read().withheld_deletes))
                label="Confirm deletes"
                question=Signal::derive(move || format!("Publish {}?", count("delete")))
                consequence="Each of those rows gets a deleted event, and every observer runs on it. The table is not changed."
                answer="Publish the deletes"
            />
        </div>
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
                    {forget_button(source)}
                    <PauseButton name=name.clone() paused />
                </div>
            </div>
            <dl class="figures">
                {small_figure("Stored", move || format::count(source.read().done))}
                {small_figure("Rate", move || format::rate(source.read().recent.per_minute))}
                {small_figure("Rejected and kept", move || format::count(source.read().failed))}
                {small_figure("Requests refused", move || format::count(source.read().refused.iter().map(|one| one.count).sum()))}
            </dl>
            {refusals(Signal::derive(move || source.get().refused))}
            <Trouble text=Memo::new(move |_| source.get().trouble) />
            <RefusalOf subject=Subject::Named(name.clone()) />
        </section>
    }
    .into_any()
}

fn refusals(refused: Signal<Vec<RefusedRequests>>) -> AnyView {
    let live = Live::expect();
    let row = move |one: Memo<RefusedRequests>| {
        let cause = one.get_untracked().cause;
        let is_recent = move || live.now().is_some_and(|now| one.read().is_recent(now));
        view! {
            <li data-refused=cause.as_str() class:caution=is_recent>
                <span>{move || format!("{} refused for {}", format::counted(one.read().count, "request"), cause.description())}</span>
                <span>"Latest " <Ago at=Signal::derive(move || one.read().last) /></span>
            </li>
        }
        .into_any()
    };
    view! {
        <ul class="refused" aria-label="Refused requests" hidden=move || refused.read().is_empty()>
            {keyed(refused, |one| one.cause, row)}
        </ul>
    }
    .into_any()
}
