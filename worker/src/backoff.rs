//! Decides whether a failed event is retried, and how long it waits first.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Failure, error::failure::Reaction};

const DEFAULT_RETRIES: u32 = 8;
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// The wait at which the default backoff stops doubling.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// When a [`Reaction::RetryBriefly`] has less time left than this, the attempt that has just failed is the last.
const SHORTEST_LAST_WAIT: Duration = Duration::from_secs(1);

/// How long a failed event waits for its next attempt.
///
/// The default doubles from 3 seconds up to an hour.
#[derive(Clone)]
pub struct Backoff(Waits);

type WaitFn = dyn Fn(u32, &Failure) -> Option<Duration> + Send + Sync;

#[derive(Clone)]
enum Waits {
    Fixed(Duration),
    Exponential { first: Duration, cap: Duration },
    List(Vec<Duration>),
    Custom(Arc<WaitFn>),
}

impl Backoff {
    /// Waits for the same time before every retry.
    pub fn fixed(wait: Duration) -> Self {
        Self(Waits::Fixed(wait))
    }

    /// Doubles the wait from `first` up to `cap`. Each wait is cut by up to a quarter at random, so that events that
    /// failed together do not all come back together.
    pub fn exponential(first: Duration, cap: Duration) -> Self {
        Self(Waits::Exponential { first, cap })
    }

    /// Retries once after each of these waits. If more retries are asked for, the last wait repeats.
    pub fn list(waits: impl IntoIterator<Item = Duration>) -> Self {
        Self(Waits::List(waits.into_iter().collect()))
    }

    /// Asks your own function for each wait. The function gets the number of the attempt that failed, counted from 1,
    /// and its failure. If it returns `None`, the event goes to the journal. Unless a number of retries is set, the
    /// only other way to the journal is a permanent failure.
    pub fn custom(choose: impl Fn(u32, &Failure) -> Option<Duration> + Send + Sync + 'static) -> Self {
        Self(Waits::Custom(Arc::new(choose)))
    }

    pub(crate) fn is_default(&self) -> bool {
        matches!(self.0, Waits::Exponential { first: FIRST_WAIT, cap: LONGEST_WAIT })
    }

    fn wait(&self, attempt: u32, failure: &Failure) -> Option<Duration> {
        let earlier = attempt.saturating_sub(1);
        match &self.0 {
            Waits::Fixed(wait) => Some(*wait),
            Waits::Exponential { first, cap } => {
                let doubled = first.as_secs_f64() * 2f64.powi(earlier.min(1000) as i32);
                let wait = Duration::try_from_secs_f64(doubled).unwrap_or(*cap).min(*cap);
                Some(wait - (wait / 4).mul_f64(fastrand::f64()))
            }
            Waits::List(waits) => waits.get(earlier as usize).or(waits.last()).copied(),
            Waits::Custom(choose) => Failure::catch(|| Ok(choose(attempt, failure))).ok()?,
        }
    }

    fn default_retries(&self) -> u32 {
        match &self.0 {
            Waits::Fixed(_) | Waits::Exponential { .. } => DEFAULT_RETRIES,
            Waits::List(waits) => u32::try_from(waits.len()).unwrap_or(u32::MAX),
            Waits::Custom(_) => u32::MAX,
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::exponential(FIRST_WAIT, LONGEST_WAIT)
    }
}

impl fmt::Debug for Backoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backoff").finish_non_exhaustive()
    }
}

/// An observer's settings for retries. If `retries` is `None`, the kind of backoff decides how many there are.
#[derive(Debug, Clone, Default)]
pub(crate) struct RetryPolicy {
    pub(crate) retries: Option<u32>,
    pub(crate) backoff: Backoff,
}

impl RetryPolicy {
    /// Returns how long to wait after this failed attempt, or `None` if the event goes to the journal.
    pub(crate) fn wait(&self, attempt: u32, failure: &Failure) -> Option<Duration> {
        match failure.reaction {
            Reaction::GiveUp => None,
            Reaction::Later(delay) => Some(delay),
            Reaction::RetryAlone => Some(self.backoff.wait(attempt, failure).unwrap_or_default()),
            Reaction::Pause => Some(Duration::ZERO),
            _ if attempt > self.retries.unwrap_or(self.backoff.default_retries()) => None,
            Reaction::RetryBriefly { left, .. } if left < SHORTEST_LAST_WAIT => None,
            Reaction::RetryBriefly { at_least, left } => {
                Some(self.backoff.wait(attempt, failure)?.max(at_least).min(left))
            }
            Reaction::Retry(at_least) => Some(self.backoff.wait(attempt, failure)?.max(at_least)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn waits(retries: Option<u32>, backoff: Backoff) -> Vec<u64> {
        let policy = RetryPolicy { retries, backoff };
        (1..100).map_while(|attempt| policy.wait(attempt, &"no".into())).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn each_policy_gives_its_waits_and_then_gives_up() {
        assert_eq!(waits(None, Backoff::fixed(SECOND)), [1; 8]);
        assert_eq!(waits(Some(0), Backoff::fixed(SECOND)), [0; 0]);
        assert_eq!(waits(None, Backoff::list([SECOND, SECOND * 5])), [1, 5]);
        assert_eq!(waits(Some(4), Backoff::list([SECOND, SECOND * 5])), [1, 5, 5, 5]);
        assert_eq!(waits(Some(4), Backoff::list([])), [0; 0]);
        assert_eq!(waits(None, Backoff::custom(|n, _| (n < 12).then_some(SECOND * n))).len(), 11);
        assert_eq!(waits(None, Backoff::custom(|_, _| panic!("a bug in the policy"))), [0; 0]);
    }

    #[test]
    fn exponential_waits_double_and_stay_within_the_cap() {
        let backoff = Backoff::exponential(SECOND * 4, SECOND * 400);
        for (attempt, most) in [(1, 4), (2, 8), (5, 64), (31, 400), (64, 400), (10_000, 400), (u32::MAX, 400)]
        {
            let wait = backoff.wait(attempt, &"no".into()).unwrap();
            assert!((SECOND * most * 3 / 4..=SECOND * most).contains(&wait), "{attempt}: {wait:?}");
        }
    }
}
