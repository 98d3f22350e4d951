//! The [`Feature`] for destinations, which checks their rules at publish and says in the status why one is paused.

use std::sync::Arc;

use async_trait::async_trait;
use ensue_model::{Kind, Status};

use futures_util::future::BoxFuture;

use super::{delivery::Delivery, reconnecting};
use crate::{
    Error, RecordedEvent, Result,
    db::Conn,
    runtime::{Engine, Feature, ProgramCode, StatusSnapshot, operator::audit, worker::balance::Assignment},
};

/// The actor that the audit records when a 410 answer pauses a destination. The status looks for this text, to show the
/// cause of the pause.
pub(crate) const GONE_RECEIVER: &str = "its receiver, with 410 Gone";

#[derive(Default)]
pub(crate) struct Destinations;

#[async_trait]
impl Feature for Destinations {
    fn kind(&self) -> Kind {
        Kind::Destination
    }

    async fn status(
        &self,
        _: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        status: &mut Status,
    ) -> Result<()> {
        for (.., figures) in snapshot.with_figures(Kind::Destination, status) {
            if figures.paused
                && audit::paused_by(conn, &figures.name).await?.as_deref() == Some(GONE_RECEIVER)
            {
                figures.pause_cause = Some("its receiver answered 410 Gone".to_owned());
            }
        }
        Ok(())
    }

    fn side_task(&self, engine: &Arc<Engine>, assignment: &Assignment<'_>) -> Option<BoxFuture<'static, ()>> {
        reconnecting::task(engine, assignment)
    }

    /// Refuses an event that a destination could only put in its journal.
    fn check_event(&self, program: &ProgramCode, stored: &RecordedEvent) -> Result<()> {
        for (destination, Delivery { rules, .. }) in program.with_work() {
            if rules.is_empty() || destination.options.sequence != stored.meta.sequence() {
                continue;
            }
            let Ok(Some(event)) = destination.selector.select(stored) else { continue };
            rules.check(&event).map_err(|failure| {
                Error::InvalidEvent(format!(
                    "it breaks a rule of the destination `{}`: {failure}",
                    destination.name
                ))
            })?;
        }
        Ok(())
    }
}
