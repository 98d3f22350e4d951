use chrono::{DateTime, Utc};
use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};

use crate::{
    GenerationState, Kind, MessageState, Mode, Recent, ReducerStatus, RefusedRequests, SequenceStatus,
    parts::FromParts,
};

/// Everything that is registered in a database, and how far along it is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Status {
    /// Handlers, reducers, destinations and inbound sources, by name.
    pub observers: Vec<ObserverStatus>,
    /// Pollers, by name.
    pub pollers: Vec<PollerStatus>,
    /// The sequences that have events, by name.
    pub sequences: Vec<SequenceStatus>,
    /// The inbound requests to routes that do not exist, if there have been any.
    pub unknown_routes: Option<RefusedRequests>,
    /// How many workers are alive. A process that only runs a backfill or a replay is not one.
    pub workers: u64,
    /// The median time of the latest few `publish` calls in the process that answered, if it made any.
    pub publish_micros: Option<u64>,
    /// The database's clock when this was read.
    pub at: DateTime<Utc>,
}

impl Status {
    /// The observer with this name.
    pub fn observer(&self, name: &str) -> Option<&ObserverStatus> {
        self.observers.iter().find(|observer| observer.name == name)
    }
}

/// One observer and its queue. A reducer's figures are those of its hot generation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ObserverStatus {
    /// Its name.
    pub name: String,
    /// Handler, reducer, destination or inbound.
    pub kind: Kind,
    /// The sequence that it follows, or that an inbound source appends to.
    pub sequence: String,
    /// The event types and patterns that it matches.
    pub events: Vec<String>,
    /// Whether it has been stopped, until an operator resumes it.
    pub paused: bool,
    /// Why, if it was not an operator who stopped it.
    pub pause_cause: Option<String>,
    /// Whether a live worker has its code. For an inbound route, any live process will do.
    pub served: bool,
    /// How many lanes share its keys.
    pub lanes: u32,
    /// The position up to which every event is finished or is a message in the queue.
    pub cursor: i64,
    /// Events that are yet to run, or have been running for under a second.
    pub waiting: u64,
    /// Whether `waiting` is an estimate: the backlog is long, or the lanes are at different positions.
    pub waiting_estimated: bool,
    /// Messages that are being retried now, or have been running for over a second.
    pub running: u64,
    /// Messages that wait for their next attempt.
    pub retrying: u64,
    /// Messages behind an unfinished earlier one of their key.
    pub held: u64,
    /// Messages in the journal.
    pub failed: u64,
    /// How many of those wait for another release of the program, which has the code for their types.
    pub undeployed: u64,
    /// The types of those messages.
    pub undeployed_types: Vec<String>,
    /// Events finished so far, or stored by an inbound source.
    pub done: u64,
    /// Events that a reducer passed over because they have no key.
    pub skipped: u64,
    /// Attempts that have failed so far.
    pub failures: u64,
    /// Attempts made on workers so far, failed or not.
    pub runs: u64,
    /// The time that those took. A batch counts once.
    pub run_micros: u64,
    /// Its last half hour.
    pub recent: Recent,
    /// When the oldest event that is waiting, running or retrying was recorded.
    pub waiting_since: Option<DateTime<Utc>>,
    /// What keeps it from going on through no fault of an event, such as a receiver that is down.
    pub trouble: Option<String>,
    /// The requests that an inbound route has refused, by cause, the latest first.
    #[serde(default)]
    pub refused: Vec<RefusedRequests>,
    /// A backfill that is under way, or was interrupted.
    pub backfill: Option<BackfillStatus>,
    /// The latest backfill that has finished or was cancelled.
    pub last_backfill: Option<BackfillStatus>,
    /// Present for a handler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handler: Option<HandlerStatus>,
    /// Present for a reducer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reducer: Option<ReducerStatus>,
}

impl ObserverStatus {
    /// How many of its unfinished events are in this state.
    pub fn count(&self, state: MessageState) -> u64 {
        match state {
            MessageState::Waiting => self.waiting,
            MessageState::Running => self.running,
            MessageState::Retrying => self.retrying,
            MessageState::Held => self.held,
            MessageState::Failed => self.failed,
        }
    }

    /// How many of its messages are in the journal. Unlike `failed`, this includes those of a generation that a
    /// replay or a rollback is catching up.
    pub fn journal_size(&self) -> u64 {
        let generations = self.reducer.iter().flat_map(|reducer| &reducer.generations);
        let others = generations.filter(|one| one.state == GenerationState::Cold || one.swapping);
        self.failed + others.map(|generation| generation.failed).sum::<u64>()
    }

