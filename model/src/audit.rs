//! What operators have done.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{parts::FromParts, words::vocabulary};

vocabulary! {
    /// Which action an entry of the audit records.
    #[non_exhaustive]
    AuditAction {
        /// A name was paused.
        Paused = "paused",
        /// A name was resumed.
        Resumed = "resumed",
        /// A handler's mode was switched.
        ModeSwitched = "mode_switched",
        /// All that was stored for a name was removed.
        Forgotten = "forgotten",
        /// Failed messages were retried.
        MessagesRetried = "messages_retried",
        /// Messages were discarded.
        MessagesDiscarded = "messages_discarded",
        /// The wait of retrying messages was ended.
        MessagesMadeDue = "messages_made_due",
        /// A failed message was given other data.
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
        /// The order to swap was taken back.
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
        /// Another release recorded it, and this one does not know the action.
        Other = "other",
    }
}

/// One thing that an operator did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AuditEntry {
    /// Later entries have higher ids.
    pub id: i64,
    /// When.
    pub at: DateTime<Utc>,
    /// Who, and through what.
    pub by: String,
    /// The observer, poller or sink that it was done to, if it was just one.
    pub name: Option<String>,
    /// Which action it was.
    pub action: AuditAction,
    /// What was done, in words.
    pub what: String,
}

/// Which entries of the audit to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct AuditFilter {
    /// Only what was done to this observer, poller or sink.
    pub name: Option<String>,
    /// Only what this person did, like `ada`, or what was done through this face, like `API`. Case does not count.
    pub by: Option<String>,
    /// Only this action.
    pub action: Option<AuditAction>,
    /// Only the swaps and rollbacks that changed which generation is hot.
    pub swaps: bool,
}

impl AuditFilter {
    /// Only what was done to this observer, poller or sink.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Only what this person did.
    #[must_use]
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }

    /// Only this action.
    #[must_use]
    pub fn action(self, action: AuditAction) -> Self {
        Self { action: Some(action), ..self }
    }

    /// With `true`, only swaps and rollbacks.
    #[must_use]
    pub fn swaps(self, swaps: bool) -> Self {
        Self { swaps, ..self }
    }
}
