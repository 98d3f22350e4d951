//! Why an expression cannot be read, or has no value for an event.

use std::fmt;

use crate::{limits::MAX_NESTING, names::excerpt};

/// How much of an expression an error quotes.
const MAX_QUOTED_BYTES: usize = 200;

/// A mistake in the source of an expression or a path.
#[derive(Debug, Clone)]
pub(crate) struct SyntaxError {
    /// Where the mistake is, in characters from 0.
    pub(crate) offset: usize,
    pub(crate) cause: String,
}

/// The reason why an expression has no value, or a change cannot be made. It never quotes the event's values, because
/// they may be personal data, and because the journal groups failures by their cause.
#[derive(Debug, Clone)]
pub(crate) struct EvaluationError {
    /// Whether a missing field is the cause.
    pub(crate) is_missing: bool,
    cause: String,
}

/// What is wrong with a value. It displays as the rest of a sentence whose subject is the expression or path at fault.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ValueFlaw {
    Missing,
    WrongKind {
        found: &'static str,
        wanted: &'static str,
    },
    Incomparable(&'static str, &'static str),
    /// A rule's `min` or `max` has met both a number and a text that is not a number.
    TextAmongNumbers,
    TooManyDigits,
    DivisionByZero,
    OutOfRange {
        most: usize,
    },
    Empty,
    UnknownZone,
    Unreadable,
    TooDeep,
    TooLarge {
        max_bytes: usize,
    },
    TooMuchWork {
        max_bytes: usize,
    },
    DocumentTooLarge {
        max_bytes: usize,
    },
    InsideScalar(&'static str),
    NoSuchItem,
    AlreadyExists,
}

impl SyntaxError {
    /// Makes an error for the place that is `byte` bytes into the source.
    pub(super) fn new(source: &str, byte: usize, cause: impl Into<String>) -> Self {
        Self { offset: source[..source.floor_char_boundary(byte)].chars().count(), cause: cause.into() }
    }
}

impl EvaluationError {
    #[cold]
    pub(super) fn new(subject: &dyn fmt::Display, flaw: ValueFlaw) -> Self {
        let cause = format!("`{}` {flaw}", excerpt(&subject.to_string(), MAX_QUOTED_BYTES));
        Self { is_missing: matches!(flaw, ValueFlaw::Missing), cause }
    }

    /// Adds what could be written instead, and what for.
    pub(super) fn suggest(mut self, purpose: &str, source: &dyn fmt::Display) -> Self {
        self.cause += &format!("; {purpose}, write `{}`", excerpt(&source.to_string(), MAX_QUOTED_BYTES));
        self
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (character {})", self.cause, self.offset + 1)
    }
}

impl fmt::Display for EvaluationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for SyntaxError {}

impl std::error::Error for EvaluationError {}

impl fmt::Display for ValueFlaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mib = |bytes: &usize| bytes / (1024 * 1024);
        match self {
            Self::Missing => f.write_str("is missing"),
            Self::WrongKind { found, wanted } => write!(f, "is {found}, not {wanted}"),
            Self::Incomparable(one, other) => write!(f, "cannot compare {one} with {other}"),
            Self::TextAmongNumbers => f.write_str("cannot compare text with a number"),
            Self::TooManyDigits => f.write_str("has too many digits for exact arithmetic"),
            Self::DivisionByZero => f.write_str("divides by zero"),
            Self::OutOfRange { most } => write!(f, "is not between 0 and {most}"),
            Self::Empty => f.write_str("is empty"),
            Self::UnknownZone => f.write_str("is not a time zone, such as Europe/Berlin"),
            Self::Unreadable => f.write_str("is not valid JSON in Unicode"),
            Self::TooDeep => write!(f, "is nested more than {MAX_NESTING} levels deep"),
            Self::TooLarge { max_bytes } => write!(f, "makes a value of over {} MiB", mib(max_bytes)),
            Self::TooMuchWork { max_bytes } => {
                write!(f, "brings the values that are handled to over {} MiB for one event", mib(max_bytes))
            }
            Self::DocumentTooLarge { max_bytes } => {
                write!(f, "makes the model or the data larger than {} MiB", mib(max_bytes))
            }
            Self::InsideScalar(found) => write!(f, "leads through {found}, not an object"),
            Self::NoSuchItem => f.write_str("leads to a list that has no such item"),
            Self::AlreadyExists => f.write_str("already exists, so no field can be renamed to it"),
        }
    }
}
