//! The status: a snapshot of every observer and poller, with its counts.

use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{
    AlertSummary, Erasure, GenerationState, Kind, MessageState, Mode, Recent, ReducerStatus, RefusedRequests,
    ScheduleStatus, SequenceStatus, TimerCounts, TimerRuleStatus, parts::FromParts,
};

/// Everything that is registered in a database, and how far each has got with its work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Status {
    /// The handlers, reducers, destinations, inbound sources and timer rules, in order of name.
    pub observers: Vec<ObserverStatus>,
    /// The pollers, in order of name.
    pub pollers: Vec<PollerStatus>,
    /// The schedules, in order of name.
    #[serde(default)]
    pub schedules: Vec<ScheduleStatus>,
    /// The timers that applications have set. Those of a timer rule are counted with that rule.
    #[serde(default)]
    pub timers: TimerCounts,
    /// The open alerts, and the limits on lag.
    #[serde(default)]
    pub alerts: AlertSummary,
    /// The erasures that have not finished, oldest first.
    #[serde(default)]
    pub erasures: Vec<Erasure>,
    /// The sequences that have events, in order of name.
    pub sequences: Vec<SequenceStatus>,
    /// The inbound requests to routes that do not exist, if there have been any.
    pub unknown_routes: Option<RefusedRequests>,
    /// The number of workers that are alive. A process that only runs a backfill or a replay is not counted.
    pub workers: u64,
    /// The median time of the latest few `publish` calls in the process that read the status, in microseconds. It is
    /// absent if that process has made no such call.
    pub publish_micros: Option<u64>,
    /// The time on the database's clock when the status was read.
    pub at: DateTime<Utc>,
}

impl Status {
    /// Returns the observer with this name.
    pub fn observer(&self, name: &str) -> Option<&ObserverStatus> {
        self.observers.iter().find(|observer| observer.name == name)
    }
}

/// One observer and its queue. A reducer's figures are those of its hot generation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ObserverStatus {
    /// The observer's name.
    pub name: String,
    /// Whether the observer is a handler, a reducer, a destination, an inbound source or a timer rule.
    pub kind: Kind,
    /// The sequence that the observer follows, or that an inbound source appends to.
    pub sequence: String,
    /// The event types and patterns that the observer matches.
    pub events: Vec<String>,
    /// The condition that events must meet, if the observer has one.
    pub when: Option<String>,
    /// Whether the observer is paused. It stays paused until an operator resumes it.
    pub paused: bool,
    /// Why the observer is paused, if it was not an operator who paused it.
    pub pause_cause: Option<String>,
    /// Whether a live worker has the observer's code. For an inbound route, any live process that has it counts.
    pub served: bool,
    /// The number of lanes that share the observer's keys.
    pub lanes: u32,
    /// The position up to which every event is finished or is a message in the queue.
    pub cursor: i64,
    /// The number of events that are yet to run, or have been running for under a second.
    pub waiting: u64,
    /// Whether `waiting` is an estimate, as it is when the backlog is long or the lanes are at different positions.
    pub waiting_estimated: bool,
    /// The number of messages that are being retried now, or have been running for over a second.
    pub running: u64,
    /// The number of messages that are waiting for their next attempt.
    pub retrying: u64,
    /// The number of messages that are held behind an unfinished earlier message of their key.
    pub held: u64,
    /// The number of messages in the journal.
    pub failed: u64,
    /// The number of failed messages that are waiting for another release of the program, which has the code for their
    /// event types.
    pub undeployed: u64,
    /// The event types of the messages that are waiting for another release.
    pub undeployed_types: Vec<String>,
    /// The number of events that the observer has finished so far, or that an inbound source has stored.
    pub done: u64,
    /// The number of events that a reducer has skipped, because they have no key or no rule is for them.
    pub skipped: u64,
    /// The number of events that a handler or a destination has left out, because its condition is false or an upcast
    /// has changed their type.
    pub filtered: u64,
    /// The number of events that the observer has passed over, because all of their data had been erased.
    #[serde(default)]
    pub erased: u64,
    /// The number of attempts that have failed so far.
    pub failures: u64,
    /// The number of attempts made on workers so far, whether or not they failed.
    pub runs: u64,
    /// The total time of the attempts made on workers, in microseconds. A batch's time is counted once.
    pub run_micros: u64,
    /// The observer's activity in the last half hour.
    pub recent: Recent,
    /// When the oldest event that is waiting, running or retrying was recorded.
    pub waiting_since: Option<DateTime<Utc>>,
    /// A problem that stops the observer and is not the fault of an event, such as a receiver that is down.
    pub trouble: Option<String>,
    /// The requests that an inbound route has refused, grouped by cause, with the latest first.
    #[serde(default)]
    pub refused: Vec<RefusedRequests>,
    /// The backfill that is under way or was interrupted, if there is one.
    pub backfill: Option<BackfillStatus>,
    /// The latest backfill that has finished or was cancelled.
    pub last_backfill: Option<BackfillStatus>,
    /// The details that only a handler has. They are absent for other kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handler: Option<HandlerStatus>,
    /// The details that only a reducer has. They are absent for other kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reducer: Option<ReducerStatus>,
    /// The details that only a timer rule has. They are absent for other kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timer: Option<TimerRuleStatus>,
}

