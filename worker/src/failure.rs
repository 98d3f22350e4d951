use std::{
    any::Any,
    error::Error as StdError,
    fmt, iter,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use ensue_model::FailureClass;

use crate::{Error, error::is_conflict};

type Cause = Box<dyn StdError + Send + Sync>;

/// Why a handler or reducer could not finish an event.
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
    pub(crate) remedy: Remedy,
    pub(crate) answer: Option<Box<Answer>>,
    cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Spend an attempt, and wait at least this long, or longer if the backoff says so.
    Retry(Duration),
    /// Go to the journal at once.
    GiveUp,
    /// Run again after this long, at no cost in attempts.
    Later(Duration),
}

/// What a receiver said.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) excerpt: String,
}

impl Failure {
    /// A failure that no retry will cure. The event goes to the journal at once.
    pub fn permanent(cause: impl Into<Cause>) -> Self {
        Self::new(FailureClass::Error, cause).with(Remedy::GiveUp)
    }

    /// Asks to be called again after `delay`, without using an attempt. The run's writes are rolled back, and
    /// its key waits. A sync handler that asks this is deferred to the worker.
    pub fn later(delay: Duration) -> Self {
        Self::new(FailureClass::Error, "asked to be called later").with(Remedy::Later(delay))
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
        Self { class, remedy: Remedy::Retry(Duration::ZERO), answer: None, cause: cause.into() }
    }

    pub(crate) fn with(self, remedy: Remedy) -> Self {
        Self { remedy, ..self }
    }

    /// The delay, if this only asks for a later call.
    pub(crate) fn delay(&self) -> Option<Duration> {
        match self.remedy {
            Remedy::Later(delay) => Some(delay),
            Remedy::Retry(_) | Remedy::GiveUp => None,
        }
    }

    /// The same bytes will not decode any better next time.
    pub(crate) fn decode(cause: impl Into<Cause>) -> Self {
        Self::new(FailureClass::Decode, cause).with(Remedy::GiveUp)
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

    /// Whether the run lost a race for a lock, which is no fault of the event.
    pub(crate) fn is_conflict(&self) -> bool {
        self.chain().any(|cause| match cause.downcast_ref() {
            Some(error) => matches!(error, Error::Conflict(_)),
            None => cause.downcast_ref().is_some_and(is_conflict),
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
