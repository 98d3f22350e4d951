//! Notices that a whole receiver is down, and then lets only a probe through now and then.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use ensue_model::FailureClass;

use crate::{
    Failure,
    error::failure::Reaction,
    runtime::{Message, Outcome},
};

/// It opens at this many failed connections in a row, or failing keys with no success between them.
const ENOUGH: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// What has happened since the receiver last showed that it works.
#[derive(Default)]
pub(super) struct Breaker {
    unreachable: usize,
    /// By hash. One bad message is only ever one of them.
    keys: HashSet<i64>,
    /// Whether the last failure would have met any message.
    is_general: bool,
    /// Whether that is beyond doubt. A receiver may well answer 429 or 503 for one key alone.
    is_certain: bool,
    open: Option<Open>,
}

struct Open {
    cause: String,
    pause: Duration,
    next_probe: Instant,
    /// The receiver has asked for no probe before this.
    asked_for: Instant,
    probes: u32,
}

impl Breaker {
    pub(super) fn note(&mut self, message: &Message, outcome: &Outcome, now: Instant) {
        match outcome {
            Outcome::Failed(failure, _) => match failure.reaction {
                Reaction::Retry(at_least) => self.note_failure(message, failure, at_least, now),
                // Time enough for the pause to reach the lane.
                Reaction::Pause => self.note_failure(message, failure, LONGEST_PAUSE, now),
                Reaction::GiveUp if failure.class == FailureClass::Refused => *self = Self::default(),
                Reaction::RetryBriefly { .. } => *self = Self::default(),
                Reaction::GiveUp | Reaction::RetryAlone | Reaction::Later(_) => {}
            },
            Outcome::Done | Outcome::Receipted => *self = Self::default(),
            Outcome::Skipped | Outcome::Undeployed { .. } | Outcome::Behind => {}
        }
    }

    /// Whether anything has failed since the last success.
    pub(super) fn suspects(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(super) fn is_general(&self) -> bool {
        self.is_general
    }

    pub(super) fn is_certain(&self) -> bool {
        self.is_certain
    }

    /// Every other probe is the newest key's, since the oldest may be the first of many bad messages.
    pub(super) fn probes_newest(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.probes.is_multiple_of(2))
    }

    /// Set while it is open.
    pub(super) fn next_probe(&self) -> Option<Instant> {
        self.open.as_ref().map(|open| open.next_probe)
    }

    pub(super) fn probe_soon(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|open| open.next_probe = open.asked_for.max(now));
    }

    /// An operator who resumes it means now, whatever the receiver has asked.
    pub(super) fn note_pause(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|open| (open.next_probe, open.asked_for) = (now, now));
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.open.as_ref().map(|open| format!("it is down, so messages wait: {}", open.cause))
    }

    fn note_failure(&mut self, message: &Message, failure: &Failure, at_least: Duration, now: Instant) {
        self.unreachable += usize::from(failure.is_unreachable);
        self.is_general = failure.is_general();
        self.is_certain = self.is_general && !matches!(failure.status(), Some(429 | 503));
        if self.keys.len() < ENOUGH {
            self.keys.insert(message.hash());
        }
        if self.unreachable.max(self.keys.len()) < ENOUGH && failure.reaction != Reaction::Pause {
            return;
        }
        let (pause, not_before, probes) = match &self.open {
            None => (FIRST_PAUSE, now, 0),
            // It was under way when the breaker opened, and so was no probe.
            Some(open) if now < open.next_probe => (open.pause, open.next_probe, open.probes),
            Some(open) => ((open.pause * 2).min(LONGEST_PAUSE), now, open.probes + 1),
        };
        let asked = if self.is_general { at_least } else { Duration::ZERO };
        let asked_for = (now + asked).max(self.open.as_ref().map_or(now, |open| open.asked_for));
        let next_probe = not_before.max(now + pause).max(asked_for);
        self.open = Some(Open { cause: failure.to_string(), pause, next_probe, asked_for, probes });
    }
}
