//! The errors of calls to Ensue, and the failures of runs of events.

pub(crate) mod codes;
mod decision;
mod deferral;
pub(crate) mod failure;
mod mistake;
mod wiring;

use self::codes::{is_cancelled, is_conflict, postgres_code, sqlite_code};
use crate::names::MAX_SYNC_DEPTH;
pub use decision::DecisionError;
pub use deferral::DeferralReason;
pub use failure::Failure;
pub(crate) use mistake::Mistake;
pub use wiring::{WiringError, WiringSubject};

/// A result whose error is Ensue's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in a call to Ensue. Each error's message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something that was given to the builder is declared wrongly.
    #[error("{0}")]
    Wiring(Box<WiringError>),

    /// An event cannot be stored as it is.
    #[error("invalid event: {0}")]
    InvalidEvent(String),

    /// Someone else has published to the stream since the caller read it.
    #[error("stream `{stream}` is at version {actual}, not the expected {expected}")]
    #[non_exhaustive]
    WrongVersion {
        /// The stream.
        stream: String,
        /// The version that the caller named.
        expected: i64,
        /// The version that the stream is at.
        actual: i64,
    },

    /// The transaction ran into another one, through a deadlock, a serialization failure or a lock time-out. Roll it
    /// back and run it again.
    #[error("the transaction ran into another, so roll it back and try again ({0})")]
    Conflict(String),

    /// A guard refused an event or a sync handler failed, so nothing of the publish remains.
    /// [`handler_error`](Self::handler_error) gives the error that it returned.
    #[error("handler `{handler}` failed, so the event was not published: {failure}")]
    #[non_exhaustive]
    Handler {
        /// The handler's name.
        handler: String,
        /// The failure that the handler returned.
        failure: Failure,
    },

    /// A guard could not run inline. Or a sync handler could not, and the caller asked for an error in that case.
    #[error("handler `{handler}` cannot run inline, so the event was not published: {reason}{}", reason.remedy())]
    #[non_exhaustive]
    Deferred {
        /// The handler's name.
        handler: String,
        /// Why the handler could not run inline.
        reason: DeferralReason,
    },

    /// An event has a guard that cannot run on it, so nothing was stored.
    #[error(
        "`{event_type}` must pass the guard `{guard}`, which cannot run here; it runs only on what a program that has \
         it publishes from Rust, by its API or by a timer. If the guard is no longer deployed, lift it with \
         `ensue forget {guard}`"
    )]
    #[non_exhaustive]
    Unguarded {
        /// The guard's name.
        guard: String,
        /// The event's type, as it would have been stored.
        event_type: String,
    },

    /// Sync handlers kept publishing events for one another.
    #[error(
        "sync handlers published events more than {MAX_SYNC_DEPTH} deep, up to `{event_type}` for `{handler}`; \
         break the loop, or make one of them async"
    )]
    #[non_exhaustive]
    TooDeep {
        /// The handler that would have run next.
        handler: String,
        /// The type of the event that the handler would have run on.
        event_type: String,
    },

    /// The time given to `wait_for` ran out. The event is safe, and will be handled.
    #[error("the event is stored, not yet handled by `{observer}`")]
    #[non_exhaustive]
    NotYetHandled {
        /// The observer that was waited for.
        observer: String,
    },

    /// The time given to `wait_for` ran out, and the event is not in the log.
    #[error(
        "the event is not stored: its transaction is still open or was rolled back, or it has been pruned"
    )]
    NotCommitted,

    /// The observer that was waited for has given up on the event.
    #[error("the event is stored, but `{observer}` failed on it; retry it from the journal")]
    #[non_exhaustive]
    InJournal {
        /// The observer that was waited for.
        observer: String,
    },

    /// Nothing is registered under a name.
    #[error("nothing is registered as `{name}`{}", suggestion(.nearest))]
    #[non_exhaustive]
    UnknownName {
        /// The name that was asked for.
        name: String,
        /// The most similar registered name, if any is close.
        nearest: Option<String>,
    },

    /// There is no such message, operation, event, generation or key.
    #[error("{0}")]
    NotFound(String),

    /// A filter, a key or a rate is invalid in itself, whatever the state of the system.
    #[error("{0}")]
    InvalidArgument(String),

    /// An operator's action cannot be carried out in the system's present state.
    #[error("{0}")]
    Refused(String),

    /// An operator's action is risky, and goes ahead only when asked again with consent.
    #[error("{0}")]
    ConsentNeeded(String),

    /// An operator's action has a consequence that is not among those that were
    /// [accepted](ensue_model::Expected::accept). The preview lists all of the action's consequences.
    #[error("it would do more than was confirmed: {0}")]
    Unconfirmed(Box<ensue_model::Preview>),

    /// An import stopped part of the way through.
    #[error("line {line}: {cause}. Of the events before it: {stored} stored, {duplicates} already there")]
    #[non_exhaustive]
    Import {
        /// The first line that was not stored, counted from 1.
        line: u64,
        /// Why the import stopped.
        cause: String,
        /// How many events were stored before that line.
        stored: u64,
        /// How many events before that line were already in the log.
        duplicates: u64,
    },

    /// The database could not be opened.
    #[error("cannot open the database {database}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The database's URL, without its password.
        database: String,
        /// Why the database could not be opened.
        cause: String,
    },

    /// Ensue's tables are missing, or belong to another release.
    #[error("{0}")]
    Schema(String),

    /// A stored value does not fit the type that it was read as.
    #[error("{0}")]
    Decode(String),

    /// Another worker has taken over the lane, so this one may commit nothing.
    #[error("another worker has taken over")]
    LeaseLost,

    /// The database refused a statement, or went away.
    #[error("{}", explained(.0))]
    Database(sqlx::Error),

    /// Another service, such as a remote reducer or a sink, cannot be used now.
    #[error("{0}")]
    Unavailable(String),

    /// An export could not be written.
    #[error("{0}")]
    Io(std::io::Error),
}

