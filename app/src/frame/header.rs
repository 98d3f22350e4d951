//! The bar at the top of every page: the navigation, the state of the connection, and the signed-in user.

use ensue_model::ObserverStatus;
use leptos::prelude::*;
use leptos_router::hooks::use_location;

use super::keyboard::Keyboard;
use crate::{
    format,
    live::{Connection, Live},
    paths,
    visit::Visit,
};

const PAGES: [(&str, &str); 11] = [
    (paths::OVERVIEW, "Overview"),
    (paths::QUEUES, "Queues"),
    (paths::FAILED, "Failed messages"),
    (paths::REDUCERS, "Reducers"),
    (paths::EVENTS, "Events"),
    (paths::SCHEDULED, "Scheduled"),
    (paths::SOURCES, "Sources"),
    (paths::WORKERS, "Workers"),
    (paths::ALERTS, "Alerts"),
    (paths::ERASURES, "Erasures"),
    (paths::AUDIT, "Audit"),
];

#[component]
pub fn Header() -> impl IntoView {
    let (live, location) = (Live::expect(), use_location());
    let Visit { base, user, may_act, .. } = expect_context();
    let failed = Memo::new(move |_| {
        live.with(|status| status.observers.iter().map(ObserverStatus::journal_size).sum::<u64>())
    });
    let alerts = Memo::new(move |_| live.with(|status| status.alerts.open));
    let section = Memo::new(move |_| {
        let path = location.pathname.get();
        format!("/{}", path.strip_prefix(&base).and_then(|rest| rest.split('/').nth(1)).unwrap_or_default())
    });
    let link = move |(path, label): (&'static str, &'static str)| {
        let tally = |count: Memo<u64>| {
            view! { <span class="tally" hidden=move || count.get() == 0>{move || format::count(count.get())}</span> }
        };
        view! {
            <a href=paths::href(path) aria-current=move || (*section.read() == path).then_some("page")>
                {label}
                {(path == paths::FAILED).then(|| tally(failed))}
                {(path == paths::ALERTS).then(|| tally(alerts))}
            </a>
        }
    };
    let connection = move || {
        let label = match live.connection() {
            Connection::Live if live.problem().is_some() => return ("stale", "Not live"),
            Connection::Off => "Live updates are off",
            Connection::Connecting => "Connecting",
            Connection::Live => "Live",
            Connection::Lost => "Reconnecting",
            Connection::SignedOut => "Signed out",
            Connection::OtherUser => "Another user",
        };
        (live.connection().as_str(), label)
    };
    let sign_out = |name: String| {
        view! {
            <form class="line" method="post" action=paths::href(paths::SIGN_OUT)>
                <span hidden=move || live.connection() == Connection::OtherUser>{name}</span>
                <button class="button link">"Sign out"</button>
            </form>
        }
    };
    view! {
        <header class="top">
            <div class="top-inner">
                <a class="brand" href=paths::href(paths::OVERVIEW)>"Ensue"</a>
                <nav aria-label="Pages">{PAGES.map(link)}</nav>
                <div class="top-end">
                    <span class="connection" data-connection=move || connection().0>{move || connection().1}</span>
                    {(!may_act).then(|| view! { <span class="badge">"View only"</span> })}
                    {user.map(sign_out)}
                    <Keyboard />
                </div>
            </div>
        </header>
    }
    .into_any()
}
