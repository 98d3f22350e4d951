//! The latest status, shared by every part of a page.

mod stream;

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::{ObserverStatus, Status};
use leptos::prelude::*;

/// The status, or why it could not be read. A page is rendered from one reading, and the stream sends later ones as
/// JSON.
pub type Reading = Result<Status, String>;

/// How long the server keeps one stream open. The browser then opens the next, so a server that is shutting
/// down waits no longer than this, and a stream that outlives it is known to have stalled.
pub const STREAM_LIFETIME: Duration = Duration::from_secs(5);

/// The text with which the server refuses a request from a page whose session has ended.
pub const SIGNED_OUT: &str = "You are signed out. Reload the page to sign in.";

/// The state of the browser's connection to the stream of statuses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Connection {
    /// Live updates are off. The server renders every page in this state, which lasts if the browser's code never runs.
    Off,
    Connecting,
    Live,
    Lost,
    /// The session has expired, or has been ended.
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

/// The latest status and the state of the connection, as signals in the page's context.
#[derive(Clone, Copy)]
pub(crate) struct Live {
    /// The last status that was read successfully, which stays on screen during a problem.
    status: RwSignal<Option<Status>>,
    /// Why the latest reading failed, if it did.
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
        Effect::new(move || stream::subscribe(live));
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

    /// Returns the database's time, as of the latest status. Ages are counted from that time, so that the server and
    /// the browser render the same text.
    pub(crate) fn now(self) -> Option<DateTime<Utc>> {
        self.with(|status| Some(status.at))
    }

    /// Returns a number that changes every three seconds. It reloads lists that can change while the status's counts do
    /// not.
    pub(crate) fn slow_tick(self) -> i64 {
        self.with(|status| status.at.timestamp() / 3)
    }

    pub(crate) fn problem(self) -> Option<String> {
        self.problem.get()
    }

    pub(crate) fn connection(self) -> Connection {
        self.connection.get()
    }

    /// Returns whether a fault may have left the figures on the page out of date.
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
