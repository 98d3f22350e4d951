//! The audit, which is the record of what operators have done.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{parts::FromParts, words::vocabulary};

vocabulary! {
    /// The action that an entry of the audit records.
    #[non_exhaustive]
    AuditAction {
        /// An observer, poller or sink was paused.
        Paused = "paused",
        /// An observer, poller or sink was resumed.
        Resumed = "resumed",
        /// A handler's mode was switched.
        ModeSwitched = "mode_switched",
        /// Everything that was stored for an observer, poller or sink was removed.
        Forgotten = "forgotten",
        /// Failed messages were retried.
        MessagesRetried = "messages_retried",
        /// Messages were discarded.
        MessagesDiscarded = "messages_discarded",
        /// Retrying messages were made due at once.
        MessagesMadeDue = "messages_made_due",
        /// A failed message was given replacement data.
        MessageEdited = "message_edited",
        /// A backfill was started.
        BackfillStarted = "backfill_started",
        /// An interrupted backfill was resumed.
        BackfillResumed = "backfill_resumed",
        /// A backfill reached its end.
        BackfillFinished = "backfill_finished",
        /// A backfill was cancelled.
        BackfillCancelled = "backfill_cancelled",
        /// A replay was started.
        ReplayStarted = "replay_started",
        /// A replay was paused.
        ReplayPaused = "replay_paused",
        /// A replay was resumed.
        ReplayResumed = "replay_resumed",
        /// A replay's rate was set.
        ReplayLimited = "replay_limited",
        /// A replay was cancelled.
        ReplayCancelled = "replay_cancelled",
        /// A swap was ordered for when the replay has caught up.
        SwapOrdered = "swap_ordered",
        /// The order to swap was cancelled.
        SwapCancelled = "swap_cancelled",
        /// A cold generation was made hot.
        Swapped = "swapped",
        /// A retired generation began to catch up for a rollback.
        RollbackStarted = "rollback_started",
        /// A rollback was cancelled.
        RollbackCancelled = "rollback_cancelled",
        /// A retired generation was made hot again.
        RolledBack = "rolled_back",
        /// A reducer's retired generations were deleted.
        RetiredDropped = "retired_dropped",
        /// One key's model was built again.
        KeyReplayed = "key_replayed",
        /// A reducer's index from keys to events was built again.
        Reindexed = "reindexed",
        /// A sink was asked to take every model again.
        ModelsResent = "models_resent",
        /// A poller was asked to poll at once.
        PollRequested = "poll_requested",
        /// A poller was asked to sweep.
        SweepRequested = "sweep_requested",
        /// A poller was asked to publish its rows again.
        RowsResent = "rows_resent",
        /// A poller's withheld deletes were confirmed.
        DeletesConfirmed = "deletes_confirmed",
        /// A timer was fired, whatever its time.
        TimerFired = "timer_fired",
        /// A timer was cancelled.
        TimerCancelled = "timer_cancelled",
        /// A schedule's event was published outside its ticks.
        ScheduleFired = "schedule_fired",
        /// An alert's fault was silenced for a time.
        AlertSilenced = "alert_silenced",
        /// A silence was ended early.
        AlertUnsilenced = "alert_unsilenced",
        /// A test alert was raised.
        AlertTested = "alert_tested",
        /// An erasure was started.
        ErasureStarted = "erasure_started",
        /// An erasure finished.
        ErasureFinished = "erasure_finished",
        /// A selection of events was exported.
        EventsExported = "events_exported",
        /// An operator published events, at once or with a timer.
        EventsPublished = "events_published",
        /// An event was sent again to one observer.
        EventSentAgain = "event_sent_again",
        /// An action that another release recorded, and that this release does not know.
        Other = "other",
    }
}

/// One thing that an operator did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AuditEntry {
    /// The entry's id. Later entries have higher ids.
    pub id: i64,
    /// When the action was done.
    pub at: DateTime<Utc>,
    /// Who did the action, and through which interface.
    pub by: String,
    /// The observer, poller or sink that the action was done to, if there was just one.
    pub name: Option<String>,
    /// The kind of action.
    pub action: AuditAction,
    /// A description of what was done.
    pub what: String,
}

/// Selects the entries of the audit to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct AuditFilter {
    /// The observer, poller or sink that the action was done to.
    pub name: Option<String>,
    /// The person who did the action, like `ada`, or the interface that they used, like `API`. Case is ignored.
    pub by: Option<String>,
    /// The kind of action.
    pub action: Option<AuditAction>,
    /// Whether to list only the swaps and rollbacks that changed which generation is hot.
    pub swaps: bool,
}

impl AuditFilter {
    /// Selects only what was done to this observer, poller or sink.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Selects only what this person did, or what was done through this interface.
    #[must_use]
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }

    /// Selects only this kind of action.
    #[must_use]
    pub fn action(self, action: AuditAction) -> Self {
        Self { action: Some(action), ..self }
    }

    /// Selects only swaps and rollbacks, if `swaps` is true.
    #[must_use]
    pub fn swaps(self, swaps: bool) -> Self {
        Self { swaps, ..self }
    }
}
