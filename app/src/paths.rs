//! Every address in the dashboard. The constants are routes; links to them go through `href`.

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

pub(crate) const QUEUES: &str = "/";
pub(crate) const FAILED: &str = "/failed";
pub(crate) const REDUCERS: &str = "/reducers";

/// Relative to the document's `<base>`, so that no page needs to know where it is mounted.
pub(crate) fn href(path: &str) -> String {
    format!(".{path}")
}

/// A link with those of the parameters that have a value.
pub(crate) fn href_with(path: &str, parameters: &[(&str, Option<String>)]) -> String {
    let present = parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(present).finish().as_str() {
        "" => href(path),
        query => format!("{}?{query}", href(path)),
    }
}

pub(crate) fn failed_of(observer: &str) -> String {
    href_with(FAILED, &[("observer", Some(observer.to_owned()))])
}

/// A reducer's card, by its id.
pub(crate) fn reducer(name: &str) -> String {
    format!("{}#reducer-{name}", href(REDUCERS))
}
