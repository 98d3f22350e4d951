//! Limits guesses at a password.

use std::{
    collections::VecDeque,
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Digest, digest};

/// How long a failed attempt counts towards the limits.
const WINDOW: Duration = Duration::from_mins(5);
/// The most attempts at one name from one address within the window.
const MOST_FROM_ONE_ADDRESS: usize = 5;
/// The most attempts at one name from all addresses together. It is higher than the limit for one address, so that a
/// guesser at one address cannot lock the user out at another.
const MOST_FROM_ALL_ADDRESSES: usize = 50;

/// The recent sign-in attempts that have not succeeded, oldest first. The list needs no cap, because each attempt costs
/// a slow password hash, which bounds how many fit in the window.
#[derive(Default)]
pub(super) struct SignInAttempts(Mutex<VecDeque<SignInAttempt>>);

struct SignInAttempt {
    name: Digest,
    from: Option<IpAddr>,
    at: Instant,
}

impl SignInAttempts {
    /// Counts an attempt, or returns how long to wait if a limit has been reached.
    ///
    /// The attempt is counted before its password is checked, so that parallel attempts count too. A name that no user
    /// has is treated like any other.
    pub(super) fn admit(&self, name: &str, from: Option<IpAddr>, now: Instant) -> Result<(), Duration> {
        let (name, mut recent) = (digest(name), self.0.lock());
        while recent.pop_front_if(|attempt| now.duration_since(attempt.at) >= WINDOW).is_some() {}

        let newest_first = || recent.iter().rev().filter(|attempt| attempt.name == name);
        let here = newest_first().filter(|attempt| attempt.from == from).nth(MOST_FROM_ONE_ADDRESS - 1);
        if let Some(limiting) = here.or(newest_first().nth(MOST_FROM_ALL_ADDRESSES - 1)) {
            return Err(WINDOW.saturating_sub(now.duration_since(limiting.at)));
        }
        recent.push_back(SignInAttempt { name, from, at: now });
        Ok(())
    }

    /// Forgets the attempts at this name from this address, after one of them has succeeded.
    pub(super) fn clear(&self, name: &str, from: Option<IpAddr>) {
        let name = digest(name);
        self.0.lock().retain(|attempt| (attempt.name, attempt.from) != (name, from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> Option<IpAddr> {
        Some([127, 0, 0, last].into())
    }

    #[test]
    fn the_limit_holds_one_name_at_one_address_until_the_window_has_passed() {
        let (attempts, start, minute) = (SignInAttempts::default(), Instant::now(), Duration::from_mins(1));
        (0..5).for_each(|_| attempts.admit("ada", address(1), start).unwrap());
        assert_eq!(attempts.admit("ada", address(1), start + minute), Err(4 * minute));
        assert_eq!(attempts.admit("ada", address(2), start + minute), Ok(()));
        assert_eq!(attempts.admit("vic", address(1), start + minute), Ok(()));
        assert_eq!(attempts.admit("ada", address(1), start + WINDOW), Ok(()));
    }

    #[test]
    fn many_addresses_share_a_limit() {
        let (attempts, now) = (SignInAttempts::default(), Instant::now());
        (1..=50).for_each(|last| attempts.admit("ada", address(last), now).unwrap());
        assert_eq!(attempts.admit("ada", address(51), now), Err(WINDOW));
    }
}
