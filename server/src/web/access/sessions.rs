//! The sessions of signed-in users. They are kept in memory, so a restart ends them all.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Digest, Identity, digest, random_secret};

/// The most sessions that one user may have. Beyond this their oldest ends, so that a script that signs in for each
/// request cannot fill the memory.
const MOST_FOR_ONE_USER: usize = 100;

pub(super) struct Sessions {
    lifetime: Duration,
    open: Mutex<HashMap<Digest, Session>>,
}

#[derive(Clone)]
struct Session {
    user: Identity,
    began: Instant,
}

impl Sessions {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { lifetime, open: Mutex::default() }
    }

    /// Returns the sessions of the users that `keep` accepts, under a new lifetime. One that has already run out stays ended.
    pub(super) fn copy(&self, lifetime: Duration, keep: impl Fn(&Identity) -> bool) -> Self {
        let mut open = self.open.lock().clone();
        open.retain(|_, session| self.is_current(session, Instant::now()) && keep(&session.user));
        Self { lifetime, open: Mutex::new(open) }
    }

    /// Begins a session, and returns the secret that names it.
    pub(super) fn begin(&self, user: Identity, now: Instant) -> Result<String, getrandom::Error> {
        let secret = random_secret()?;
        let mut open = self.open.lock();
        open.retain(|_, session| self.is_current(session, now));
        let own = || open.iter().filter(|(_, session)| session.user == user);
        let oldest = own().min_by_key(|(_, session)| session.began).map(|(key, _)| *key);
        if let Some(oldest) = oldest.filter(|_| own().count() >= MOST_FOR_ONE_USER) {
            open.remove(&oldest);
        }
        open.insert(digest(&secret), Session { user, began: now });
        Ok(secret)
    }

    pub(super) fn user(&self, secret: &str, now: Instant) -> Option<Identity> {
        let open = self.open.lock();
        open.get(&digest(secret))
            .filter(|session| self.is_current(session, now))
            .map(|session| session.user.clone())
    }

    pub(super) fn end(&self, secret: &str) {
        self.open.lock().remove(&digest(secret));
    }

    fn is_current(&self, session: &Session, now: Instant) -> bool {
        now.duration_since(session.began) < self.lifetime
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Role;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn use_does_not_prolong_a_session() {
        let (sessions, start) = (Sessions::new(2 * HOUR), Instant::now());
        let secret = sessions.begin(Identity::new("ada", Role::Viewer), start).unwrap();
        assert!(sessions.user(&secret, start + HOUR).is_some());
        assert!(sessions.user(&secret, start + 2 * HOUR).is_none());
    }

    #[test]
    fn a_user_with_too_many_sessions_loses_only_their_own_oldest() {
        let (sessions, start) = (Sessions::new(HOUR), Instant::now());
        let begin = |name, second| {
            sessions.begin(Identity::new(name, Role::Viewer), start + Duration::from_secs(second)).unwrap()
        };
        let other = begin("vic", 0);
        let own: Vec<_> = (1..=101).map(|second| begin("ada", second)).collect();
        let is_open = |secret: &String| sessions.user(secret, start).is_some();
        assert_eq!([&other, &own[0], &own[1], &own[100]].map(is_open), [true, false, true, true]);
    }
}
