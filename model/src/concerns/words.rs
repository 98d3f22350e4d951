//! The enums that classify a concern.

use crate::words::vocabulary;

vocabulary! {
    /// How badly a concern holds up work. The most urgent sorts first.
    #[derive(PartialOrd, Ord)]
    Urgency {
        /// Some work will not happen unless someone acts, or something else recovers.
        Stopped = "stopped",
        /// Work is late or postponed, or it continues despite a problem.
        Slowed = "slowed",
        /// Nothing is wrong, and a step waits for an operator.
        Ready = "ready",
    }
}

vocabulary! {
    /// Why something needs attention.
    #[non_exhaustive]
    ConcernCause {
        /// No worker is alive.
        NoWorker = "no_worker",
        /// Workers are alive, but none has the observer, poller or sink.
        Unserved = "unserved",
        /// The version of a reducer's hot generation is no longer deployed.
        Stranded = "stranded",
        /// An operator has paused the observer, poller or sink.
        Paused = "paused",
        /// Ensue has paused a destination, because of its receiver's answer.
        PausedByReceiver = "paused_by_receiver",
        /// Work has stopped through no fault of an event, as when a receiver or a source is down.
        Trouble = "trouble",
        /// An observer or a poller is further behind than its limit, which is a minute by default.
        Behind = "behind",
        /// Messages wait for a release that handles their types.
        Undeployed = "undeployed",
        /// Messages are in the journal.
        Failed = "failed",
        /// Messages that wait for their next attempt hold up later ones.
        Retrying = "retrying",
        /// A backfill is unfinished, and no process is running it.
        BackfillInterrupted = "backfill_interrupted",
        /// Inbound requests were refused in the last hour.
        Refused = "refused",
        /// A rollback needs consent, or cannot go on.
        RollbackWaiting = "rollback_waiting",
        /// A reducer's hot generation was built under another definition than the deployed one, and no replay is
        /// building that.
        Outdated = "outdated",
        /// A replay cannot go on.
        ReplayTrouble = "replay_trouble",
        /// An operator has paused a replay.
        ReplayPaused = "replay_paused",
        /// No live worker has the version that a replay builds.
        ReplayUnserved = "replay_unserved",
        /// A replay has caught up, and its swap needs consent.
        SwapNeedsConsent = "swap_needs_consent",
        /// A replay has caught up, and is ready to swap.
        SwapReady = "swap_ready",
        /// A poller's deletes wait for an operator to confirm them.
        WithheldDeletes = "withheld_deletes",
        /// A poller's table has rows with an unusable timestamp, or rows that cannot be published.
        OddRows = "odd_rows",
        /// A poller has found a problem that does not stop it.
        Warning = "warning",
        /// A timer or a schedule's tick should have been published over ten seconds ago.
        Overdue = "overdue",
        /// A schedule has skipped missed ticks in the last hour.
        SkippedTicks = "skipped_ticks",
        /// An erasure cannot finish, so copies of the data are left.
        ErasureWaiting = "erasure_waiting",
        /// A process cannot write to its database. Only an alert has this cause.
        DatabaseLost = "database_lost",
        /// An operator has asked for a test alert. Only an alert has this cause.
        Test = "test",
    }
}

impl ConcernCause {
    /// Whether something is wrong. An operator's own choice, a step that waits for one, and a standing warning are not.
    pub(super) fn is_fault(self) -> bool {
        match self {
            Self::NoWorker
            | Self::Unserved
            | Self::Stranded
            | Self::PausedByReceiver
            | Self::Trouble
            | Self::Behind
            | Self::Undeployed
            | Self::Failed
            | Self::Refused
            | Self::ReplayTrouble
            | Self::ReplayUnserved
            | Self::WithheldDeletes
            | Self::Overdue
            | Self::ErasureWaiting
            | Self::DatabaseLost => true,
            Self::Paused
            | Self::Retrying
            | Self::BackfillInterrupted
            | Self::RollbackWaiting
            | Self::Outdated
            | Self::ReplayPaused
            | Self::SwapNeedsConsent
            | Self::SwapReady
            | Self::OddRows
            | Self::Warning
            | Self::SkippedTicks
            | Self::Test => false,
        }
    }
}
