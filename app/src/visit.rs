//! What the server tells a page about its user and its path prefix.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) const VIEW_ONLY: &str = "Only an operator may do this";
pub(crate) const OTHER_USER: &str =
    "This browser has since signed in as someone else. Reload the page to go on as them.";

/// Who is looking at a page, and where the dashboard is mounted. The server provides a `Visit` for every request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    /// The prefix that the browser puts before every path. It is empty, or like `/ops/ensue`.
    pub base: String,
    /// The user's name, if they signed in through the dashboard's own page, and so can sign out.
    pub user: Option<String>,
    /// Whether the user is an operator, and not just a viewer.
    pub may_act: bool,
    /// Whether the user may erase and export a person's data.
    pub may_erase: bool,
}

impl Visit {
    /// Refuses a request from a page that shows another user's name. All of a browser's tabs share one session.
    pub fn check_is(&self, shown: Option<&str>) -> Result<(), &'static str> {
        if shown.is_none_or(|shown| Some(shown) == self.user.as_deref()) { Ok(()) } else { Err(OTHER_USER) }
    }

    /// Provides the server's `Visit` as context, both on the server and in the browser.
    pub(crate) fn provide() -> Self {
        let visit = SharedValue::new(expect_context::<Self>).into_inner();
        provide_context(visit.clone());
        #[cfg(feature = "hydrate")]
        {
            leptos::server_fn::client::set_server_url(visit.base.clone().leak());
            _ = visit.end_prefix_with_slash();
        }
        visit
    }

    /// Adds a slash to the browser's address if that is just the prefix. The server renders a bare prefix as the first
    /// page, but the browser's router would match no route for it. The server cannot redirect instead, since a proxy
    /// may hide whether the slash was there.
    #[cfg(feature = "hydrate")]
    fn end_prefix_with_slash(&self) -> Result<(), wasm_bindgen::JsValue> {
        let (location, history) = (window().location(), window().history()?);
        if location.pathname()? == self.base {
            let address = format!("{}/{}{}", self.base, location.search()?, location.hash()?);
            history.replace_state_with_url(&history.state()?, "", Some(&address))?;
        }
        Ok(())
    }
}