impl ObserverStatus {
    /// Returns the number of the observer's unfinished events that are in this state.
    pub fn count(&self, state: MessageState) -> u64 {
        match state {
            MessageState::Waiting => self.waiting,
            MessageState::Running => self.running,
            MessageState::Retrying => self.retrying,
            MessageState::Held => self.held,
            MessageState::Failed => self.failed,
        }
    }

    /// Returns the number of events that are waiting, running, retrying or held.
    pub fn backlog(&self) -> u64 {
        self.waiting + self.running + self.retrying + self.held
    }

    /// Returns the number of the observer's messages that are in the journal. Unlike `failed`, this includes the
    /// messages of a generation that a replay or a rollback is catching up.
    pub fn journal_size(&self) -> u64 {
        let generations = self.reducer.iter().flat_map(|reducer| &reducer.generations);
        let others = generations.filter(|one| one.state == GenerationState::Cold || one.swapping);
        self.failed + others.map(|generation| generation.failed).sum::<u64>()
    }

    /// Describes the messages that are waiting for another release, if there are any.
    pub fn undeployed_note(&self) -> Option<String> {
        let noun = if self.undeployed == 1 { "message" } else { "messages" };
        let types = self.undeployed_types.join(", ");
        (self.undeployed > 0)
            .then(|| format!("{} {noun} waiting for a release that handles {types}", self.undeployed))
    }
}

/// One backfill, which is a run of a handler or destination over past events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BackfillStatus {
    /// The number that identifies the backfill among its observer's backfills.
    pub number: u32,
    /// The first position that the backfill covers.
    pub from: i64,
    /// The last position that the backfill covers.
    pub to: i64,
    /// The position that the backfill has reached.
    pub cursor: i64,
    /// The start of the backfill's range of times, inclusive, if it has one.
    pub since: Option<DateTime<Utc>>,
    /// The end of the backfill's range of times, exclusive, if it has one.
    pub until: Option<DateTime<Utc>>,
    /// Whether a process is running the backfill. A running backfill makes no progress while its observer is paused.
    pub running: bool,
    /// The number of events that the backfill covers, if they were counted.
    pub events: Option<u64>,
    /// The number of the backfill's events that are done.
    pub done: u64,
    /// The number of the backfill's events that the observer has left out.
    pub filtered: u64,
    /// The number of the backfill's events that are in the journal.
    pub failed: u64,
    /// The number of the backfill's events that are waiting for their next attempt.
    pub retrying: u64,
    /// The number of the backfill's events that are held behind a failure.
    pub held: u64,
    /// When the backfill finished or was cancelled.
    pub ended_at: Option<DateTime<Utc>>,
    /// Whether the backfill was cancelled.
    pub cancelled: bool,
}

/// A handler's mode, and where it comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct HandlerStatus {
    /// The mode in force.
    pub mode: Mode,
    /// The default mode, which the code declares.
    pub declared: Mode,
    /// An operator's choice of mode, which overrides the default.
    pub switch: Option<Switch>,
    /// Why this handler cannot be sync, if it cannot.
    pub sync_obstacle: Option<String>,
    /// The number of finished events that ran inside their publisher's transaction.
    pub inline: u64,
    /// The details that only a guard has. A guard always runs inline, and can be neither switched nor paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<GuardStatus>,
    /// The guard whose refused timers this handler keeps for the journal, if that is its work. Ensue adds one such
    /// handler for each guard, and lists it once the guard has refused a timer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_timers_of: Option<String>,
}

