//! What all of an operator's actions share: who acts, what they expect, and the transaction that records them.
//!
//! Each feature adds its own actions to [`Operator`], and the shell adds those that concern several features.

pub(crate) mod audit;
pub(crate) mod confirmation;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, Expected, Kind};

use super::{
    Engine,
    registry::observers::{self, Registered},
};
use crate::{Error, Result, db::Conn, names::nearest};

/// The most items in a page of any list.
pub(crate) const MAX_PAGE: u32 = 1000;

/// Shows and controls all that is registered in the database, whether or not this process has its code.
///
/// Every action is stored, reaches every process within a second, and is recorded with who took it.
#[derive(Clone)]
pub struct Operator {
    pub(crate) engine: Arc<Engine>,
    pub(crate) who: Arc<str>,
    pub(crate) expected: Arc<Expected>,
}

/// An operator's transaction. Actions take turns, so what one checks still holds when it commits.
pub(crate) struct Action<'a> {
    pub(crate) operator: &'a Operator,
    pub(crate) conn: Conn<'static>,
}

impl Operator {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, who: "the application".into(), expected: Arc::default() }
    }

    /// Returns the same operator, acting under this name.
    pub fn by(&self, who: impl Into<String>) -> Self {
        Self { who: crate::names::excerpt(&who.into(), 200).into(), ..self.clone() }
    }

    /// Checks that the database answers and takes writes. A database that is read-only gives [`Error::Unavailable`].
    pub async fn ping(&self) -> Result<()> {
        self.engine.store.check_writes().await
    }

    /// Stops an observer, poller, sink, inbound source or schedule. Runs that are under way finish, and nothing is lost.
    /// A guard cannot be paused.
    pub async fn pause(&self, name: &str) -> Result<()> {
        self.set_paused(name, true).await
    }

    /// Resumes a paused observer, poller, sink, inbound source or schedule.
    pub async fn resume(&self, name: &str) -> Result<()> {
        self.set_paused(name, false).await
    }

    /// Begins an action's transaction. It raises the revision first, which makes every other action wait for it.
    pub(crate) async fn begin(&self) -> Result<Action<'_>> {
        self.begin_in(self.engine.store.begin().await?).await
    }

    /// Begins an action in a transaction that has only just begun.
    pub(crate) async fn begin_in(&self, mut conn: Conn<'static>) -> Result<Action<'_>> {
        observers::raise_revision(&mut conn).await?;
        Ok(Action { operator: self, conn })
    }

    async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
        let mut action = self.begin().await?;
        let registered = find(&mut action.conn, name, None).await?;
        if paused && registered.declared.details.guard.is_some() {
            return Err(Error::Refused(format!(
                "`{name}` is a guard, which always runs inline, so it cannot be paused"
            )));
        }
        if registered.paused == paused {
            return Ok(());
        }
        observers::set_paused(&mut action.conn, name, paused).await?;
        let done = if paused { AuditAction::Paused } else { AuditAction::Resumed };
        action.commit(done, name, format!("{done} {name}")).await
    }
}

impl Action<'_> {
    /// Commits, with an entry in the audit. `what` says in words what was done to the thing with this name.
    pub(crate) async fn commit(self, action: AuditAction, name: &str, what: String) -> Result<()> {
        self.commit_about(action, Some(name), &what).await
    }

    /// Commits as [`commit`](Self::commit) does, for an action that need not be about a name.
    pub(crate) async fn commit_about(
        mut self,
        action: AuditAction,
        name: Option<&str>,
        what: &str,
    ) -> Result<()> {
        audit::add(&mut self.conn, &self.operator.who, action, name, what).await?;
        self.commit_unrecorded().await
    }

    pub(crate) async fn record(&mut self, action: AuditAction, name: &str, what: &str) -> Result<()> {
        audit::add(&mut self.conn, &self.operator.who, action, Some(name), what).await
    }

    /// Commits without adding an entry to the audit, as for one step of an action that is recorded as a whole.
    pub(crate) async fn commit_unrecorded(self) -> Result<()> {
        self.conn.commit().await?;
        self.operator.engine.note_change();
        Ok(())
    }
}

/// Refuses a filter with a NUL character, for which PostgreSQL would give an error about its encoding.
pub(crate) fn refuse_nul<'a>(texts: impl IntoIterator<Item = Option<&'a str>>) -> Result<()> {
    match texts.into_iter().flatten().any(|text| text.contains('\0')) {
        true => Err(Error::InvalidArgument("a filter cannot have a NUL character".to_owned())),
        false => Ok(()),
    }
}

pub(crate) fn check_times(since: Option<DateTime<Utc>>, until: Option<DateTime<Utc>>) -> Result<()> {
    match since.zip(until).is_some_and(|(since, until)| since > until) {
        true => Err(reversed_range()),
        false => Ok(()),
    }
}

pub(crate) fn reversed_range() -> Error {
    Error::InvalidArgument("the range ends before it starts; swap its ends".to_owned())
}

/// Returns what is registered under a name. If a `kind` is given, the name must be of that kind.
pub(crate) async fn find(conn: &mut Conn<'_>, name: &str, kind: Option<Kind>) -> Result<Registered> {
    find_in(&observers::all(conn).await?, name, kind).cloned()
}

pub(crate) fn find_in<'a>(all: &'a [Registered], name: &str, kind: Option<Kind>) -> Result<&'a Registered> {
    let found = all.iter().find(|registered| registered.declared.name == name).ok_or_else(|| {
        let nearest = nearest(name, all.iter().map(|registered| registered.declared.name.as_str()));
        Error::UnknownName { name: name.to_owned(), nearest: nearest.map(str::to_owned) }
    })?;
    match kind {
        Some(wanted) if wanted != found.declared.kind => Err(Error::Refused(format!(
            "`{name}` is a {}, not a {}",
            found.declared.kind.noun(),
            wanted.noun()
        ))),
        _ => Ok(found),
    }
}
