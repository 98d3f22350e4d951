//! The latest status, shared by every part of a page.

mod stream;

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::{ObserverStatus, Status};
use leptos::prelude::*;

/// The status, or why it could not be read. A page is rendered from one, and the stream sends more as JSON.
pub type Reading = Result<Status, String>;

/// How long the server keeps one stream open. The browser then opens the next, so a server that is shutting
/// down waits no longer than this, and a stream that outlives it is known to have stalled.
pub const STREAM_LIFETIME: Duration = Duration::from_secs(5);

/// How the server refuses a page whose session has ended.
pub const SIGNED_OUT: &str = "You are signed out. Reload the page to sign in.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Connection {
    /// How the server renders every page, and so how it stays if the browser's code never runs.
    Off,
    Connecting,
    Live,
    Lost,
    /// The session has run out, or ended with the server.
    SignedOut,
    /// Another tab has signed in as someone else.
    OtherUser,
}

impl Connection {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Connecting => "connecting",
            Self::Live => "live",
            Self::Lost => "lost",
            Self::SignedOut => "signed-out",
            Self::OtherUser => "other-user",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Live {
    /// The last good status, which stays on screen through a problem.
    status: RwSignal<Option<Status>>,
    problem: RwSignal<Option<String>>,
    connection: RwSignal<Connection>,
}

impl Live {
    pub(crate) fn provide() -> Self {
        let live = Self {
            status: RwSignal::new(None),
            problem: RwSignal::new(None),
            connection: RwSignal::new(Connection::Off),
        };
        live.accept(SharedValue::new(expect_context::<Reading>).into_inner());
        provide_context(live);
        // Effects run only in the browser, after hydration.
        Effect::new(move || stream::follow(live));
        live
    }

    pub(crate) fn expect() -> Self {
        expect_context()
    }

    pub(crate) fn has_status(self) -> bool {
        self.status.read().is_some()
    }

    pub(crate) fn with<T: Default>(self, read: impl FnOnce(&Status) -> T) -> T {
        self.status.read().as_ref().map(read).unwrap_or_default()
    }

    pub(crate) fn observers(self) -> Signal<Vec<ObserverStatus>> {
        Signal::derive(move || self.with(|status| status.observers.clone()))
    }

    /// The database's clock. Ages are counted from it, so that the server and the browser render alike.
    pub(crate) fn now(self) -> Option<DateTime<Utc>> {
        self.with(|status| Some(status.at))
    }

    /// Changes every three seconds, for lists that can change while the status's counts do not.
    pub(crate) fn slow_tick(self) -> i64 {
        self.with(|status| status.at.timestamp() / 3)
    }

    pub(crate) fn problem(self) -> Option<String> {
        self.problem.get()
    }

    pub(crate) fn connection(self) -> Connection {
        self.connection.get()
    }

    /// Whether the figures on the page may be out of date, through a fault.
    pub(crate) fn is_stale(self) -> bool {
        self.problem.read().is_some()
            || matches!(self.connection(), Connection::Lost | Connection::SignedOut | Connection::OtherUser)
    }

    fn accept(self, reading: Reading) {
        self.problem.set(reading.as_ref().err().cloned());
        if let Ok(status) = reading {
            self.status.set(Some(status));
        }
    }
}
