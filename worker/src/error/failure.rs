use std::{
    any::Any,
    error::Error as StdError,
    fmt, iter,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use ensue_model::FailureClass;
use futures_util::FutureExt;

use super::{Error, is_cancelled, is_conflict, is_full_disk};
use crate::names::excerpt;

type Cause = Box<dyn StdError + Send + Sync>;

/// Why a handler, reducer, sink or transport could not finish an event.
///
/// Any error, and any string, converts into one that is retried, so `?` just works.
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
    /// No connection was made, so the message cannot be at fault.
    pub(crate) is_unreachable: bool,
    cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reaction {
    /// Spend an attempt, and wait at least this long, or longer if the backoff says so.
    Retry(Duration),
    /// As `Retry`, but wait no longer than the time that is left, and go to the journal when none is. The
    /// receiver works, and lacks only this message's own resource.
    RetryBriefly { at_least: Duration, left: Duration },
    /// Spend an attempt, but never the last: a whole batch failed, and the event may not be at fault.
    RetryAlone,
    /// Go to the journal at once.
    GiveUp,
    /// Run again after this long, at no cost in attempts.
    Later(Duration),
    /// Pause the observer, and run again when it is resumed.
    Pause,
}

/// What a receiver said.
#[derive(Debug, Clone)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) excerpt: String,
}

impl Failure {
    /// A failure that no retry will cure. The event goes to the journal at once.
    pub fn permanent(cause: impl Into<Cause>) -> Self {
        Self::new(FailureClass::Error, cause).with(Reaction::GiveUp)
    }

    /// Asks to be called again after `delay`, without using an attempt. The run's writes are rolled back, and
    /// its key waits. A sync handler that asks this is deferred to the worker.
    pub fn later(delay: Duration) -> Self {
        Self::new(FailureClass::Error, "asked to be called later").with(Reaction::Later(delay))
    }

    /// For a [`Transport`](crate::Transport) that could make no connection. It is retried, and a few in a row
    /// open the destination's breaker.
    pub fn unreachable(cause: impl Into<Cause>) -> Self {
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

    /// The error that this was made from, if it has that type.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }

    pub(crate) fn new(class: FailureClass, cause: impl Into<Cause>) -> Self {
        Self {
            class,
            reaction: Reaction::Retry(Duration::ZERO),
            answer: None,
            is_unreachable: false,
            cause: cause.into(),
        }
    }

    pub(crate) fn with(self, reaction: Reaction) -> Self {
        Self { reaction, ..self }
    }

    /// The delay, if this only asks for a later call.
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

    /// The same bytes will not decode any better next time.
    pub(crate) fn decode(cause: impl Into<Cause>) -> Self {
        Self::new(FailureClass::Decode, cause).with(Reaction::GiveUp)
    }

    pub(crate) fn invalid(cause: impl Into<Cause>) -> Self {
        Self::new(FailureClass::Invalid, cause).with(Reaction::GiveUp)
    }

    pub(crate) fn timeout(limit: Duration) -> Self {
        Self::new(FailureClass::Timeout, format!("no answer within {limit:?}"))
    }

    /// Whether any other message would have fared the same.
    pub(crate) fn is_general(&self) -> bool {
        self.is_unreachable || matches!(self.status(), Some(401 | 407 | 410 | 429 | 503))
    }

    /// Whether it is what a proxy answers to every message during a deploy, and also what a receiver answers to one.
    pub(crate) fn may_be_general(&self) -> bool {
        matches!(self.status(), Some(403 | 404 | 405 | 409))
    }

    /// The same failure for another message of a batch. Its cause becomes text.
    pub(crate) fn again(&self) -> Self {
        Self { answer: self.answer.clone(), cause: self.to_string().into(), ..*self }
    }

    pub(crate) fn reworded(self, text: String) -> Self {
        Self { cause: text.into(), ..self }
    }

    /// Its text with `#` for each word that has a digit, so that like failures read alike.
    pub(crate) fn masked(&self) -> String {
        let text = excerpt(&self.to_string(), 2000);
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

    /// Runs users' code, and turns its panic into a failure.
    pub(crate) fn catch<T>(code: impl FnOnce() -> Result<T, Self>) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| Err(Self::panic(payload)))
    }

    /// Runs a user's code for at most so long, and makes a failure of its panic.
    pub(crate) async fn guard(
        limit: Duration,
        code: impl Future<Output = Result<(), Self>>,
    ) -> Result<(), Self> {
        match tokio::time::timeout(limit, AssertUnwindSafe(code).catch_unwind()).await {
            Ok(outcome) => outcome.unwrap_or_else(|payload| Err(Self::panic(payload))),
            Err(_) => Err(Self::timeout(limit)),
        }
    }

    /// Whether the run lost a race for a lock, which is no fault of the event.
    pub(crate) fn is_conflict(&self) -> bool {
        self.chain().any(|cause| match cause.downcast_ref() {
            Some(error) => matches!(error, Error::Conflict(_)),
            None => cause.downcast_ref().is_some_and(is_conflict),
        })
    }

    /// Whether a database had no room for the run's writes, which is no fault of the event either.
    pub(crate) fn is_full_disk(&self) -> bool {
        self.chain().any(|cause| match cause.downcast_ref() {
            Some(Error::Database(error)) => is_full_disk(error),
            _ => cause.downcast_ref().is_some_and(is_full_disk),
        })
    }

    /// Whether PostgreSQL ended a statement, as it does at a time-out.
    pub(crate) fn is_cancelled_statement(&self) -> bool {
        self.chain().any(|cause| match cause.downcast_ref() {
            Some(Error::Database(error)) => is_cancelled(error),
            _ => cause.downcast_ref().is_some_and(is_cancelled),
        })
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn StdError + 'static)> {
        let first: &(dyn StdError + 'static) = &*self.cause;
        iter::successors(Some(first), |&cause| cause.source())
    }
}

impl<E: Into<Cause>> From<E> for Failure {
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
