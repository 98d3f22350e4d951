//! What can go wrong: in a call to Ensue, and in a run of an event.

mod deferral;
pub(crate) mod failure;
mod mistake;
mod wiring;

use crate::names::MAX_DEPTH;
pub use deferral::DeferralReason;
pub use failure::Failure;
pub(crate) use mistake::Mistake;
pub use wiring::{WiringError, WiringSubject};

/// A result whose error is Ensue's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in a call to Ensue. Each message is whole: it includes its cause.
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
        /// The version that it has.
        actual: i64,
    },

    /// The transaction met another one: a deadlock, a serialization failure, or a lock that did not come.
    /// Roll back and run it again.
    #[error("the transaction ran into another, so roll it back and try again ({0})")]
    Conflict(String),

    /// A sync handler failed, so nothing of the publish remains.
    #[error("handler `{handler}` failed, so the event was not published: {failure}")]
    #[non_exhaustive]
    Handler {
        /// The handler's name.
        handler: String,
        /// What it returned.
        failure: Failure,
    },

    /// A sync handler could not run inline, and the caller asked for an error in that case.
    #[error("handler `{handler}` cannot run inline, so the event was not published: {reason}")]
    #[non_exhaustive]
    Deferred {
        /// The handler's name.
        handler: String,
        /// What stood in the way.
        reason: DeferralReason,
    },

    /// Sync handlers kept publishing events for one another.
    #[error(
        "sync handlers published events more than {MAX_DEPTH} deep, up to `{event_type}` for `{handler}`; \
         break the loop, or make one of them async"
    )]
    #[non_exhaustive]
    TooDeep {
        /// The handler that would have run next.
        handler: String,
        /// The event that it would have run on.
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
    #[error("the event is not stored: its transaction is still open, or was rolled back")]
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
        /// The name asked for.
        name: String,
        /// The registered name most like it.
        nearest: Option<String>,
    },

    /// There is no such message, operation, event, generation or key.
    #[error("{0}")]
    NotFound(String),

    /// A filter, a key or a rate could never be right, however things stand.
    #[error("{0}")]
    InvalidArgument(String),

    /// An operator's action makes no sense as things stand.
    #[error("{0}")]
    Refused(String),

    /// An operator's action is risky, and goes ahead only when asked again with consent.
    #[error("{0}")]
    ConsentNeeded(String),

    /// An operator's action has a consequence that is not among those that were
    /// [accepted](ensue_model::Expected::accept). The preview lists all that it has.
    #[error("it would do more than was confirmed: {0}")]
    Unconfirmed(Box<ensue_model::Preview>),

    /// An import stopped part of the way through.
    #[error("line {line}: {cause}. Of the events before it: {stored} stored, {duplicates} already there")]
    #[non_exhaustive]
    Import {
        /// The first line that was not stored, counted from 1.
        line: u64,
        /// What is wrong.
        cause: String,
        /// Events stored before it.
        stored: u64,
        /// Events before it that were already in the log.
        duplicates: u64,
    },

    /// The database could not be opened.
    #[error("cannot open the database {database}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// Which one, without its password.
        database: String,
        /// Why not.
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

/// A pool keeps trying to connect, and then tells of its time-out in place of the cause.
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
    pub(crate) fn unavailable(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }

    /// Whether the same call may well work later, with nothing fixed.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Conflict(_) => true,
            Self::Database(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
            _ if self.is_read_only() => true,
            // Connection trouble, too many connections, a time-out, and a server that is starting or stopping.
            Self::Database(error) => postgres_code(error).is_some_and(|code| {
                code.starts_with("08") || code.starts_with("57") || matches!(code, "53300" | "25P03")
            }),
            _ => false,
        }
    }

    /// Whether a write was refused because its session, or the whole database, is read-only.
    pub(crate) fn is_read_only(&self) -> bool {
        const SQLITE_READONLY: i32 = 8;

        matches!(self, Self::Database(error) if postgres_code(error) == Some("25006") || sqlite_code(error) == Some(SQLITE_READONLY))
    }

    /// Whether the session's isolation level or one of its time-outs could have caused it.
    pub(crate) fn may_come_from_settings(&self) -> bool {
        match self {
            Self::Conflict(_) => true,
            Self::Database(error) => is_cancelled(error),
            _ => false,
        }
    }

    /// Whether PostgreSQL met a value that does not fit its type, or an index.
    pub(crate) fn is_unfit_data(&self) -> bool {
        matches!(self, Self::Database(error) if postgres_code(error).is_some_and(|code| code.starts_with("22") || code == "54000"))
    }

    /// Whether PostgreSQL already has a table or an index of that name.
    pub(crate) fn is_duplicate_relation(&self) -> bool {
        matches!(self, Self::Database(error) if postgres_code(error) == Some("42P07"))
    }

    pub(crate) fn is_unique_violation(&self) -> bool {
        matches!(self, Self::Database(sqlx::Error::Database(error)) if error.is_unique_violation())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error() {
            Some(cause) if is_conflict(&error) => Self::Conflict(cause.message().to_owned()),
            Some(_) if postgres_code(&error) == Some("EN002") => Self::LeaseLost,
            _ => Self::Database(error),
        }
    }
}

pub(crate) fn is_conflict(error: &sqlx::Error) -> bool {
    const SQLITE_BUSY: i32 = 5;
    const SQLITE_LOCKED: i32 = 6;

    // A serialization failure, a deadlock, a lock time-out.
    matches!(postgres_code(error), Some("40001" | "40P01" | "55P03"))
        || matches!(sqlite_code(error), Some(SQLITE_BUSY | SQLITE_LOCKED))
}

pub(crate) fn is_cancelled(error: &sqlx::Error) -> bool {
    postgres_code(error) == Some("57014")
}

pub(crate) fn is_full_disk(error: &sqlx::Error) -> bool {
    const SQLITE_FULL: i32 = 13;

    postgres_code(error) == Some("53100") || sqlite_code(error) == Some(SQLITE_FULL)
}

fn postgres_code(error: &sqlx::Error) -> Option<&str> {
    Some(error.as_database_error()?.try_downcast_ref::<sqlx::postgres::PgDatabaseError>()?.code())
}

fn sqlite_code(error: &sqlx::Error) -> Option<i32> {
    let error = error.as_database_error()?;
    error.try_downcast_ref::<sqlx::sqlite::SqliteError>()?;
    // The low byte of an extended code is its primary code.
    Some(error.code()?.parse::<i32>().ok()? & 0xff)
}
