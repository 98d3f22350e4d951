//! Plugs handlers into the kernel, and gives operators the action that switches a handler's mode.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
};

use async_trait::async_trait;
use ensue_model::{AuditAction, HandlerStatus, Kind, Mode, Status, record};

use super::HandlerCode;
use crate::{
    Error, Operator, Result,
    db::Conn,
    error::Mistake,
    runtime::{
        Engine, Entry, Feature, ProgramCode, StatusSnapshot,
        operator::find,
        registry::observers::{self, Registered},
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

#[async_trait]
impl Feature for Handlers {
    fn kind(&self) -> Kind {
        Kind::Handler
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = program.with_work::<HandlerCode>().map(|(observer, code)| {
            let mut entry = Entry::of_observer(observer);
            entry.declared.mode = Some(code.mode);
            entry.declared.sync_obstacle = code.sync_obstacle().map(str::to_owned);
            match code.sync_obstacle().filter(|_| code.mode == Mode::Sync) {
                Some(obstacle) => {
                    let mistake = Mistake::new("mode", format!("it cannot be sync: {obstacle}"));
                    Err(mistake.into_error(Kind::Handler, &observer.name))
                }
                None => Ok(entry),
            }
        });
        entries.collect()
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
                })
            });
        }
        Ok(())
    }
}

impl Operator {
    /// Switches a handler's mode, or with `None` goes back to the one that its code declares.
    pub async fn switch_mode(&self, handler: &str, mode: Option<Mode>) -> Result<()> {
        let mut action = self.begin().await?;
        let registered = find(&mut action.conn, handler, Some(Kind::Handler)).await?;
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