    /// In words, the messages that wait for another release, if there are any.
    pub fn undeployed_note(&self) -> Option<String> {
        let noun = if self.undeployed == 1 { "message" } else { "messages" };
        let types = self.undeployed_types.join(", ");
        (self.undeployed > 0)
            .then(|| format!("{} {noun} waiting for a release that handles {types}", self.undeployed))
    }
}

/// One backfill.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BackfillStatus {
    /// Names it among its observer's backfills.
    pub number: u32,
    /// Its first position.
    pub from: i64,
    /// Its last.
    pub to: i64,
    /// How far it has come.
    pub cursor: i64,
    /// The earliest time of its events, if it has a range of times.
    pub since: Option<DateTime<Utc>>,
    /// The first time that is too late, if there is one.
    pub until: Option<DateTime<Utc>>,
    /// Whether a process is running it. It stands still while its observer is paused.
    pub running: bool,
    /// How many events it covers, if they were counted.
    pub events: Option<u64>,
    /// Those that are done.
    pub done: u64,
    /// Those that are in the journal.
    pub failed: u64,
    /// Those that wait for their next attempt.
    pub retrying: u64,
    /// Those that are held behind a failure.
    pub held: u64,
    /// When it finished or was cancelled.
    pub ended_at: Option<DateTime<Utc>>,
    /// Whether it was cancelled.
    pub cancelled: bool,
}

/// A handler's mode, and where it comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct HandlerStatus {
    /// The mode in force.
    pub mode: Mode,
    /// The default that the code declares.
    pub declared: Mode,
    /// An operator's switch, which wins over the default.
    pub switch: Option<Switch>,
    /// Why this handler cannot be sync, if it cannot.
    pub sync_obstacle: Option<String>,
    /// How many of the finished events ran inside their publisher's transaction.
    pub inline: u64,
}

/// An operator's choice of mode.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Switch {
    /// The chosen mode.
    pub mode: Mode,
    /// Who chose it.
    pub by: String,
    /// When.
    pub at: DateTime<Utc>,
}

/// One poller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PollerStatus {
    /// Its name.
    pub name: String,
    /// The table that it reads.
    pub table: String,
    /// Whether that is an outbox, which has no cursor and no sweeps.
    pub is_outbox: bool,
    /// Whether an operator has stopped it.
    pub paused: bool,
    /// Whether a live worker has it.
    pub served: bool,
    /// Events published so far.
    pub published: u64,
    /// Why its latest poll failed, if it did.
    pub trouble: Option<String>,
    /// By the source's clock, the time before which it expects no more rows. It may be a minute out of date.
    pub cursor: Option<DateTime<Utc>>,
    /// How long ago it should have read the changes that it has yet to read. It is 0 while it keeps up, and unknown
    /// if it has stopped with no record of its last poll.
    pub lag_seconds: Option<u64>,
    /// Whether a sweep is under way, or has been asked for. The first reading of the table is one.
    pub sweeping: bool,
    /// When the last sweep ended.
    pub swept_at: Option<DateTime<Utc>>,
    /// Rows that are not as a poller would like them.
    pub odd_rows: OddRows,
    /// What it works despite.
    pub warnings: Vec<String>,
    /// The columns that it does not send, since their names mark secrets.
    pub left_out: Vec<String>,
    /// How many rows an edit of its settings has put out of its scope. Their deletes wait for an operator to confirm them.
    pub withheld_deletes: u64,
}

impl PollerStatus {
    /// Whether it is being run, and has nothing in its way.
    pub fn is_working(&self) -> bool {
        self.served && !self.paused && self.trouble.is_none()
    }

    /// Its lag in seconds, if it is working and is still over a minute behind.
    pub fn long_lag(&self) -> Option<u64> {
        self.lag_seconds.filter(|lag| *lag > 60 && self.is_working())
    }
}

/// Counts of a table's odd rows, as of the latest sweep or poll that saw them. None of them hides another row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct OddRows {
    /// Their timestamp is NULL.
    pub null: u64,
    /// Their timestamp is not a time.
    pub unreadable: u64,
    /// Their timestamp is over a minute ahead of the source's clock.
    pub future: u64,
    /// They cannot be made into events, and are not published.
    pub unfit: u64,
}

impl OddRows {
    /// Each count that is not zero, in words.
    pub fn notes(&self) -> Vec<String> {
        self.notes_by_field().map(|(_, note)| note).collect()
    }

    /// The same notes, each with the name of the field that it is about.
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
