//! The [`Feature`] for reducers, through which the kernel registers, reports on, prunes and forgets them.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use ensue_model::{Kind, Status};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::Semaphore;

use super::{
    ReducerCode,
    actions::edits,
    declaring::{self, ReducerDetails},
    indexing, projection,
    queries::{collections, key_events, mirrors},
    status::ReducerFigures,
};
use crate::{
    Error, Operator, Result,
    db::{Conn, Store},
    filter::Filter,
    log::pruning,
    runtime::{
        Engine, Entry, Feature, Observer, ProgramCode, RegisterReason, Registry, StatusSnapshot,
        registry::observers::{self, Declaration, Registered},
        tracks::{self, Track},
        worker::{
            balance::Assignment,
            pruner::{Pruner, rest_after},
        },
    },
};

/// Each preview keeps its models in memory, so only this many run at once in a process.
const PREVIEWS_AT_ONCE: usize = 2;

/// What a program's reducers share. Each version of a reducer is one of the program's observers.
pub(crate) struct Reducers {
    pub(super) previews: Arc<Semaphore>,
}

impl Default for Reducers {
    fn default() -> Self {
        Self { previews: Arc::new(Semaphore::new(PREVIEWS_AT_ONCE)) }
    }
}

impl Reducers {
    pub(crate) fn observers(program: &ProgramCode) -> impl Iterator<Item = &Observer> {
        program.with_work::<ReducerCode>().map(|(observer, _)| observer)
    }
}

#[async_trait]
impl Feature for Reducers {
    fn kind(&self) -> Kind {
        Kind::Reducer
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        for version in Self::observers(program) {
            if entries.iter().all(|entry| entry.declared.name != version.name) {
                let entry = declaring::entry(version, program)?;
                declaring::check_view(&entry.declared, entries.iter().map(|earlier| &earlier.declared))?;
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    async fn status(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        status: &mut Status,
    ) -> Result<()> {
        let all = ReducerFigures { engine, snapshot, refused: mirrors::refused(conn).await? };
        for (reducer, _, figures) in snapshot.with_figures(Kind::Reducer, status) {
            figures.reducer = Some(all.reducer(reducer)?);
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, name: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["key_events", "consents"], "track", ids).await?;
        collections::drop_all(conn, name).await
    }

    fn has_generations(&self) -> bool {
        true
    }

    fn restore(&self, program: &ProgramCode, track: &Track) -> Option<Observer> {
        let mut own = Self::observers(program).filter(|observer| observer.name == track.observer);
        let mut code = match &track.definition.projection {
            Some(rules) => projection::restore(rules, own.max_by_key(|observer| observer.version)?)?,
            None => own
                .find(|code| code.version == track.version && code.definition.projection.is_none())?
                .clone(),
        };
        if !track.definition.events.is_empty() {
            // The generation takes just the types that it was built from. Code that lacks one would pass over its
            // events.
            let types = Filter::new(&track.definition.events);
            code.selector.types = Some(types).filter(|types| code.selector.types.includes(types))?;
        }
        Some(code.with_upcasts(&program.upcasts.restore(&track.definition.upcasts)?))
    }

    fn check(&self, registry: &Registry, entry: &Entry) -> Result<()> {
        declaring::check_view(
            &entry.declared,
            registry.observers.iter().map(|registered| &registered.declared),
        )?;
        declaring::check_aggregates(registry, entry)?;
        declaring::check_column_fields(registry, entry)
    }

    async fn create(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        Entry { declared, .. }: &Entry,
        _: i64,
    ) -> Result<()> {
        if indexing::needs_schema_change(engine, conn, declared).await? {
            let made = collections::create(conn, declared).await;
            made.map_err(|error| indexing::schema_error(&declared.name, &error))?;
        }
        Ok(())
    }

    async fn update(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        stored: &Registered,
        entry: &Entry,
    ) -> Result<Declaration> {
        edits::follow(engine, conn, &stored.declared, &entry.declared).await?;
        let mut declared = entry.declared.clone();
        declaring::keep_aggregates(&stored.declared, &mut declared)?;
        if indexing::needs_schema_change(engine, conn, &declared).await? {
            // The stored declaration lists the indexes that the table really has, so it keeps its list for now. After
            // this transaction, `indexing` changes the table's indexes and that list together.
            let indexes = ReducerDetails::of(&stored.declared)?.indexes;
            declared.details.set(&ReducerDetails { indexes, ..ReducerDetails::of(&declared)? });
        }
        Ok(declared)
    }

    async fn after_registering(
        &self,
        engine: &Arc<Engine>,
        registry: &Registry,
        reason: RegisterReason,
    ) -> Result<()> {
        // An edit drops the cold generation that it outdates. Its rows may be many, so nothing waits for them to go.
        if reason == RegisterReason::Heartbeat
            || registry.tracks.iter().any(|track| track.role == tracks::TrackRole::Dropped)
        {
            let operator = Operator::new(engine.clone());
            tokio::spawn(async move {
                if let Err(error) = operator.delete_dropped().await {
                    operator.engine.errors.report("deleting a dropped generation", &error);
                }
            });
        }
        if reason == RegisterReason::Heartbeat {
            drop(indexing::spawn(engine));
            return Ok(());
        }
        declaring::warn_of_missing_code(registry, &engine.program);
        indexing::update_all(engine, reason == RegisterReason::Migrate).await
    }

    /// Carries out a swap or a rollback that an operator has ordered, once the generation has caught up. If it does not
    /// go through, the worker tries again in a later round.
    fn side_task(&self, engine: &Arc<Engine>, assignment: &Assignment<'_>) -> Option<BoxFuture<'static, ()>> {
        let is_ready = assignment.lane.caught_up && !assignment.paused;
        let order = assignment.track.swap_order.as_ref().filter(|_| is_ready)?;
        let (operator, track) = (Operator::new(engine.clone()).by(&order.by), assignment.track.clone());
        let task = async move {
            match operator.promote(&track, None).await {
                // The status shows what an unconfirmed order waits for.
                Ok(()) | Err(Error::Unconfirmed(_)) => {}
                Err(error) => operator.engine.errors.report(&track.observer, &error),
            }
        };
        Some(task.boxed())
    }

    async fn prune(&self, pruner: &Pruner<'_>) -> Result<()> {
        for retention in &pruner.engine.program.retentions {
            prune_key_indexes(&pruner.engine.store, &retention.sequence).await?;
        }
        Ok(())
    }
}

/// Deletes the pruned events from the key index of each generation that follows a sequence.
async fn prune_key_indexes(store: &Store, sequence: &str) -> Result<()> {
    let mut conn = store.connect().await?;
    let (pruned_to, known) =
        (pruning::pruned_to(&mut conn, sequence).await?, observers::all(&mut conn).await?);
    let mut indexed = tracks::all(&mut conn).await?;
    drop(conn);
    indexed.retain(|track| {
        known.iter().map(|known| &known.declared).any(|declared| {
            (declared.kind, &*declared.sequence, &declared.name) == (Kind::Reducer, sequence, &track.observer)
        })
    });
    for track in indexed.iter().filter(|_| pruned_to > 0) {
        let mut more = true;
        while more {
            let (began, mut transaction) = (Instant::now(), store.begin().await?);
            more = key_events::delete_some(&mut transaction, track.id, pruned_to).await?;
            transaction.commit().await?;
            rest_after(began).await;
        }
    }
    Ok(())
}
