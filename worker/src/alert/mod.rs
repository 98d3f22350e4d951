//! Alerts, which tell someone of a fault that has lasted. This file has their public settings.
//!
//! Alerts have no kind of their own, and so no `Feature`. Their receivers are destinations, and the shell runs the
//! [`Watcher`] beside a worker, since that needs the whole status.

mod actions;
mod checking;
mod erasure;
mod events;
mod heartbeat;
mod lost_database;
mod queries;
mod receiver;
mod thresholds;
mod unserved;
mod watcher;

use std::time::Duration;

use reqwest::Url;
use secrecy::SecretString;

use self::{heartbeat::Heartbeat, thresholds::AllThresholds};
use crate::{Result, WiringError, error::Mistake};
pub(crate) use actions::add_to_status;
pub(crate) use erasure::AlertEraser;
pub use receiver::AlertFormat;
pub use thresholds::Thresholds;
pub(crate) use unserved::deliver_without_worker;
pub(crate) use watcher::Watcher;

/// When faults become alerts, where the alerts link to, and whom to tell that all is alive.
///
/// The thresholds and the dashboard's URL are stored when the program starts to watch, so that every process goes by the
/// same ones. A program that is given no `Alerting` goes by what is stored.
///
/// ```
/// # use std::time::Duration;
/// # use ensue::{Alerting, Thresholds};
/// let alerting = Alerting::new()
///     .dashboard_url("https://ops.example/ensue")
///     .thresholds_of("reports", Thresholds::new().lag(Duration::from_secs(3600)));
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Alerting {
    thresholds: AllThresholds,
    dashboard_url: Option<String>,
    served_at: Option<String>,
    heartbeat: Option<SecretString>,
    heartbeat_every: Option<Duration>,
}

impl Alerting {
    /// Makes settings that are all at their defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the thresholds of everything that has none of its own.
    pub fn thresholds(mut self, thresholds: Thresholds) -> Self {
        self.thresholds.usual = thresholds;
        self
    }

    /// Sets the thresholds of one observer, poller, sink or schedule.
    pub fn thresholds_of(mut self, name: impl Into<String>, thresholds: Thresholds) -> Self {
        self.thresholds.by_name.insert(name.into(), thresholds);
        self
    }

    /// Sets the address at which people open the dashboard, with any prefix. Each alert links to a page there.
    pub fn dashboard_url(self, url: impl Into<String>) -> Self {
        Self { dashboard_url: Some(url.into()), ..self }
    }

    /// Sets the address at which this process serves the dashboard, which the links use if there is no `dashboard_url`.
    #[doc(hidden)]
    pub fn served_at(self, url: impl Into<String>) -> Self {
        Self { served_at: Some(url.into()), ..self }
    }

    /// Sets a URL that is called with `GET` again and again, while the database answers, a worker is alive and alerts can
    /// be delivered. The service at that URL can then report that the calls have stopped.
    pub fn heartbeat(self, url: impl Into<String>) -> Self {
        Self { heartbeat: Some(url.into().into()), ..self }
    }

    /// Sets the time between two calls of the [`heartbeat`](Self::heartbeat). The default is a minute.
    pub fn heartbeat_every(self, interval: Duration) -> Self {
        Self { heartbeat_every: Some(interval), ..self }
    }

    /// Returns these settings, with the earlier ones for whatever these leave out.
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self {
            thresholds: self.thresholds.over(earlier.thresholds),
            dashboard_url: self.dashboard_url.or(earlier.dashboard_url),
            served_at: self.served_at.or(earlier.served_at),
            heartbeat: self.heartbeat.or(earlier.heartbeat),
            heartbeat_every: self.heartbeat_every.or(earlier.heartbeat_every),
        }
    }

    /// Checks the settings, and returns the watcher that goes by them.
    ///
    /// A program that sets nothing puts the defaults back, but only if it has names of its own. One that has none, such as a
    /// bare dashboard, says nothing about the others' thresholds.
    pub(crate) fn compile(self, has_names: bool) -> Result<Watcher> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
        };
        let checked = |url: String| {
            let url = Url::parse(url.trim()).ok().filter(is_plain).ok_or_else(|| {
                mistake(
                    "dashboard_url",
                    "expected a URL like https://ops.example/ensue, with no login and no query",
                )
            })?;
            Ok::<_, crate::Error>(url.as_str().trim_end_matches('/').to_owned())
        };
        let heartbeat = match (&self.heartbeat, self.heartbeat_every) {
            (None, Some(_)) => return Err(mistake("heartbeat_every", "there is no `heartbeat` to call")),
            (_, Some(Duration::ZERO)) => {
                return Err(mistake("heartbeat_every", "it must be longer than zero"));
            }
            (url, every) => url.clone().map(|url| Heartbeat::new(url, every)).transpose(),
        };
        let is_stored =
            has_names || self.dashboard_url.is_some() || self.thresholds != AllThresholds::default();
        Ok(Watcher {
            thresholds: is_stored.then_some(self.thresholds),
            dashboard_url: self.dashboard_url.map(checked).transpose()?,
            served_at: self.served_at,
            heartbeat: heartbeat.map_err(|Mistake { cause, .. }| mistake("heartbeat", &cause))?,
        })
    }
}

fn mistake(key: &str, cause: &str) -> crate::Error {
    let mut error = WiringError::in_program("alerting", cause);
    error.path.push(key.to_owned());
    error.into()
}
