//! What every page has: the navigation, the state of the connection, and notices about the whole system.

use leptos::prelude::*;
use leptos_meta::{Title, provide_meta_context};
use leptos_router::{
    StaticSegment,
    components::{Route, Router, Routes},
    hooks::use_location,
};

use crate::{
    format,
    live::{Connection, Live},
    pages::{FailedPage, NotFoundPage, QueuesPage, ReducersPage, journal_size},
    paths,
    visit::Visit,
};

#[component]
pub fn Dashboard() -> impl IntoView {
    provide_meta_context();
    let visit = Visit::provide();
    let live = Live::provide();
    let pages = || {
        view! {
            <Routes fallback=NotFoundPage>
                <Route path=StaticSegment(paths::QUEUES) view=QueuesPage />
                <Route path=StaticSegment(paths::FAILED) view=FailedPage />
                <Route path=StaticSegment(paths::REDUCERS) view=ReducersPage />
            </Routes>
        }
    };
    view! {
        <Title formatter=|page| format!("{page} · Ensue") text="Dashboard" />
        <Router base=visit.base>
            <Header />
            <main class="page">
                <Notices />
                <Show when=move || live.has_status()>{pages()}</Show>
            </main>
        </Router>
    }
}

#[component]
fn Header() -> impl IntoView {
    let live = Live::expect();
    let failed = Memo::new(move |_| live.observers().read().iter().map(journal_size).sum::<u64>());
    let location = use_location();
    let base = StoredValue::new(expect_context::<Visit>().base);
    let current = move |path| move || (location.pathname.get() == base.get_value() + path).then_some("page");
    view! {
        <header class="top">
            <div class="top-inner">
                <a class="brand" href=paths::href(paths::QUEUES)>"Ensue"</a>
                <nav aria-label="Pages">
                    <a href=paths::href(paths::QUEUES) aria-current=current(paths::QUEUES)>"Queues"</a>
                    <a href=paths::href(paths::FAILED) aria-current=current(paths::FAILED)>
                        "Failed messages"
                        <span class="tally" hidden=move || failed.get() == 0>
                            {move || format::count(failed.get())}
                        </span>
                    </a>
                    <a href=paths::href(paths::REDUCERS) aria-current=current(paths::REDUCERS)>"Reducers"</a>
                </nav>
                <span class="connection" data-connection=move || live.connection().as_str()>
                    {move || match live.connection() {
                        Connection::Off => "Live updates are off",
                        Connection::Connecting => "Connecting",
                        Connection::Live => "Live",
                        Connection::Lost => "Reconnecting",
                    }}
                </span>
            </div>
        </header>
    }
    .into_any()
}

#[component]
fn Notices() -> impl IntoView {
    let live = Live::expect();
    let notice = Memo::new(move |_| {
        let as_of = live.now().map(|at| format!(" The figures below are from {}.", format::moment(at)));
        let as_of = as_of.unwrap_or_default();
        if live.connection() == Connection::Lost {
            Some(format!("The connection to the server is lost. Trying again every second.{as_of}"))
        } else if let Some(problem) = live.problem() {
            Some(format!("The status cannot be read: {}{as_of}", format::sentence(&problem)))
        } else {
            (live.with(|status| status.workers) == 0).then(|| {
                "No worker is running, so events wait. Start the program that has the observers.".to_owned()
            })
        }
    });
    move || notice.get().map(|text| view! { <p class="banner" role="alert">{text}</p> })
}
