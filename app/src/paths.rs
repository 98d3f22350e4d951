//! Every address in the dashboard. The constants are routes; links to them go through `href`.

use ensue_model::MessageState;

use crate::query::Query;

/// Where the server functions are.
pub const FUNCTIONS: &str = "/functions";
/// The one server function that changes anything.
pub const PERFORM: &str = <crate::command::Perform as leptos::server_fn::ServerFn>::PATH;
/// The stream of statuses, as server-sent events.
pub const LIVE: &str = "/live";
/// Where the style sheet and the browser's code are.
pub const ASSETS: &str = "/assets";
/// The sign-in page, and where its form goes.
pub const SIGN_IN: &str = "/sign-in";
/// Where the Sign out button posts.
pub const SIGN_OUT: &str = "/sign-out";

pub(crate) const OVERVIEW: &str = "/";
pub(crate) const QUEUES: &str = "/queues";
pub(crate) const FAILED: &str = "/failed";
pub(crate) const REDUCERS: &str = "/reducers";
pub(crate) const EVENTS: &str = "/events";
pub(crate) const SOURCES: &str = "/sources";
pub(crate) const WORKERS: &str = "/workers";
pub(crate) const AUDIT: &str = "/audit";

/// Relative to the document's `<base>`, so that no page needs to know where it is mounted.
pub(crate) fn href(path: &str) -> String {
    format!(".{path}")
}

/// Names of observers and sequences need no escaping.
pub(crate) fn queue_route(observer: &str) -> String {
    format!("{QUEUES}/{observer}")
}

pub(crate) fn queue(observer: &str, state: Option<MessageState>) -> String {
    Query::default().with_any("state", state).href(&queue_route(observer))
}

pub(crate) fn event(sequence: &str, position: i64) -> String {
    href(&format!("{EVENTS}/{sequence}/{position}"))
}

pub(crate) fn failed_of(observer: &str) -> String {
    Query::default().with("observer", observer).href(FAILED)
}

pub(crate) fn message(observer: &str, id: i64) -> String {
    Query::default().with("observer", observer).with("view", "messages").with("message", id).href(FAILED)
}

/// Its messages in the journal with this key.
pub(crate) fn failed_with_key(observer: &str, key: &str) -> String {
    Query::default().with("observer", observer).with("view", "messages").with("key", key).href(FAILED)
}

/// A reducer's card, by its id.
pub(crate) fn reducer(name: &str) -> String {
    format!("{}#reducer-{name}", href(REDUCERS))
}
