//! The [`Feature`] through which the kernel declares, serves, reports on, forgets and prunes inbound sources.

use std::sync::Arc;

use async_trait::async_trait;
use ensue_model::{Kind, Status};
use serde::{Deserialize, Serialize};

use super::{
    consuming::consume_beside_lane, queries::refusals, refusal_counts::RefusalCounts, rejected,
    source::InboundSource,
};
use crate::{
    Result, Retention,
    db::{Conn, Store},
    runtime::{
        Engine, Entry, Feature, LaneContext, ProgramCode, Signals, StatusSnapshot, lane,
        lanes::Lane,
        registry::processes,
        tracks,
        worker::pruner::{Pruner, RECORDS_KEPT},
    },
};

/// A program's inbound sources, in the order in which they were added.
#[derive(Default)]
pub(crate) struct InboundSources {
    pub(super) all: Vec<Arc<InboundSource>>,
    pub(super) refusals: RefusalCounts,
}

/// What an inbound source's registration holds besides what every observer's does.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct InboundDetails {
    /// Whether the source is an HTTP route.
    is_route: bool,
}

impl InboundSources {
    pub(super) fn of(engine: &Engine) -> &Self {
        engine.program.feature()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arc<InboundSource>> {
        self.all.iter().find(|inbound| inbound.name == name)
    }
}

#[async_trait]
impl Feature for InboundSources {
    fn kind(&self) -> Kind {
        Kind::Inbound
    }

    fn declare(&self, program: &ProgramCode) -> Result<Vec<Entry>> {
        let observers = program.observers.iter().filter(|observer| observer.kind == Kind::Inbound);
        let entries = observers.zip(&self.all).map(|(observer, inbound)| {
            let mut entry = Entry::of_observer(observer);
            entry.declared.details.appends_to = Some(inbound.sequence.clone());
            entry.declared.details.set(&InboundDetails { is_route: inbound.is_route() });
            entry
        });
        Ok(entries.collect())
    }

    /// The lane follows the source's rejected messages, and the consumer runs beside it under the same lease.
    async fn serve(&self, context: LaneContext, lane: Lane, signals: Signals) -> Result<()> {
        let Some(inbound) = self.get(&context.track.observer) else { return Ok(()) };
        let orders = signals.orders.clone();
        consume_beside_lane(lane::serve(context.clone(), lane, signals), inbound.clone(), context, orders)
            .await
    }

    async fn status(
        &self,
        engine: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        status: &mut Status,
    ) -> Result<()> {
        let mut refused = refusals::by_track(conn).await?;
        status.unknown_routes = refused.remove(&refusals::NO_ROUTE).and_then(|mut causes| causes.pop());
        for (registered, track, figures) in snapshot.with_figures(Kind::Inbound, status) {
            figures.events.clear();
            figures.refused = refused.remove(&track.id).unwrap_or_default();
            // An HTTP route is served by any live process that declares it, whether or not that process has a worker.
            if !figures.served && registered.declared.details.get::<InboundDetails>()?.is_route {
                let mut names = processes::alive(conn).await?.into_iter().flat_map(|process| process.names);
                figures.served = names.any(|declared| declared.name == figures.name);
            }
            // A worker that cannot write has no heartbeat to report the cause, while messages pile up at the broker. So
            // the cause comes from this process's own stalls, or else from the database.
            if !snapshot.is_served(track) && figures.trouble.is_none() {
                figures.trouble = match engine.stalls.of(track.id) {
                    Some(cause) => Some(cause),
                    None => Store::why_unwritable(conn).await.map(str::to_owned),
                };
            }
        }
        Ok(())
    }

    async fn forget(&self, conn: &mut Conn<'_>, _: &str, ids: &[i64]) -> Result<()> {
        tracks::delete_rows(conn, &["stream_offsets", "refusals", "record_streams"], "track", ids).await
    }

    async fn prune(&self, pruner: &Pruner<'_>) -> Result<()> {
        for inbound in &self.all {
            pruner.sequence(&Retention::new(rejected::sequence(&inbound.name), RECORDS_KEPT)).await?;
        }
        Ok(())
    }
}
