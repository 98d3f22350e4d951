//! The error that a run of an event ends with, and how the observer should react to it.

use std::{
    any::Any,
    error::Error as StdError,
    fmt, iter,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use ensue_model::FailureClass;
use futures_util::FutureExt;
use sqlx::error::DatabaseError;

use crate::{
    error::{
        Error,
        codes::{is_cancelled, is_conflict, is_full_disk},
    },
    names::excerpt,
};

const MAX_TEXT_BYTES: usize = 2000;

type FailureCause = Box<dyn StdError + Send + Sync>;

/// Why a handler, reducer, sink or transport could not finish an event.
///
/// Any error, and any string, converts into a failure that is retried, so you can use `?`.
///
/// ```
/// # use ensue::Failure;
/// fn parse(quantity: &str) -> Result<u32, Failure> {
///     match quantity.parse()? {
///         0 => Err(Failure::permanent("an order of nothing")),
///         quantity => Ok(quantity),
///     }
/// }
/// # assert!(parse("0").is_err());
/// ```
#[derive(Debug)]
pub struct Failure {
    pub(crate) class: FailureClass,
    pub(crate) reaction: Reaction,
    pub(crate) answer: Option<Box<Answer>>,
    /// Whether no connection could be made, in which case the message cannot be at fault.
    pub(crate) is_unreachable: bool,
    /// The race that a publish of the run has lost, if any. The handler's own error may hide that cause.
    pub(crate) lost_race: Option<LostRace>,
    /// Where a client's code has failed, in its language's own words.
    pub(crate) backtrace: Option<Box<str>>,
    cause: FailureCause,
}

/// What a run has lost a race for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LostRace {
    Lock,
    Version,
}

/// What a failure asks the observer to do with the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reaction {
    /// Spend an attempt, and wait at least this long, or longer if the backoff says so.
    Retry(Duration),
    /// Retry as for `Retry`, but wait no longer than the time that is `left`, and go to the journal when that has run
    /// out. This is for a receiver that works, and lacks only the resource at this message's own URL.
    RetryBriefly { at_least: Duration, left: Duration },
    /// Spend an attempt, but do not go to the journal even if it was the last. A whole batch has failed, and this event
    /// may not be at fault.
    RetryAlone,
    /// Go to the journal at once.
    GiveUp,
    /// Run again after this long, at no cost in attempts.
    Later(Duration),
    /// Pause the observer, and run again when the observer is resumed.
    Pause,
}

/// The status of a receiver's HTTP response, and the start of its body.
#[derive(Debug, Clone)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) excerpt: String,
}

impl Failure {
    /// Makes a failure that no retry will fix. The event goes to the journal at once.
    pub fn permanent(cause: impl Into<FailureCause>) -> Self {
        Self::new(FailureClass::Error, cause).with(Reaction::GiveUp)
    }

    /// Asks to be called again after `delay`, without using an attempt. The run's writes are rolled back, and
    /// its key waits. A sync handler that asks this is deferred to the worker.
    pub fn later(delay: Duration) -> Self {
        Self::new(FailureClass::Error, "asked to be called later").with(Reaction::Later(delay))
    }

    /// Makes the failure for a handler or a [`Transport`](crate::Transport) that cannot reach a service which it depends
    /// on. The event is retried. A few such failures in a row open the observer's breaker, so that its events wait
    /// while one at a time probes the service.
    pub fn unreachable(cause: impl Into<FailureCause>) -> Self {
        Self { is_unreachable: true, ..Self::new(FailureClass::Network, cause) }
    }

    /// The receiver's HTTP status, if it answered.
    pub fn status(&self) -> Option<u16> {
        self.answer.as_ref().map(|answer| answer.status)
    }

    /// How the attempt went wrong.
    pub fn class(&self) -> FailureClass {
        self.class
    }

    /// The error that this failure was made from, if that error has the type `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }

    pub(crate) fn new(class: FailureClass, cause: impl Into<FailureCause>) -> Self {
        Self {
            class,
            reaction: Reaction::Retry(Duration::ZERO),
            answer: None,
            is_unreachable: false,
            lost_race: None,
            backtrace: None,
            cause: cause.into(),
        }
    }

    pub(crate) fn with(self, reaction: Reaction) -> Self {
        Self { reaction, ..self }
    }

    /// Returns the delay, if this failure only asks for a later call.
    pub(crate) fn delay(&self) -> Option<Duration> {
        match self.reaction {
            Reaction::Later(delay) => Some(delay),
            Reaction::Retry(_)
            | Reaction::RetryBriefly { .. }
            | Reaction::RetryAlone
            | Reaction::GiveUp
            | Reaction::Pause => None,
        }
    }

    /// Makes the failure for data that does not decode. It is permanent, since the same bytes would fail again.
    pub(crate) fn decode(cause: impl Into<FailureCause>) -> Self {
        Self::new(FailureClass::Decode, cause).with(Reaction::GiveUp)
    }

