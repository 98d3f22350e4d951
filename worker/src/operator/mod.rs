//! What an operator can see and do. The dashboard and the command line are thin faces on this.

mod activity;
mod causation;
pub(crate) mod confirmation;
mod journal;
mod log;
mod operations;
mod pollers;
mod publish;
mod queues;
mod records;
mod reducers;
mod status;
mod story;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use ensue_model::{Expected, Kind, Mode};
pub use reducers::{FinishReplay, Replay, Rollback};

use crate::{
    Backfill, Error, Result,
    engine::Engine,
    names::nearest,
    store::{
        Conn,
        audit::{self, Deed},
        collections, counts,
        observers::{self, Registered},
        tracks::{self, Role},
        workers,
    },
};

const MAX_PAGE: u32 = 1000;
/// Who the audit says has paused a destination whose receiver is gone. The status goes by it.
pub(crate) const GONE_RECEIVER: &str = "its receiver, with 410 Gone";

/// Sees and steers all that is registered in the database, whether or not this process has its code.
///
/// Every action is stored, reaches every process within a second, and is recorded with who took it.
#[derive(Clone)]
pub struct Operator {
    pub(crate) engine: Arc<Engine>,
    who: Arc<str>,
    pub(crate) expected: Arc<Expected>,
}

/// An operator's transaction. Actions take turns, so what one checks still holds when it commits.
pub(crate) struct Action<'a> {
    operator: &'a Operator,
    pub(crate) conn: Conn<'static>,
}

impl Operator {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, who: "the application".into(), expected: Arc::default() }
    }

    /// The same operator, acting under this name.
    pub fn by(&self, who: impl Into<String>) -> Self {
        Self { who: crate::names::excerpt(&who.into(), 200).into(), ..self.clone() }
    }

    /// Checks that the database answers and takes writes. One that is read-only gives [`Error::Unavailable`].
    pub async fn ping(&self) -> Result<()> {
        self.engine.store.check_writes().await
    }

    /// Switches a handler's mode, or with `None` goes back to the one that its code declares.
    pub async fn switch_mode(&self, handler: &str, mode: Option<Mode>) -> Result<()> {
        let mut action = self.begin().await?;
        let registered = find(&mut action.conn, handler, Some(Kind::Handler)).await?;
        if let (Some(Mode::Sync), Some(obstacle)) = (mode, registered.declared.sync_obstacle) {
            return Err(Error::Refused(format!("`{handler}` cannot be sync: {obstacle}")));
        }
        observers::set_switch(&mut action.conn, handler, mode, &self.who).await?;
        action
            .commit(handler, format!("switched {handler} to {}", mode.map_or("its default", Mode::as_str)))
            .await
    }

    /// Stops an observer, poller, sink or inbound source. Runs that are under way finish, and nothing is lost.
    pub async fn pause(&self, name: &str) -> Result<()> {
        self.set_paused(name, true).await
    }

    /// Lets what is paused go on.
    pub async fn resume(&self, name: &str) -> Result<()> {
        self.set_paused(name, false).await
    }

    /// Runs a handler over past events, or sends them to a destination, in this process.
    pub fn backfill(&self, observer: impl Into<String>) -> Backfill<'_> {
        Backfill::new(self, observer.into())
    }

    /// Removes all that is stored for an observer, poller or sink that no worker has any more: its cursor, its
    /// queue and its journal, and a reducer's models, view and sinks. The events stay, and so does what a sink holds.
    pub async fn forget(&self, name: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let (all, workers) = (observers::all(conn).await?, workers::alive(conn).await?);
        let (queues, own) = (counts::by_track(conn).await?, tracks::of(conn, name).await?);
        let journals = own.iter().filter(|track| !matches!(track.role, Role::Retired | Role::Dropped));
        let failed = journals.filter_map(|track| queues.get(&track.id)).map(|queue| queue.failed).sum();
        self.check_count(failed, "failed message")?;
        let sinks = all.iter().filter(|sink| sink.declared.details.mirrors.as_deref() == Some(name));
        for Registered { declared, .. } in [find_in(&all, name, None)?].into_iter().chain(sinks) {
            if workers.iter().any(|worker| worker.has(&declared.name)) {
                return Err(Error::Refused(format!(
                    "a live worker has `{name}`; deploy without it, and then forget it"
                )));
            }
            for track in tracks::of(conn, &declared.name).await? {
                tracks::delete(conn, track.id).await?;
            }
            if declared.kind == Kind::Reducer {
                collections::drop_all(conn, name).await?;
            }
            observers::delete(conn, &declared.name).await?;
        }
        action.commit(name, format!("forgot {name}")).await
    }

    pub(crate) async fn begin(&self) -> Result<Action<'_>> {
        let mut conn = self.engine.store.begin().await?;
        observers::revise(&mut conn).await?;
        Ok(Action { operator: self, conn })
    }

    async fn set_paused(&self, name: &str, paused: bool) -> Result<()> {
        let mut action = self.begin().await?;
        if find(&mut action.conn, name, None).await?.paused == paused {
            return Ok(());
        }
        observers::set_paused(&mut action.conn, name, paused).await?;
        action.commit(name, format!("{} {name}", if paused { "paused" } else { "resumed" })).await
    }
}

impl Action<'_> {
    /// Records what was done to the thing with this name.
    pub(crate) async fn commit(self, name: &str, what: String) -> Result<()> {
        self.commit_deed(Deed { name: Some(name), what: &what, is_swap: false }).await
    }

    async fn commit_swap(self, reducer: &str, what: String) -> Result<()> {
        self.commit_deed(Deed { name: Some(reducer), what: &what, is_swap: true }).await
    }

    async fn commit_deed(mut self, deed: Deed<'_>) -> Result<()> {
        self.record(deed).await?;
        self.commit_unrecorded().await
    }

    async fn record(&mut self, deed: Deed<'_>) -> Result<()> {
        audit::add(&mut self.conn, &self.operator.who, deed).await
    }

    /// For a step of an action that is recorded as a whole.
    pub(crate) async fn commit_unrecorded(self) -> Result<()> {
        self.conn.commit().await?;
        self.operator.engine.note_change();
        Ok(())
    }
}

/// PostgreSQL would answer with an error about its encoding.
fn refuse_nul<'a>(texts: impl IntoIterator<Item = Option<&'a str>>) -> Result<()> {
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

/// What is registered under a name, which must be of the given kind if there is one.
pub(crate) async fn find(conn: &mut Conn<'_>, name: &str, kind: Option<Kind>) -> Result<Registered> {
    find_in(&observers::all(conn).await?, name, kind).cloned()
}

pub(crate) fn find_in<'a>(all: &'a [Registered], name: &str, kind: Option<Kind>) -> Result<&'a Registered> {
    let found = all.iter().find(|registered| registered.declared.name == name).ok_or_else(|| {
        let nearest = nearest(name, all.iter().map(|registered| registered.declared.name.as_str()));
        Error::UnknownName { name: name.to_owned(), nearest: nearest.map(str::to_owned) }
    })?;
    match kind {
        Some(wanted) if wanted != found.declared.kind => {
            Err(Error::Refused(format!("`{name}` is a {}, not a {wanted}", found.declared.kind)))
        }
        _ => Ok(found),
    }
}
