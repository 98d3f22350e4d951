//! A lane's circuit breaker. It opens when the whole receiver seems to be down, and the lane then sends only one
//! message at a time, as a probe, with a growing pause between probes. The first sign that the receiver works closes
//! it.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use ensue_model::FailureClass;

use crate::{
    Failure,
    error::failure::Reaction,
    runtime::{BreakerPolicy, Message, RunOutcome},
};

/// The breaker opens after this many failed connections, or failures of this many keys, with no success between them.
const FAILURES_TO_OPEN: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The failures since the receiver last showed that it works.
#[derive(Default)]
pub(super) struct Breaker {
    /// How many connections have failed.
    unreachable: usize,
    /// The hashes of the keys that have failed. A bad message counts once, however often it is retried.
    keys: HashSet<i64>,
    /// Whether the last failure is of a sort that any message would have met, such as a refused connection or a 503.
    is_general: bool,
    /// Whether the last failure is certainly the receiver's. A 429 or a 503 is not, since a receiver may give it for
    /// one key.
    is_certain: bool,
    open: Option<OpenBreaker>,
}

/// The state of an open breaker.
struct OpenBreaker {
    cause: String,
    /// The current pause between probes. It doubles with each probe that fails.
    pause: Duration,
    next_probe: Instant,
    /// The earliest time for a probe that the receiver has asked for, as with `Retry-After`.
    earliest_allowed: Instant,
    /// How many probes have failed.
    probes: u32,
}

/// Which of the messages that could run is sent as a probe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProbeChoice {
    Newest,
    Oldest,
}

impl ProbeChoice {
    /// Ranks a queued message as a probe, and the lowest rank is sent. Attempts count first, so that messages take turns.
    pub(super) fn rank(self, attempts: u32, position: i64) -> (u32, i64) {
        (attempts, if self == Self::Newest { -position } else { position })
    }
}

impl Breaker {
    /// Takes account of the outcome of one message, as far as the policy makes it a sign of an outage.
    pub(super) fn note_under(
        &mut self,
        policy: BreakerPolicy,
        message: &Message,
        outcome: &RunOutcome,
        now: Instant,
    ) {
        match outcome {
            RunOutcome::Failed(failure, _)
                if policy == BreakerPolicy::OnUnreachable
                    && !failure.is_unreachable
                    && failure.delay().is_none() =>
            {
                // A service that was refusing connections may have begun to hang, so a time-out ends no outage. Nor does
                // an event that never reached the function. Any other failure shows that the run got past the service, or
                // did not need it.
                match failure.class {
                    FailureClass::Decode | FailureClass::Invalid => {}
                    FailureClass::Timeout if self.open.is_some() => {
                        self.note_failure(message, failure, Duration::ZERO, now)
                    }
                    _ => *self = Self::default(),
                }
            }
            _ => self.note(message, outcome, now),
        }
    }

    /// Takes account of the outcome of one message.
    fn note(&mut self, message: &Message, outcome: &RunOutcome, now: Instant) {
        match outcome {
            RunOutcome::Failed(failure, _) => match failure.reaction {
                Reaction::Retry(at_least) => self.note_failure(message, failure, at_least, now),
                // The observer is being paused. The longest pause gives that order time to reach the lane before a
                // probe.
                Reaction::Pause => self.note_failure(message, failure, LONGEST_PAUSE, now),
                // A receiver that refuses one message for a reason of its own has shown that it works.
                Reaction::GiveUp if failure.class == FailureClass::Refused => *self = Self::default(),
                Reaction::RetryBriefly { .. } => *self = Self::default(),
                Reaction::GiveUp | Reaction::RetryAlone | Reaction::Later(_) => {}
            },
            RunOutcome::Done | RunOutcome::Receipted => *self = Self::default(),
            RunOutcome::Skipped | RunOutcome::Erased | RunOutcome::Undeployed { .. } | RunOutcome::NotRun => {
            }
        }
    }

    /// Whether anything has failed since the last success.
    pub(super) fn has_failures(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(super) fn is_general(&self) -> bool {
        self.is_general
    }

    pub(super) fn is_certain(&self) -> bool {
        self.is_certain
    }

    /// Which message the next probe should send, if the breaker is open. Probes alternate between the newest and the
    /// oldest, because the oldest may be the first of many bad messages.
    pub(super) fn probe_choice(&self) -> Option<ProbeChoice> {
        let is_even = self.open.as_ref()?.probes.is_multiple_of(2);
        Some(if is_even { ProbeChoice::Newest } else { ProbeChoice::Oldest })
    }

    /// When the next probe is due. It is `None` while the breaker is closed.
    pub(super) fn next_probe(&self) -> Option<Instant> {
        self.open.as_ref().map(|open| open.next_probe)
    }

    /// Makes the next probe due as early as the receiver allows. The driver calls this after an operator's action.
    pub(super) fn probe_soon(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|open| open.next_probe = open.earliest_allowed.max(now));
    }

    /// Makes a probe due as soon as a paused observer is resumed, even if the receiver has asked for a longer wait.
    pub(super) fn note_pause(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|open| (open.next_probe, open.earliest_allowed) = (now, now));
    }

    /// The text that the lane's status shows while the breaker is open.
    pub(super) fn trouble(&self, policy: BreakerPolicy) -> Option<String> {
        let what = if policy == BreakerPolicy::OnUnreachable { "what it depends on" } else { "it" };
        self.open.as_ref().map(|open| format!("{what} is down, so messages wait: {}", open.cause))
    }

    fn note_failure(&mut self, message: &Message, failure: &Failure, at_least: Duration, now: Instant) {
        self.unreachable += usize::from(failure.is_unreachable);
        self.is_general = failure.affects_all_messages();
        self.is_certain = self.is_general && !matches!(failure.status(), Some(429 | 503));
        if self.keys.len() < FAILURES_TO_OPEN {
            self.keys.insert(message.hash());
        }
        if self.unreachable.max(self.keys.len()) < FAILURES_TO_OPEN && failure.reaction != Reaction::Pause {
            return;
        }
        let (pause, not_before, probes) = match &self.open {
            None => (FIRST_PAUSE, now, 0),
            // This run was already under way when the breaker opened, so it does not count as a probe.
            Some(open) if now < open.next_probe => (open.pause, open.next_probe, open.probes),
            Some(open) => ((open.pause * 2).min(LONGEST_PAUSE), now, open.probes + 1),
        };
        let asked_wait = if self.is_general { at_least } else { Duration::ZERO };
        let earliest_allowed =
            (now + asked_wait).max(self.open.as_ref().map_or(now, |open| open.earliest_allowed));
        let next_probe = not_before.max(now + pause).max(earliest_allowed);
        self.open =
            Some(OpenBreaker { cause: failure.to_string(), pause, next_probe, earliest_allowed, probes });
    }
}
