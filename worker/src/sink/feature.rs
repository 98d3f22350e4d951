//! The [`Feature`] for sinks, through which the kernel registers and runs them, and the action that resends models.

use async_trait::async_trait;
use ensue_model::{AuditAction, Kind, Status};

use super::{Mirror, Sink, declaring, is_in_database, mirror, queries::copies, status, target_setting};
use crate::{
    ConnectionCheck, Operator, Result,
    db::{Conn, Store},
    error::Mistake,
    hashes,
    runtime::{
        Engine, Entry, Feature, LaneContext, ProgramCode, Registry, Signals, StatusSnapshot, lanes::Lane,
        operator::find, registry::observers, tracks,
    },
};

/// All of a program's sinks.
#[derive(Default)]
pub(crate) struct Sinks(pub(super) Vec<Mirror>);

impl Sinks {
    pub(crate) fn add(&mut self, reducer: String, sink: impl Sink) -> Result<()> {
        self.0.push(Mirror::new(reducer, sink)?);
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Mirror> {
        self.0.iter().find(|mirror| mirror.name == name)
    }
}

#[async_trait]
impl Feature for Sinks {
    fn kind(&self) -> Kind {
        Kind::Sink
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = self.0.iter().enumerate().map(|(index, mirror)| {
            let entry = declaring::entry(program, mirror)?;
            match self.0[..index].iter().find(|earlier| earlier.name == mirror.name) {
                Some(Mirror { reducer, .. }) => {
                    let cause = format!("it already mirrors `{reducer}`; give each sink a target of its own");
                    Err(Mistake::new(target_setting(&mirror.name), cause)
                        .into_error(Kind::Sink, &mirror.name))
                }
                None => Ok(entry),
            }
        });
        entries.collect()
    }

    async fn serve(&self, context: LaneContext, _: Lane, signals: Signals) -> Result<()> {
        let Some(mirror) = self.get(&context.track.observer) else { return Ok(()) };
        mirror::serve(mirror, &context, signals).await
    }

    async fn status(
        &self,
        _: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        all: &mut Status,
    ) -> Result<()> {
        for (reducer, hot, figures) in snapshot.with_figures(Kind::Reducer, all) {
            let Some(figures) = &mut figures.reducer else { continue };
            for (sink, _) in snapshot.of_kind(Kind::Sink) {
                if sink.declared.details.parent.as_ref() == Some(&reducer.declared.name) {
                    figures.sinks.extend(status::of(snapshot, conn, sink, hot.id).await?);
                }
            }
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, _: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["row_hashes"], "track", ids).await?;
        tracks::delete_rows(conn, &["copies", "unsent"], "sink", ids).await
    }

    fn follows_log(&self) -> bool {
        false
    }

    fn check(&self, registry: &Registry, entry: &Entry) -> Result<()> {
        let stored = registry.registered(entry).and_then(|stored| stored.declared.details.parent.as_ref());
        match stored.filter(|stored| Some(*stored) != entry.declared.details.parent.as_ref()) {
            Some(other) => {
                let name = &entry.declared.name;
                let cause = format!(
                    "the database has it mirroring `{other}`; use another target, or forget that sink"
                );
                Err(Mistake::new(target_setting(name), cause).into_error(Kind::Sink, name))
            }
            None => Ok(()),
        }
    }

    async fn check_connections(&self, _: &Store) -> Vec<ConnectionCheck> {
        let mut checks = Vec::new();
        for mirror in &self.0 {
            let outcome = mirror.probe().await.map(|()| Vec::new());
            checks.push(ConnectionCheck {
                kind: Kind::Sink,
                name: mirror.name.clone(),
                version: None,
                outcome,
            });
        }
        checks
    }

    /// Arranges for each sink outside the database to get every model again, since the sink did not lose the commits
    /// that the database may have lost. Only the first worker to recover needs to do so, and any other that remembers
    /// adding keys to the sink.
    async fn recover(&self, conn: &mut Conn<'_>, is_first: bool) -> Result<()> {
        for registered in observers::all(conn).await? {
            let (name, track) = (&registered.declared.name, registered.live_track);
            let added = self.get(name).map(Mirror::added_keys).unwrap_or_default();
            if registered.declared.kind != Kind::Sink || is_in_database(name) || !is_first && added.is_empty()
            {
                continue;
            }
            copies::start_again(conn, track).await?;
            // The database may have lost all record of these keys, and the sink must then be told to delete them.
            hashes::put(conn, track, &added.into_iter().map(|key| (key, hashes::UNKNOWN)).collect()).await?;
        }
        Ok(())
    }
}

impl Operator {
    /// Sends every model to a sink again. Use it when the sink has lost data or has moved to another server.
    pub async fn resend_models(&self, sink: &str) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let track = find(conn, sink, Some(Kind::Sink)).await?.live_track;
        copies::start_again(conn, track).await?;
        action
            .commit(
                AuditAction::ModelsResent,
                sink,
                format!("asked for everything to be sent to {sink} again"),
            )
            .await
    }
}
