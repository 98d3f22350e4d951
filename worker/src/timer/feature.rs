//! The [`Feature`] through which the kernel runs timer rules, and makes every worker fire timers.

use async_trait::async_trait;
use ensue_model::{Kind, Status};

use super::{rule::RuleDetails, status, watching};
use crate::{
    Result,
    db::Conn,
    runtime::{
        Engine, Entry, Feature, ProgramCode, StatusSnapshot, WorkerSignals, registry::observers::Declaration,
        tracks,
    },
};

#[derive(Default)]
pub(crate) struct Timers;

#[async_trait]
impl Feature for Timers {
    fn kind(&self) -> Kind {
        Kind::Timer
    }

    fn publishes(&self, declared: &Declaration) -> Result<Option<String>> {
        Ok(Some(declared.details.get::<RuleDetails>()?.event_type))
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let entries = program.with_work::<RuleDetails>().map(|(observer, details)| {
            let mut entry = Entry::of_observer(observer);
            entry.declared.details.set(details);
            entry
        });
        Ok(entries.collect())
    }

    async fn status(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        all: &mut Status,
    ) -> Result<()> {
        status::add(engine, conn, snapshot, all).await
    }

    async fn forget(&self, conn: &mut Conn<'_>, _: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["timers"], "rule", ids).await
    }

    async fn run_without_lease(&self, engine: &Engine, signals: WorkerSignals) {
        watching::run(engine, signals).await
    }
}
