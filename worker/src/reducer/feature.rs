//! The [`Feature`] for reducers, through which the kernel registers, reports on, prunes and forgets them.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use ensue_model::{Kind, Status};
use futures_util::{FutureExt, future::BoxFuture};

use super::{
    ReducerCode,
    declaring::{self, ReducerDetails},
    indexing,
    queries::{collections, key_events, mirrors},
    status::ReducerFigures,
};
use crate::{
    Error, Operator, Result,
    db::{Conn, Store},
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

/// Each version of each of a program's reducers.
#[derive(Default)]
pub(crate) struct Reducers(pub(super) Vec<ReducerVersion>);

pub(super) struct ReducerVersion {
    pub(super) observer: Arc<Observer>,
    /// The same value as the observer's work, with its concrete type.
    pub(super) code: Arc<ReducerCode>,
}

impl Reducers {
    pub(crate) fn add(program: &mut ProgramCode, (observer, code): (Observer, Arc<ReducerCode>)) {
        let observer = program.add_observer(observer);
        program.feature_mut::<Self>().0.push(ReducerVersion { observer, code });
    }

    pub(crate) fn observers(&self) -> impl Iterator<Item = &Observer> {
        self.0.iter().map(|version| &*version.observer)
    }

    /// Returns the code that folds a generation's events, if this program has that version.
    pub(crate) fn code_for<'a>(engine: &'a Engine, track: &Track) -> Option<&'a Arc<ReducerCode>> {
        let observer = engine.program.code_for(track)?;
        let mut versions = engine.program.feature::<Self>().0.iter();
        versions.find(|version| Arc::ptr_eq(&version.observer, observer)).map(|version| &version.code)
    }
}

#[async_trait]
impl Feature for Reducers {
    fn kind(&self) -> Kind {
        Kind::Reducer
    }

    fn declare(&self, _: &ProgramCode) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        for version in &self.0 {
            if entries.iter().all(|entry| entry.declared.name != version.observer.name) {
                let entry = declaring::entry(version, &self.0)?;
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

    fn check(&self, registry: &Registry, entry: &Entry) -> Result<()> {
        declaring::check_view(
            &entry.declared,
            registry.observers.iter().map(|registered| &registered.declared),
        )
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
        let mut declared = entry.declared.clone();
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
        if reason == RegisterReason::Heartbeat {
            drop(indexing::spawn(engine));
            return Ok(());
        }
        declaring::warn_of_missing_versions(registry, &engine.entries);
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
