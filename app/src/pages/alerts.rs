//! The Alerts page, which shows the open and the past alerts, and who gets them.

use ensue_model::{Alert, ConcernCause, ObserverStatus};
use leptos::prelude::*;

use crate::{
    command::{Command, Subject},
    format,
    live::Live,
    parts::{
        Ago, CommandButton, Commands, ConfirmedButton, Empty, Page, Paging, RefusalOf, RunNotices, Trouble,
        keyed, loaded, name_link, prose, rebuilt, still_while_asking,
    },
    paths,
    queries::{self, AlertLists},
    query::Query,
};

/// The times that a silence can last, in hours.
const SILENCES: [(u32, &str); 4] = [(1, "An hour"), (8, "8 hours"), (24, "A day"), (168, "A week")];

#[component]
pub fn AlertsPage() -> impl IntoView {
    view! {
        <Page title="Alerts" summary="Faults that have lasted, each reported once when it is raised and once when it is over.">
            <RefusalOf subject=Subject::Alerts />
            {alerts()}
            {receivers()}
        </Page>
    }
}

fn alerts() -> AnyView {
    let (live, query, commands) = (Live::expect(), Query::current(), Commands::expect());
    let lists = Resource::new(
        move || {
            (
                query.read().get::<i64>("before"),
                live.slow_tick(),
                live.with(|status| status.alerts.open),
                commands.answered(),
            )
        },
        |(before, ..)| queries::alerts(before),
    );
    loaded(lists, |lists: Signal<AlertLists>| {
        let lists = still_while_asking(lists);
        let (open, past) =
            (Signal::derive(move || lists.get().open), Signal::derive(move || lists.get().past.rows));
        let next = Signal::derive(move || Some(lists.get().past.next?.id + 1));
        view! {
            <section class="card">
                <ul class="list alerts" aria-label="Open alerts" hidden=move || open.read().is_empty()>
                    {keyed(open, |alert| alert.id, row)}
                </ul>
                <div hidden=move || !open.read().is_empty()>
                    <Empty title="No open alerts">"A fault that the Overview shows becomes an alert once it has lasted."</Empty>
                </div>
            </section>
            <h2 class="section" hidden=move || past.read().is_empty()>"Resolved"</h2>
            <section class="card" hidden=move || past.read().is_empty()>
                <ul class="list alerts" aria-label="Resolved alerts">{keyed(past, |alert| alert.id, row)}</ul>
                <Paging path=paths::ALERTS parameter="before" next labels=["Newest", "Older"] />
            </section>
        }
        .into_any()
    })
}

fn row(alert: Memo<Alert>) -> AnyView {
    let Alert { id, raised_at, resolved_at, since, concern, .. } = alert.get_untracked();
    let urgency = move || if resolved_at.is_some() { "calm" } else { alert.read().concern.urgency.as_str() };
    let end = resolved_at
        .map(|at| view! { " · resolved " <Ago at /> {format!(", after {}", format::span(since, at).replace(' ', "\u{a0}"))} });
    let silence =
        move || alert.read().silenced_until.map(|until| format!("Silenced until {}", format::moment(until)));
    let can_be_silenced = !matches!(concern.cause, ConcernCause::Test | ConcernCause::DatabaseLost);
    let remedy = move || alert.read().concern.remedy();
    view! {
        <li data-alert=id data-urgency=urgency>
            <div>
                <p>{move || prose(&alert.read().concern.text)}</p>
                <p class="note">
                    {format!("Alert {id} · raised ")} <Ago at=raised_at /> {end} " "
                    <span class="badge warning" hidden=move || silence().is_none()>{silence}</span>
                </p>
            </div>
            <div class="actions">
                <a class="button" href=move || paths::href(&remedy().1) hidden=resolved_at.is_some() || concern.cause == ConcernCause::Test>
                    {move || remedy().0}
                </a>
                {can_be_silenced.then(|| rebuilt(move || alert.read().silenced_until.is_some(), move |is_silenced| silence_button(alert, is_silenced)))}
            </div>
        </li>
    }
    .into_any()
}

fn silence_button(alert: Memo<Alert>, is_silenced: bool) -> AnyView {
    let id = alert.read_untracked().id;
    if is_silenced {
        return view! { <CommandButton command=Command::UnsilenceAlert(id) label="End the silence" /> }
            .into_any();
    }
    let consequence = Signal::derive(move || {
        let fault = alert.get().concern.text;
        format!(
            "{fault} For this time, that raises no new alert. The Overview still shows it, and you are still told when an open alert is over."
        )
    });
    let option = |(hours, label): (u32, &'static str)| view! { <option value=hours>{label}</option> };
    view! {
        <ConfirmedButton
            id=format!("silence-{id}")
            command=Command::SilenceAlert { id, hours: 1 }
            label="Silence"
            question=format!("Silence alert {id}?")
            consequence
            answer="Silence the alert"
        >
            <label class="field">
                "For"
                <select name="fields[hours]" form=format!("silence-{id}-form")>{SILENCES.map(option)}</select>
            </label>
        </ConfirmedButton>
    }
    .into_any()
}

fn receivers() -> AnyView {
    let live = Live::expect();
    let all = Signal::derive(move || live.with(|status| Vec::from_iter(status.alert_receivers().cloned())));
    let row = |receiver: Memo<ObserverStatus>| {
        let figures = move || {
            let one = receiver.read();
            let unsent = one.waiting + one.running + one.retrying + one.held;
            format!(
                "{} delivered · {} to send · {} failed",
                format::count(one.done),
                format::count(unsent),
                format::count(one.failed)
            )
        };
        view! {
            <li data-receiver=receiver.get_untracked().name>
                <div>
                    <div class="line">
                        <h3>{name_link(receiver.get_untracked().name)}</h3>
                        <RunNotices paused=Signal::derive(move || receiver.read().paused) served=Signal::derive(move || receiver.read().served) />
                    </div>
                    <p class="note">{figures}</p>
                    <Trouble text=Memo::new(move |_| receiver.get().trouble) />
                </div>
            </li>
        }
        .into_any()
    };
    view! {
        <div class="toolbar section">
            <h2>"Receivers"</h2>
            <ConfirmedButton
                id="test-alert".to_owned()
                command=Command::TestAlert
                label="Send a test"
                question="Send a test alert?"
                consequence="Every receiver gets it as it would a real one, so it may wake someone. It resolves by itself."
                answer="Send the test"
                primary=true
                disabled=Signal::derive(move || all.read().is_empty())
            />
        </div>
        <section class="card">
            <ul class="list alerts" aria-label="Receivers" hidden=move || all.read().is_empty()>
                {keyed(all, |receiver| receiver.name.clone(), row)}
            </ul>
            <div hidden=move || !all.read().is_empty()>
                <Empty title="Nobody is told of alerts">
                    "Add " <code>"[alerts.NAME]"</code> " to " <code>"ensue.toml"</code> ", with the URL of Slack, ntfy, PagerDuty or a service of your own."
                </Empty>
            </div>
        </section>
    }
    .into_any()
}