/// Words a database error for users. A pool keeps trying to connect, and then reports its own time-out in place of the
/// cause, so that message lists the likely causes.
fn explained(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::PoolTimedOut => {
            "no connection to the database came in time; it is down or out of reach, or the whole pool is in use".to_owned()
        }
        // sqlx would add a line number in PostgreSQL's own source.
        sqlx::Error::Database(error) => format!("error returned from database: {}", error.message()),
        other => other.to_string(),
    }
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

impl Error {
    /// The error that a guard or a sync handler has refused the publish with, if it has the type `E`.
    pub fn handler_error<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let Self::Handler { failure, .. } = self else { return None };
        failure.downcast_ref().or_else(|| match failure.downcast_ref()? {
            DecisionError::Refused(refusal) => Some(refusal),
            DecisionError::Failed(_) => None,
        })
    }

    pub(crate) fn unavailable(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }

    /// Returns whether the same call may well work later, without anyone fixing anything.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Conflict(_) => true,
            Self::Database(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
            _ if self.is_read_only() => true,
            // These codes stand for connection trouble, a time-out, too many connections, and a server that is starting
            // or stopping.
            Self::Database(sqlx::Error::Database(error)) => postgres_code(&**error).is_some_and(|code| {
                code.starts_with("08") || code.starts_with("57") || matches!(code, "53300" | "25P03")
            }),
            _ => false,
        }
    }

    /// Returns whether a write was refused because its session, or the whole database, is read-only.
    pub(crate) fn is_read_only(&self) -> bool {
        const SQLITE_READONLY: i32 = 8;

        matches!(self, Self::Database(sqlx::Error::Database(error)) if postgres_code(&**error) == Some("25006") || sqlite_code(&**error) == Some(SQLITE_READONLY))
    }

    /// Returns whether the session's isolation level or one of its time-outs could have caused this error.
    pub(crate) fn may_come_from_settings(&self) -> bool {
        match self {
            Self::Conflict(_) => true,
            Self::Database(sqlx::Error::Database(error)) => is_cancelled(&**error),
            _ => false,
        }
    }

    /// Returns whether PostgreSQL met a value that does not fit its type, or that is too large for an index.
    pub(crate) fn is_unfit_data(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::Database(error)) if postgres_code(&**error).is_some_and(|code| code.starts_with("22") || code == "54000"))
    }

    /// Returns whether PostgreSQL refused to create a table or an index because its name is taken.
    pub(crate) fn is_duplicate_relation(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::Database(error)) if postgres_code(&**error) == Some("42P07"))
    }

    pub(crate) fn is_unique_violation(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::Database(error)) if error.is_unique_violation())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error() {
            Some(cause) if is_conflict(cause) => Self::Conflict(cause.message().to_owned()),
            Some(cause) if postgres_code(cause) == Some("EN002") => Self::LeaseLost,
            _ => Self::Database(error),
        }
    }
}
