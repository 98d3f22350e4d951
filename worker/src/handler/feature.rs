//! Plugs handlers into the kernel, and gives operators the action that switches a handler's mode.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    time::Duration,
};

use async_trait::async_trait;
use ensue_model::{AuditAction, GuardStatus, HandlerStatus, Kind, Mode, Status, record};

use super::{HandlerCode, code::HandlerRole, guard, in_client::ClientHandler, refused_timers};
use crate::{
    Error, Operator, Result, Retention,
    db::Conn,
    error::Mistake,
    log::guards,
    runtime::{
        Engine, Entry, Feature, Observer, ProgramCode, StatusSnapshot,
        operator::find,
        registry::observers::{self, Declaration, Registered},
        worker::pruner::{Pruner, RECORDS_KEPT},
    },
};

/// What a program's handlers share.
#[derive(Default)]
pub(crate) struct Handlers {
    /// The values that handlers get from their context, by type.
    pub(super) state: HashMap<TypeId, Box<dyn Any + Send + Sync>>,
}

impl Handlers {
    pub(crate) fn add_state<T: Send + Sync + 'static>(&mut self, state: T) {
        self.state.insert(TypeId::of::<T>(), Box::new(state));
    }
}

/// The setting that makes a handler sync, and what it makes the handler.
const AS_SYNC: (&str, &str) = ("mode", "sync");

/// Makes a handler's entry, unless the handler is declared sync and cannot be.
fn entry(
    observer: &Observer,
    mode: Mode,
    obstacle: Option<&str>,
    (setting, what): (&'static str, &str),
) -> Result<Entry> {
    if let (Mode::Sync, Some(obstacle)) = (mode, obstacle) {
        let mistake = Mistake::new(setting, format!("it cannot be {what}: {obstacle}"));
        return Err(mistake.into_error(Kind::Handler, &observer.name));
    }
    let mut entry = Entry::of_observer(observer);
    (entry.declared.mode, entry.declared.sync_obstacle) = (Some(mode), obstacle.map(str::to_owned));
    Ok(entry)
}

#[async_trait]
impl Feature for Handlers {
    fn kind(&self) -> Kind {
        Kind::Handler
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = program.with_work::<HandlerCode>().map(|(observer, code)| {
            let setting = if code.is_guard() { ("guard", "a guard") } else { AS_SYNC };
            let mut entry = entry(observer, code.mode, code.sync_obstacle(), setting)?;
            match &code.role {
                HandlerRole::Ordinary => {}
                HandlerRole::Guard(guard) => {
                    // Events of a type that the guard has dropped would be its backlog, which fails publishes. So they are
                    // not kept in case of a rollback.
                    let details = &mut entry.declared.details;
                    (details.guard, details.unwanted_after) = (Some(*guard), Some(Duration::ZERO));
                }
                HandlerRole::RefusedTimers { guard, target } => {
                    let details = &mut entry.declared.details;
                    (details.parent, details.appends_to) = (Some(guard.clone()), Some(target.clone()));
                }
            }
            Ok(entry)
        });
        let in_client = program
            .with_work::<ClientHandler>()
            .map(|(observer, code)| entry(observer, code.mode, code.sync_obstacle(observer), AS_SYNC));
        entries.chain(in_client).collect()
    }

    async fn status(
        &self,
        _: &Engine,
        _: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        status: &mut Status,
    ) -> Result<()> {
        for (Registered { declared, switch, .. }, track, figures) in
            snapshot.with_figures(Kind::Handler, status)
        {
            figures.handler = declared.mode.map(|default| {
                record!(HandlerStatus {
                    mode: switch.as_ref().map_or(default, |switch| switch.mode),
                    declared: default,
                    switch: switch.clone(),
                    sync_obstacle: declared.sync_obstacle.clone(),
                    inline: snapshot.tally(track).inline.unsigned_abs(),
                    guard: declared
                        .details
                        .guard
                        .map(|guard| record!(GuardStatus { allows_unguarded: guard.allows_unguarded })),
                    refused_timers_of: declared.details.parent.clone(),
                })
            });
        }
        // Most guards never refuse a timer, so the handler that keeps those is listed only once it has had one.
        for (handler, track) in snapshot.of_kind(Kind::Handler) {
            if handler.declared.details.parent.is_some()
                && !handler.paused
                && snapshot.head(handler) <= track.starts_after
            {
                status.observers.retain(|one| one.name != handler.declared.name);
            }
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, name: &str, _: &[i64]) -> Result<()> {
        guards::remove(conn, name).await?;
        refused_timers::forget(conn, name).await
    }

    async fn create(&self, _: &Engine, conn: &mut Conn<'_>, entry: &Entry, _: i64) -> Result<()> {
        guard::put_in_force(conn, &entry.declared).await
    }

    async fn update(
        &self,
        _: &Engine,
        conn: &mut Conn<'_>,
        _: &Registered,
        entry: &Entry,
    ) -> Result<Declaration> {
        guard::put_in_force(conn, &entry.declared).await.map(|()| entry.declared.clone())
    }

    async fn prune(&self, pruner: &Pruner<'_>) -> Result<()> {
        for guard in Vec::from_iter(guard::all(&pruner.engine.program)) {
            pruner.sequence(&Retention::new(refused_timers::sequence(&guard.name), RECORDS_KEPT)).await?;
        }
        Ok(())
    }
}

impl Operator {
    /// Switches a handler's mode, or with `None` goes back to the one that its code declares.
    pub async fn switch_mode(&self, handler: &str, mode: Option<Mode>) -> Result<()> {
        let mut action = self.begin().await?;
        let registered = find(&mut action.conn, handler, Some(Kind::Handler)).await?;
        if registered.declared.details.guard.is_some() {
            return Err(Error::Refused(format!(
                "`{handler}` is a guard, which always runs inline, so it cannot be switched"
            )));
        }
        if let (Some(Mode::Sync), Some(obstacle)) = (mode, registered.declared.sync_obstacle) {
            return Err(Error::Refused(format!("`{handler}` cannot be sync: {obstacle}")));
        }
        observers::set_switch(&mut action.conn, handler, mode, &self.who).await?;
        action
            .commit(
                AuditAction::ModeSwitched,
                handler,
                format!("switched {handler} to {}", mode.map_or("its default", Mode::as_str)),
            )
            .await
    }
}
