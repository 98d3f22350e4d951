//! Enums whose variants are stored and shown as words. Each word is spelled once, for JSON, SQL and the screen alike.

use std::fmt;

/// The error from parsing a word that is not one of an enum's variants.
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

// This macro defines an enum with a word for each variant, and uses that word for serde, `Display` and `FromStr`. The
// word is matched as a `tt`, because utoipa does not see a `literal` fragment in `rename`.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every variant that this release has.
            pub const VARIANTS: &[Self] = &[$(Self::$variant),+];

            /// Returns the word as it is stored and shown.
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
        /// The handler runs inside the publisher's transaction.
        Sync = "sync",
        /// The handler runs on a worker, after the publisher has committed.
        Async = "async",
    }
}

vocabulary! {
    /// The kind of thing that a registered name refers to.
    #[non_exhaustive]
    Kind {
        /// An observer that calls the application's own code.
        Handler = "handler",
        /// An observer that folds events into models.
        Reducer = "reducer",
        /// An observer that delivers events to another service.
        Destination = "destination",
        /// A task that publishes a table's changes as events.
        Poller = "poller",
        /// A copy of a reducer's models that is kept outside its SQL collection.
        Sink = "sink",
        /// A route, queue or topic whose messages become events.
        Inbound = "inbound",
        /// An observer that sets and cancels a timer for each stream, which is called a timer rule.
        Timer = "timer",
        /// A task that publishes an event at the times of a cron expression.
        Schedule = "schedule",
    }
}

impl Kind {
    /// Returns what to call this kind in a sentence. That is its word, except that a timer rule is not a timer.
    pub const fn noun(self) -> &'static str {
        match self {
            Self::Timer => "timer rule",
            _ => self.as_str(),
        }
    }
}

vocabulary! {
    /// The role of a generation, which is one build of a reducer's collection.
    GenerationState {
        /// The application reads this generation.
        Hot = "hot",
        /// The generation is being built, or is built and waiting for a swap.
        Cold = "cold",
        /// A swap has replaced the generation. It is not updated, unless a rollback is catching it up.
        Retired = "retired",
    }
}

vocabulary! {
    /// What a swap would do to one key.
    Difference {
        /// A swap would give the key a model.
        Added = "added",
        /// A swap would remove the key's model.
        Removed = "removed",
        /// A swap would change the key's model.
        Changed = "changed",
        /// The effect of a swap is not known yet, because one generation is ahead of the other or has failed on an
        /// event.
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
        /// The attempt ran for longer than its timeout.
        Timeout = "timeout",
        /// The event's data, or a stored model, does not fit the type that the code expects.
        Decode = "decode",
        /// The whole process died, repeatedly, while this event ran.
        Crash = "crash",
        /// The receiver could not be reached.
        Network = "network",
        /// The receiver answered with something other than success.
        Refused = "refused",
        /// The message breaks a rule or does not fit a template, so it was not sent, or not stored.
        Invalid = "invalid",
        /// Only another release of the program wants the event. The message runs automatically when a worker of that
        /// release is back.
        Undeployed = "undeployed",
    }
}

vocabulary! {
    /// What an operator has done with failed messages.
    Remedy {
        /// The messages are run again.
        Retry = "retry",
        /// The messages are given up.
        Discard = "discard",
    }
}

vocabulary! {
    /// The state of an unfinished event in an observer's queue.
    MessageState {
        /// The event is yet to run.
        Waiting = "waiting",
        /// The event is being retried now, or has been running for over a second.
        Running = "running",
        /// The event is waiting for its next attempt.
        Retrying = "retrying",
        /// The event is held behind an unfinished earlier event of its key.
        Held = "held",
        /// The event is in the journal.
        Failed = "failed",
    }
}

impl MessageState {
    /// Every state, in the order that a message passes through them.
    pub const ALL: [Self; 5] = [Self::Waiting, Self::Running, Self::Retrying, Self::Held, Self::Failed];
}

vocabulary! {
    /// How far an observer has got with an event.
    #[non_exhaustive]
    Handling {
        /// The event is yet to run, or has been running for under a second.
        Waiting = "waiting",
        /// The event is being retried now, or has been running for over a second.
        Running = "running",
        /// The event is waiting for its next attempt.
        Retrying = "retrying",
        /// The event is held behind an unfinished earlier event of its key.
        Held = "held",
        /// The event is in the journal.
        Failed = "failed",
        /// The observer has finished the event.
        Done = "done",
        /// An operator has discarded the message.
        Discarded = "discarded",
        /// A reducer has skipped the event, because it has no key or no rule is for it.
        Skipped = "skipped",
        /// The observer has left the event out, because its condition is false or an upcast has changed the type.
        Filtered = "filtered",
        /// The event dates from before the observer existed or followed its type, and no backfill has covered it.
        Earlier = "earlier",
        /// All of the event's data has been erased, so the observer passes over it.
        Erased = "erased",
    }
}

vocabulary! {
    /// How much of an event has been erased.
    Erased {
        /// Some fields of the data have been erased. Observers still take the event.
        Fields = "fields",
        /// All of the data has been erased, and observers pass over the event.
        All = "all",
    }
}

vocabulary! {
    /// Why an inbound route refused a request.
    #[non_exhaustive]
    RefusalCause {
        /// The request's signature or token is missing or wrong, or a web page sent the request to an unsigned route.
        Unauthorized = "unauthorized",
        /// The request's signature is right, but the signature's time is too far from now.
        Stale = "stale",
        /// The request's body or headers are not a valid event.
        Unreadable = "unreadable",
        /// An event breaks a rule, or its key is not valid.
        Invalid = "invalid",
        /// The request's body is over the limit, either as sent or once decompressed.
        TooLarge = "too_large",
        /// The request's `Content-Encoding` is not supported.
        Encoding = "encoding",
        /// The request is not a `POST`.
        Method = "method",
        /// Too many requests were under way.
        Busy = "busy",
        /// The inbound source was paused.
        Paused = "paused",
        /// The database did not accept the write.
        NotStored = "not_stored",
        /// No route has the name that the request gave.
        UnknownRoute = "unknown_route",
    }
}
