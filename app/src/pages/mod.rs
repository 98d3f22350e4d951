mod failed;
mod queues;
mod reducers;

pub(crate) use failed::{FailedPage, journal_size};
use leptos::prelude::*;
pub(crate) use queues::QueuesPage;
pub(crate) use reducers::ReducersPage;

use crate::{parts::Page, paths};

#[component]
pub fn NotFoundPage() -> impl IntoView {
    #[cfg(feature = "ssr")]
    expect_context::<leptos_axum::ResponseOptions>().set_status(http::StatusCode::NOT_FOUND);
    view! {
        <Page title="Not found" summary="The dashboard has no page at this address.">
            <a href=paths::href(paths::QUEUES)>"Go to the queues"</a>
        </Page>
    }
}
