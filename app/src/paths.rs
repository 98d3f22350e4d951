//! Every address in the dashboard. The constants are routes, and `href` makes a link to one.

use ensue_model::MessageState;

use crate::query::Query;

pub(crate) const DEFAULT_SEQUENCE: &str = "main";

/// The path prefix of the server functions.
pub const FUNCTIONS: &str = "/functions";
/// The path of the only server function that changes anything.
pub const PERFORM: &str = <crate::command::Perform as leptos::server_fn::ServerFn>::PATH;
/// The path of the scratch editor, to which its plain form also posts. That changes nothing.
pub const EDITOR: &str = "/reducers/editor";
/// The path of the list of erasures.
pub const ERASURES: &str = "/erasures";
/// The path of the page for a new erasure, to which its form also posts.
pub const NEW_ERASURE: &str = "/erasures/new";
/// The path of the stream of statuses, which are sent as server-sent events.
pub const LIVE: &str = "/live";
/// The path prefix of the style sheet and the browser's code.
pub const ASSETS: &str = "/assets";
/// The path of the sign-in page, to which its form also posts.
pub const SIGN_IN: &str = "/sign-in";
/// The path to which the Sign out button posts.
pub const SIGN_OUT: &str = "/sign-out";

pub(crate) const OVERVIEW: &str = "/";
pub(crate) const MAP: &str = "/map";
pub(crate) const FIND: &str = "/find";
pub(crate) const QUEUES: &str = "/queues";
pub(crate) const FAILED: &str = "/failed";
pub(crate) const REDUCERS: &str = "/reducers";
pub(crate) const EVENTS: &str = "/events";
pub(crate) const TYPES: &str = "/events/types";
pub(crate) const STREAM: &str = "/events/stream";
pub(crate) const PUBLISH: &str = "/events/publish";
pub(crate) const SCHEDULED: &str = "/scheduled";
/// The list of timers on the Scheduled page. This is a place to link to, and not a route.
pub(crate) const TIMERS: &str = "/scheduled#timers";
pub(crate) const SOURCES: &str = "/sources";
pub(crate) const WORKERS: &str = "/workers";
pub(crate) const ALERTS: &str = "/alerts";
pub(crate) const AUDIT: &str = "/audit";

/// Makes a link to a route. The link is relative to the document's `<base>`, so that no page needs to know where it is
/// mounted.
pub(crate) fn href(path: &str) -> String {
    format!(".{path}")
}

/// Returns the route of an observer's page. Names of observers and sequences need no escaping in a path.
pub(crate) fn queue_route(observer: &str) -> String {
    format!("{QUEUES}/{observer}")
}

pub(crate) fn queue(observer: &str, state: Option<MessageState>) -> String {
    Query::default().with_any("state", state).href(&queue_route(observer))
}

pub(crate) fn event(sequence: &str, position: i64) -> String {
    href(&format!("{EVENTS}/{sequence}/{position}"))
}

/// Returns a query that names a sequence, unless that is the default one.
pub(crate) fn in_sequence(sequence: &str) -> Query {
    Query::default().with_any("sequence", Some(sequence).filter(|name| *name != DEFAULT_SEQUENCE))
}

/// Returns a link to a type's page. Types and streams are named in the query, since they may have any character.
pub(crate) fn event_type(sequence: &str, name: &str) -> String {
    in_sequence(sequence).with("type", name).href(TYPES)
}

pub(crate) fn stream(sequence: &str, name: &str) -> String {
    in_sequence(sequence).with("stream", name).href(STREAM)
}

/// Returns a link to a reducer's models, from this key on.
pub(crate) fn model(reducer: &str, key: &str) -> String {
    Query::default().with("reducer", reducer).with("key", key).href(REDUCERS)
}

pub(crate) fn failed_of(observer: &str) -> String {
    Query::default().with("observer", observer).href(FAILED)
}

pub(crate) fn message(observer: &str, id: i64) -> String {
    Query::default().with("observer", observer).with("view", "messages").with("message", id).href(FAILED)
}

/// Returns a link to the observer's failed messages that have this key.
pub(crate) fn failed_with_key(observer: &str, key: &str) -> String {
    Query::default().with("observer", observer).with("view", "messages").with("key", key).href(FAILED)
}

/// Returns a link to the scratch editor, which opens with this projection's rules, or else with an example.
pub(crate) fn editor(projection: Option<&str>) -> String {
    Query::default().with_any("projection", projection).href(EDITOR)
}

/// Returns a link to a reducer's card on the Reducers page.
pub(crate) fn reducer(name: &str) -> String {
    format!("{}#reducer-{name}", href(REDUCERS))
}

/// Returns the id of a schedule's or a timer rule's row on the Scheduled page.
pub(crate) fn scheduled_id(name: &str) -> String {
    format!("scheduled-{name}")
}

/// Returns a link to a schedule's or a timer rule's row on the Scheduled page.
pub(crate) fn scheduled(name: &str) -> String {
    format!("{}#{}", href(SCHEDULED), scheduled_id(name))
}

/// Returns a link to the timers that a rule has set.
pub(crate) fn timers_of(rule: &str) -> String {
    Query::default().with("rule", rule).href(TIMERS)
}