/// What a guard does with the events that it cannot run on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct GuardStatus {
    /// Whether they are stored, and put to the guard afterwards. Otherwise they are refused.
    pub allows_unguarded: bool,
}

/// An operator's choice of mode for a handler.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Switch {
    /// The chosen mode.
    pub mode: Mode,
    /// Who chose the mode.
    pub by: String,
    /// When the mode was chosen.
    pub at: DateTime<Utc>,
}

/// One poller, and how far it has got with its table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PollerStatus {
    /// The poller's name.
    pub name: String,
    /// The table that the poller reads.
    pub table: String,
    /// Whether the table is an outbox. An outbox's poller has no cursor and makes no sweeps.
    pub is_outbox: bool,
    /// Whether an operator has paused the poller.
    pub paused: bool,
    /// Whether a live worker has the poller.
    pub served: bool,
    /// The number of events that the poller has published so far.
    pub published: u64,
    /// Why the latest poll failed, if it did.
    pub trouble: Option<String>,
    /// The time, on the source's clock, before which the poller expects no more rows. The value may be a minute out of
    /// date.
    pub cursor: Option<DateTime<Utc>>,
    /// How many seconds ago the poller should have read the changes that it has yet to read. The lag is 0 while the
    /// poller keeps up, and absent if the poller has stopped with no record of its last poll.
    pub lag_seconds: Option<u64>,
    /// Whether a sweep is under way, or has been asked for. The first reading of the table counts as a sweep.
    pub sweeping: bool,
    /// When the last sweep ended.
    pub swept_at: Option<DateTime<Utc>>,
    /// Counts of the rows that have an unusable timestamp, or cannot be published.
    pub odd_rows: OddRows,
    /// Problems that the poller has found, and that do not stop it.
    pub warnings: Vec<String>,
    /// The columns that the poller does not send, because their names suggest that they hold secrets.
    pub left_out: Vec<String>,
    /// The number of rows that an edit of the poller's settings has put out of its scope. Their deletes are not
    /// published until an operator confirms them.
    pub withheld_deletes: u64,
}

impl PollerStatus {
    /// Returns whether the poller has a live worker, is not paused and reports no trouble.
    pub fn is_working(&self) -> bool {
        self.served && !self.paused && self.trouble.is_none()
    }

    /// Returns the lag in seconds, if the poller is working and is still over a minute behind.
    pub fn long_lag(&self) -> Option<u64> {
        self.lag_seconds.filter(|lag| *lag > 60 && self.is_working())
    }
}

/// Counts of a table's rows that have an unusable timestamp or cannot be published, as of the latest sweep or poll that
/// saw them. Such a row never keeps the poller from seeing another row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OddRows {
    /// The number of rows whose timestamp is NULL.
    pub null: u64,
    /// The number of rows whose timestamp cannot be read as a time.
    pub unreadable: u64,
    /// The number of rows whose timestamp is over a minute ahead of the source's clock.
    pub future: u64,
    /// The number of rows that cannot be made into events, and so are not published.
    pub unfit: u64,
}

impl OddRows {
    /// Returns a note for each count that is not zero, like `2 rows in the future`.
    pub fn notes(&self) -> Vec<String> {
        self.notes_by_field().map(|(_, note)| note).collect()
    }

    /// Returns a note for each count that is not zero, with the name of that count's field.
    pub(crate) fn notes_by_field(&self) -> impl Iterator<Item = (&'static str, String)> {
        let counts = [
            ("null", self.null, "with a NULL timestamp"),
            ("unreadable", self.unreadable, "with an unreadable timestamp"),
            ("future", self.future, "in the future"),
            ("unfit", self.unfit, "unfit to publish"),
        ];
        counts.into_iter().filter(|(_, count, _)| *count > 0).map(|(field, count, what)| {
            (field, format!("{count} {} {what}", if count == 1 { "row" } else { "rows" }))
        })
    }
}

impl std::ops::Add for OddRows {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        let (null, unreadable) = (self.null + more.null, self.unreadable + more.unreadable);
        Self { null, unreadable, future: self.future + more.future, unfit: self.unfit + more.unfit }
    }
}
