//! The [`Feature`] through which the kernel declares, runs and shows pollers.

use async_trait::async_trait;
use ensue_model::{Kind, Status};
use serde::{Deserialize, Serialize};

use super::{CompiledPoller, queries, reader, status, wiring};
use crate::{
    ConnectionCheck, Result,
    db::{Conn, Store},
    runtime::{
        Engine, Entry, Feature, LaneContext, ProgramCode, Signals, StatusSnapshot, lanes::Lane, tracks,
    },
};

#[derive(Default)]
pub(crate) struct Pollers(pub(super) Vec<CompiledPoller>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PollerDetails {
    pub(super) table: Option<String>,
    pub(super) is_outbox: bool,
}

impl Pollers {
    pub(crate) fn get(&self, name: &str) -> Option<&CompiledPoller> {
        self.0.iter().find(|poller| poller.settings.name == name)
    }
}

#[async_trait]
impl Feature for Pollers {
    fn kind(&self) -> Kind {
        Kind::Poller
    }

    fn declare(&self, _: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = self.0.iter().map(|CompiledPoller { settings, .. }| {
            let mut entry = Entry::without_events(Kind::Poller, &settings.name, &settings.sequence);
            let details =
                PollerDetails { table: Some(settings.table.clone()), is_outbox: settings.is_outbox };
            entry.declared.details.set(&details);
            entry
        });
        Ok(entries.collect())
    }

    async fn serve(&self, context: LaneContext, _: Lane, signals: Signals) -> Result<()> {
        let Some(poller) = self.get(&context.track.observer) else { return Ok(()) };
        reader::serve(poller, &context, signals).await
    }

    async fn status(
        &self,
        _: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        all: &mut Status,
    ) -> Result<()> {
        let mut rows = queries::all(conn).await?;
        for (poller, track) in snapshot.of_kind(Kind::Poller) {
            let Some(row) = rows.remove(&track.id) else { continue };
            all.pollers.push(status::of(snapshot, poller, track, row, all.at)?);
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, _: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["pollers", "row_hashes"], "track", ids).await
    }

    fn follows_log(&self) -> bool {
        false
    }

    async fn create(&self, _: &Engine, conn: &mut Conn<'_>, entry: &Entry, track: i64) -> Result<()> {
        let Some(poller) = self.get(&entry.declared.name) else { return Ok(()) };
        queries::create(conn, track, &poller.settings.table).await
    }

    async fn check_connections(&self, store: &Store) -> Vec<ConnectionCheck> {
        let mut checks = Vec::new();
        for poller in &self.0 {
            let name = poller.settings.name.clone();
            let outcome = poller.advice(store).await.map_err(|error| wiring::with_name(error, &name));
            checks.push(ConnectionCheck { kind: Kind::Poller, name, version: None, outcome });
        }
        checks
    }
}
