//! What an application says of a timer that it sets, with the checks on that.

use std::time::Duration;

use chrono::{DateTime, Datelike, Utc};

use super::{
    LONGEST_DELAY,
    queries::{self, NewTimer},
};
use crate::{
    Error, Result,
    db::{Conn, Encoding, sql::micros},
    log::Draft,
    names::check_text,
};

/// A publish that sets a timer, so that its events are stored now and published later. It is made by `at` or `after`,
/// on a [`Publish`](crate::Publish) or on a handler's [`FollowUp`](crate::FollowUp), and happens when it is awaited.
///
/// ```
/// # use std::time::Duration;
/// # use ensue::{Ensue, NewEvent, sqlx::Sqlite};
/// # async fn example(ensue: &Ensue<Sqlite>) -> ensue::Result<()> {
/// let expired = NewEvent::new("hold.expired").stream("hold-7");
/// ensue.publish(expired).after(Duration::from_secs(7200)).timer("hold-7").await?;
///
/// let was_in_time = ensue.cancel("hold-7").await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "no timer is set until this is awaited"]
pub struct Delayed<P> {
    pub(crate) publish: P,
    pub(crate) settings: TimerSettings,
}

/// What setting a timer did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scheduled {
    /// The ids that the events will have, in the order given.
    pub ids: Vec<String>,
    /// When the timer is due. A timer that it has replaced may have made this earlier than what was asked for.
    pub due_at: DateTime<Utc>,
    /// Whether a timer with the same name had yet to fire, and so has been replaced.
    pub replaced: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum When {
    At(DateTime<Utc>),
    /// This long from now, by the database's clock.
    After(Duration),
}

pub(crate) struct TimerSettings {
    pub(super) due: When,
    name: Option<String>,
    pub(super) keeps_earlier: bool,
    pub(super) latest: Option<When>,
}

impl<P> Delayed<P> {
    pub(crate) fn new(publish: P, due: When) -> Self {
        Self { publish, settings: TimerSettings { due, name: None, keeps_earlier: false, latest: None } }
    }

    /// Names the timer, so that it can be cancelled. It replaces any timer of that name which has yet to fire.
    pub fn timer(mut self, name: impl Into<String>) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Keeps the time of the timer that this one replaces, if that is earlier. The event is still replaced. This
    /// throttles: however often the timer is set, it fires at the first time that was asked for.
    pub fn keep_earlier(mut self) -> Self {
        self.settings.keeps_earlier = true;
        self
    }

    /// Makes the timer due by this time, or by the latest time of the timer that it replaces if that is earlier. This
    /// debounces with a limit: each replacement puts the timer off, but not beyond the first of these times.
    pub fn latest(mut self, time: DateTime<Utc>) -> Self {
        self.settings.latest = Some(When::At(time));
        self
    }

    /// Works like [`latest`](Self::latest), with a time that is this long from now.
    pub fn latest_after(mut self, delay: Duration) -> Self {
        self.settings.latest = Some(When::After(delay));
        self
    }
}

impl When {
    /// Returns a number of microseconds, and whether they count from now. Finer digits round up, so that the timer is
    /// never early.
    pub(super) fn micros(self) -> (i64, bool) {
        match self {
            Self::At(time) => (
                time.timestamp_micros() + i64::from(!time.timestamp_subsec_nanos().is_multiple_of(1000)),
                false,
            ),
            Self::After(delay) => {
                (micros(delay) + i64::from(!delay.subsec_nanos().is_multiple_of(1000)), true)
            }
        }
    }

    fn check(self) -> Result<(), String> {
        match self {
            Self::At(time) if !(1..=9999).contains(&time.year()) => {
                Err(format!("a timer's time must be in the years 1 to 9999, not {}", time.year()))
            }
            Self::After(delay) if delay > LONGEST_DELAY => {
                Err("a timer's delay may be at most 100 years".to_owned())
            }
            _ => Ok(()),
        }
    }
}

impl TimerSettings {
    /// Refuses settings that do not fit each other, or this number of events.
    pub(crate) fn check(&self, events: usize, encoding: &Encoding) -> Result<()> {
        let refuse = |cause: &str| Err(Error::InvalidArgument(cause.to_owned()));
        [self.due]
            .into_iter()
            .chain(self.latest)
            .try_for_each(When::check)
            .map_err(Error::InvalidArgument)?;
        match &self.name {
            Some(_) if events != 1 => refuse("a timer with a name has exactly one event; set each by itself"),
            Some(name) => check_name(name, encoding),
            None if self.keeps_earlier || self.latest.is_some() => refuse(
                "`keep_earlier` and `latest` are for replacing a timer, so give it a name with `timer`",
            ),
            None => Ok(()),
        }
    }

    /// Sets a timer for each of the drafts, or for none.
    pub(crate) async fn set(&self, conn: &mut Conn<'_>, drafts: &[Draft]) -> Result<Scheduled> {
        let (due, name) = (self.due.micros().0, self.name.as_deref());
        let timers = Vec::from_iter(drafts.iter().map(|draft| NewTimer { draft, name, due }));
        let mut scope = if timers.len() > 1 { conn.savepoint().await? } else { conn.lend() };
        let outcome = queries::set(&mut scope, &timers, self).await;
        let (due_at, replaced) = scope.settle(outcome).await?;
        let ids = drafts.iter().map(|draft| draft.event.meta.id().to_owned()).collect();
        Ok(Scheduled { ids, due_at, replaced })
    }
}

/// Cancels the timer with this name, and returns whether it had yet to fire.
pub(crate) async fn cancel(conn: &mut Conn<'_>, name: &str) -> Result<bool> {
    check_name(name, conn.encoding())?;
    queries::cancel(conn, name).await
}

fn check_name(name: &str, encoding: &Encoding) -> Result<()> {
    const WHAT: &str = "the timer's name";
    check_text(WHAT, name).and_then(|()| encoding.check(WHAT, name)).map_err(Error::InvalidArgument)
}
