//! What every page has: the navigation, the keyboard, and notices about the whole system.

mod header;
mod keyboard;
mod navigation;

use leptos::prelude::*;
use leptos_meta::{Title, provide_meta_context};
use leptos_router::{
    ParamSegment, StaticSegment,
    components::{Route, Router, Routes},
};

use crate::{
    format,
    live::{Connection, Live, SIGNED_OUT},
    pages::{
        AlertsPage, AuditPage, EditorPage, ErasuresPage, EventDetailPage, EventsPage, FailedPage, FindPage,
        MapPage, NewErasurePage, NotFoundPage, OverviewPage, PublishPage, QueueDetailPage, QueuesPage,
        ReducersPage, ScheduledPage, SourcesPage, StreamPage, TypesPage, WorkersPage,
    },
    parts::prose,
    paths,
    visit::{OTHER_USER, Visit},
};

#[component]
pub fn Dashboard() -> impl IntoView {
    provide_meta_context();
    let visit = Visit::provide();
    let live = Live::provide();
    let pages = || {
        view! {
            <Routes fallback=NotFoundPage>
                <Route path=StaticSegment(paths::OVERVIEW) view=OverviewPage />
                <Route path=StaticSegment(paths::MAP) view=MapPage />
                <Route path=StaticSegment(paths::FIND) view=FindPage />
                <Route path=StaticSegment(paths::QUEUES) view=QueuesPage />
                <Route path=(StaticSegment(paths::QUEUES), ParamSegment("name")) view=QueueDetailPage />
                <Route path=StaticSegment(paths::FAILED) view=FailedPage />
                <Route path=StaticSegment(paths::REDUCERS) view=ReducersPage />
                <Route path=(StaticSegment(paths::REDUCERS), StaticSegment("editor")) view=EditorPage />
                <Route path=StaticSegment(paths::EVENTS) view=EventsPage />
                <Route path=(StaticSegment(paths::EVENTS), StaticSegment("types")) view=TypesPage />
                <Route path=(StaticSegment(paths::EVENTS), StaticSegment("stream")) view=StreamPage />
                <Route path=(StaticSegment(paths::EVENTS), StaticSegment("publish")) view=PublishPage />
                <Route
                    path=(StaticSegment(paths::EVENTS), ParamSegment("sequence"), ParamSegment("position"))
                    view=EventDetailPage
                />
                <Route path=StaticSegment(paths::SCHEDULED) view=ScheduledPage />
                <Route path=StaticSegment(paths::SOURCES) view=SourcesPage />
                <Route path=StaticSegment(paths::WORKERS) view=WorkersPage />
                <Route path=StaticSegment(paths::ALERTS) view=AlertsPage />
                <Route path=StaticSegment(paths::ERASURES) view=ErasuresPage />
                <Route path=(StaticSegment(paths::ERASURES), StaticSegment("new")) view=NewErasurePage />
                <Route path=StaticSegment(paths::AUDIT) view=AuditPage />
            </Routes>
        }
        .into_any()
    };
    view! {
        <Title formatter=|page| format!("{page} · Ensue") text="Dashboard" />
        <Router base=visit.base>
            <header::Header />
            <main class="page">
                {navigation::pages_of_group()}
                <Notices />
                <Show when=move || live.has_status()>{pages()}</Show>
            </main>
        </Router>
    }
}

#[component]
fn Notices() -> impl IntoView {
    let live = Live::expect();
    let notice = Memo::new(move |_| {
        let as_of = live.now().map(|at| format!(" The figures below are from {}.", format::moment(at)));
        let as_of = as_of.unwrap_or_default();
        if live.connection() == Connection::Lost {
            Some(format!("The connection to the server is lost. Trying again every second.{as_of}"))
        } else if live.connection() == Connection::SignedOut {
            Some(format!("{SIGNED_OUT}{as_of}"))
        } else if live.connection() == Connection::OtherUser {
            Some(format!("{OTHER_USER}{as_of}"))
        } else if let Some(problem) = live.problem() {
            Some(format!("The status cannot be read: {}{as_of}", format::sentence(&problem)))
        } else {
            (live.with(|status| status.workers) == 0).then(|| {
                "No worker is running, so events wait. Start the program that has the observers.".to_owned()
            })
        }
    });
    move || notice.get().map(|text| view! { <p class="banner" role="alert">{prose(&text)}</p> })
}