    pub(crate) fn invalid(cause: impl Into<FailureCause>) -> Self {
        Self::new(FailureClass::Invalid, cause).with(Reaction::GiveUp)
    }

    pub(crate) fn timeout(limit: Duration) -> Self {
        Self::new(FailureClass::Timeout, format!("no answer within {limit:?}"))
    }

    /// Returns whether any other message would have failed in the same way.
    pub(crate) fn affects_all_messages(&self) -> bool {
        self.is_unreachable || matches!(self.status(), Some(401 | 407 | 410 | 429 | 503))
    }

    /// Returns whether the status is ambiguous. A proxy gives it for every message during a deploy, but a receiver may
    /// also give it for a single message.
    pub(crate) fn may_affect_all_messages(&self) -> bool {
        matches!(self.status(), Some(403 | 404 | 405 | 409))
    }

    /// Copies the failure for another message of the same batch. The copy keeps only the text of the cause.
    pub(crate) fn copy_for_batch(&self) -> Self {
        Self {
            answer: self.answer.clone(),
            backtrace: self.backtrace.clone(),
            cause: self.to_string().into(),
            ..*self
        }
    }

    /// Returns as much of the failure's text as is stored or shown.
    pub(crate) fn excerpt(&self) -> String {
        excerpt(&self.to_string(), MAX_TEXT_BYTES)
    }

    pub(crate) fn reworded(self, text: String) -> Self {
        Self { cause: text.into(), ..self }
    }

    /// Returns the failure's text with `#` for each word that has a digit, so that failures which differ only in ids
    /// and numbers have the same text. The text of a failure that has a receiver's answer is not masked.
    pub(crate) fn masked(&self) -> String {
        let text = self.excerpt();
        if self.answer.is_some() {
            return text;
        }
        let is_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        let pieces = text.split_inclusive(|c| !is_word(c)).map(|piece| {
            let word = piece.trim_end_matches(|c| !is_word(c)).trim_end_matches('.');
            if word.contains(|c: char| c.is_ascii_digit()) {
                piece.replacen(word, "#", 1)
            } else {
                piece.to_owned()
            }
        });
        excerpt(&pieces.collect::<String>(), 300)
    }

    pub(crate) fn panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(FailureClass::Panic, format!("panicked: {text}"))
    }

    /// Runs a user's code, and turns its panic into a failure.
    pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| Err(Self::panic(payload)))
    }

    /// Runs a user's async code for at most `limit`, and turns its time-out or its panic into a failure.
    pub(crate) async fn catch_with_timeout(
        limit: Duration,
        code: impl Future<Output = Result<(), Self>>,
    ) -> Result<(), Self> {
        match tokio::time::timeout(limit, AssertUnwindSafe(code).catch_unwind()).await {
            Ok(outcome) => outcome.unwrap_or_else(|payload| Err(Self::panic(payload))),
            Err(_) => Err(Self::timeout(limit)),
        }
    }

    /// Returns whether the run lost a race for a lock, which is no fault of the event.
    pub(crate) fn is_conflict(&self) -> bool {
        self.lost_race == Some(LostRace::Lock)
            || self.chain().any(|cause| matches!(cause.downcast_ref(), Some(Error::Conflict(_))))
            || self.database_errors().any(is_conflict)
    }

    /// Returns whether the run published with an expected version that another writer had made out of date.
    pub(crate) fn is_wrong_version(&self) -> bool {
        self.lost_race == Some(LostRace::Version)
            || self.reaction != Reaction::GiveUp
                && self.chain().any(|cause| matches!(cause.downcast_ref(), Some(Error::WrongVersion { .. })))
    }

    /// Returns whether a database had no room for the run's writes, which is no fault of the event.
    pub(crate) fn is_full_disk(&self) -> bool {
        self.database_errors().any(is_full_disk)
    }

    /// Returns whether PostgreSQL cancelled a statement, as it does at a time-out.
    pub(crate) fn is_cancelled_statement(&self) -> bool {
        self.database_errors().any(is_cancelled)
    }

    /// Returns the databases' own errors among the causes. An application's error that is transparent hides the
    /// `sqlx::Error` in it, but not that one's source.
    fn database_errors(&self) -> impl Iterator<Item = &dyn DatabaseError> {
        self.chain().filter_map(|cause| match cause.downcast_ref() {
            Some(Error::Database(error)) => error.as_database_error(),
            _ => cause.downcast_ref::<Box<dyn DatabaseError>>().map(|error| &**error),
        })
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.cause;
        iter::successors(Some(first), |&cause| cause.source())
    }
}

impl<E: Into<FailureCause>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::new(FailureClass::Error, cause)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.cause.to_string();
        // Some errors repeat their source in their own message, and some leave it out.
        for source in self.chain().skip(1).map(ToString::to_string) {
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_numbers_are_masked_and_words_are_not() {
        let failure = Failure::from("order-42 of `01a2aec0-98aa-7797` is 12.50 over. Née: x9, see §3.");
        assert_eq!(failure.masked(), "# of `#` is # over. Née: #, see §#.");
    }
}
