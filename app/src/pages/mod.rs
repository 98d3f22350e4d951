//! The dashboard's pages, with a module for each entry of the navigation. Several of them use `guards` and `states`.

mod alerts;
mod audit;
mod erasures;
mod events;
mod failed;
mod find;
mod guards;
mod map;
mod overview;
mod queues;
mod reducers;
mod scheduled;
mod sources;
mod states;
mod workers;

pub(crate) use alerts::AlertsPage;
pub(crate) use audit::AuditPage;
use ensue_model::ObserverStatus;
pub(crate) use erasures::{ErasuresPage, NewErasurePage};
pub(crate) use events::{EventDetailPage, EventsPage, PublishPage, StreamPage, TypesPage};
pub(crate) use failed::FailedPage;
pub(crate) use find::FindPage;
use leptos::prelude::*;
pub(crate) use map::MapPage;
pub(crate) use overview::OverviewPage;
pub(crate) use queues::{QueueDetailPage, QueuesPage};
pub(crate) use reducers::{EditorPage, ReducersPage};
pub(crate) use scheduled::ScheduledPage;
pub(crate) use sources::SourcesPage;
pub(crate) use workers::WorkersPage;

use crate::{
    parts::Page,
    paths::{self, DEFAULT_SEQUENCE},
};

#[component]
pub fn NotFoundPage() -> impl IntoView {
    not_found("The dashboard has no page at this address.".to_owned())
}

fn is_projection(observer: &ObserverStatus) -> bool {
    observer.reducer.as_ref().is_some_and(|reducer| reducer.definition.projection.is_some())
}

fn not_found(why: String) -> AnyView {
    #[cfg(feature = "ssr")]
    expect_context::<leptos_axum::ResponseOptions>().set_status(http::StatusCode::NOT_FOUND);
    view! {
        <Page title="Not found" summary=why>
            <a href=paths::href(paths::OVERVIEW)>"Go to the overview"</a>
        </Page>
    }
    .into_any()
}
