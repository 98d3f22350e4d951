//! The vocabularies. Each word is spelled once, for JSON, SQL and the screen alike.

use std::fmt;

/// A word that is not in the vocabulary it was read for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownWord {
    pub(crate) found: String,
    pub(crate) expected: &'static [&'static str],
}

impl fmt::Display for UnknownWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected one of {}, found `{}`", self.expected.join(", "), self.found)
    }
}

impl std::error::Error for UnknownWord {}

// The word is a `tt`, since utoipa does not see a `literal` fragment in `rename`.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word as it is stored and shown.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownWord;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownWord { found: word.to_owned(), expected: &[$($word),+] }),
                }
            }
        }
    };
}

pub(crate) use vocabulary;

vocabulary! {
    /// Where a handler runs.
    Mode {
        /// Inside the publisher's transaction.
        Sync = "sync",
        /// On a worker, after the publisher has committed.
        Async = "async",
    }
}

vocabulary! {
    /// What a registered name stands for.
    #[non_exhaustive]
    Kind {
        /// The application's own code.
        Handler = "handler",
        /// A fold of events into models.
        Reducer = "reducer",
        /// Another service that events are delivered to.
        Destination = "destination",
        /// A table whose changes become events.
        Poller = "poller",
        /// A place outside its SQL collection that a reducer's models are mirrored to.
        Sink = "sink",
        /// A route, queue or topic whose messages become events.
        Inbound = "inbound",
    }
}

impl Kind {
    /// Every kind that this release knows.
    pub const ALL: &[Self] =
        &[Self::Handler, Self::Reducer, Self::Destination, Self::Poller, Self::Sink, Self::Inbound];
}

vocabulary! {
    /// The part that one build of a reducer's collection plays.
    GenerationState {
        /// Read by the application.
        Hot = "hot",
        /// Being built, or built and waiting for a swap.
        Cold = "cold",
        /// Replaced by a swap, and not fed unless a rollback is catching it up.
        Retired = "retired",
    }
}

vocabulary! {
    /// What a swap would do to one key.
    Difference {
        /// Give it a model.
        Added = "added",
        /// Take its model away.
        Removed = "removed",
        /// Change its model.
        Changed = "changed",
        /// It is too early to say: one side is ahead, or has failed.
        Pending = "pending",
    }
}

vocabulary! {
    /// How an attempt went wrong.
    #[non_exhaustive]
    FailureClass {
        /// The code returned an error.
        Error = "error",
        /// The code panicked.
        Panic = "panic",
        /// The attempt outlasted its timeout.
        Timeout = "timeout",
        /// The event's data, or a stored model, does not fit the type that the code expects.
        Decode = "decode",
        /// The whole process died, repeatedly, while this event ran.
        Crash = "crash",
        /// The receiver could not be reached.
        Network = "network",
        /// The receiver answered, and not with success.
        Refused = "refused",
        /// The message breaks a rule or does not fit a template, so it was not sent, or not stored.
        Invalid = "invalid",
        /// Only another release of the program wants the event. It runs by itself when a worker of that one is back.
        Undeployed = "undeployed",
    }
}

vocabulary! {
    /// What an operator has done with failed messages.
    Remedy {
        /// Run them again.
        Retry = "retry",
        /// Give them up.
        Discard = "discard",
    }
}

vocabulary! {
    /// Where an unfinished event is in a queue.
    MessageState {
        /// Yet to run.
        Waiting = "waiting",
        /// Being retried now, or running for over a second.
        Running = "running",
        /// Waiting for its next attempt.
        Retrying = "retrying",
        /// Behind an unfinished earlier event of its key.
        Held = "held",
        /// In the journal.
        Failed = "failed",
    }
}

impl MessageState {
    /// In the order that a message passes through them.
    pub const ALL: [Self; 5] = [Self::Waiting, Self::Running, Self::Retrying, Self::Held, Self::Failed];
}

vocabulary! {
    /// How an event stands with an observer.
    #[non_exhaustive]
    Handling {
        /// Yet to run, or running for under a second.
        Waiting = "waiting",
        /// Being retried now, or running for over a second.
        Running = "running",
        /// Waiting for its next attempt.
        Retrying = "retrying",
        /// Behind an unfinished earlier event of its key.
        Held = "held",
        /// In the journal.
        Failed = "failed",
        /// Finished.
        Done = "done",
        /// Given up by an operator.
        Discarded = "discarded",
        /// Passed over by a reducer, because it has no key.
        Skipped = "skipped",
        /// Older than the observer, or than its interest in the type, and not covered by a backfill.
        Earlier = "earlier",
    }
}

vocabulary! {
    /// How far back a chart looks.
    #[non_exhaustive]
    Period {
        /// 60 stretches of a minute.
        Hour = "hour",
        /// 72 stretches of 20 minutes.
        Day = "day",
    }
}

impl Period {
    /// How many stretches it has.
    pub const fn stretches(self) -> i64 {
        match self {
            Self::Hour => 60,
            Self::Day => 72,
        }
    }

    /// How many minutes each lasts.
    pub const fn stretch_minutes(self) -> i64 {
        match self {
            Self::Hour => 1,
            Self::Day => 20,
        }
    }
}

vocabulary! {
    /// Why an inbound route refused a request.
    #[non_exhaustive]
    RefusalCause {
        /// Its signature or token is missing or wrong, or it came from a web page to an unsigned route.
        Unauthorized = "unauthorized",
        /// Its signature is right, and its time is too far from now.
        Stale = "stale",
        /// Its body or headers are not a valid event.
        Unreadable = "unreadable",
        /// An event breaks a rule, or its key is not valid.
        Invalid = "invalid",
        /// Its body is over the limit, as sent or once unpacked.
        TooLarge = "too_large",
        /// Its `Content-Encoding` is not supported.
        Encoding = "encoding",
        /// It is not a `POST`.
        Method = "method",
        /// Too many requests were under way.
        Busy = "busy",
        /// The source was paused.
        Paused = "paused",
        /// The database did not take it.
        NotStored = "not_stored",
        /// No route has that name.
        UnknownRoute = "unknown_route",
    }
}
