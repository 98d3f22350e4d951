//! The sessions of signed-in users. They are in the database, so that they outlast a restart and every server knows them.
//!
//! A server also remembers those that it has seen. While the database is down, its users then see why, and are not sent
//! to sign in.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use ensue::{Operator, StoredSession};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Credentials, Identity, digest, hex, random_secret};

/// How long the database has to answer, before a server goes by what it remembers.
const PATIENCE: Duration = Duration::from_secs(2);

const MOST_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub(super) struct Sessions {
    remembered: Mutex<HashMap<String, Remembered>>,
    /// For each user whose credentials have been replaced, when that was. Their earlier sessions stay ended, even if they
    /// get the old credentials back.
    revoked: Mutex<HashMap<String, DateTime<Utc>>>,
}

#[derive(Clone)]
struct Remembered {
    session: StoredSession,
    /// Whether the database knows better. It does not if it failed when the session was begun or ended.
    is_stored: bool,
}

/// The database could not say whether a session exists, and this server does not remember it.
pub(super) struct Unknowable;

impl Sessions {
    /// Begins a session, and returns the secret that names it.
    pub(super) async fn begin(
        &self,
        database: &Operator,
        credentials: &Credentials,
        user: &Identity,
    ) -> Result<String, getrandom::Error> {
        let (secret, now) = (random_secret()?, Utc::now());
        let session = StoredSession {
            name: user.name.clone(),
            proof: credentials
                .proof_of_session(&user.name, &secret)
                .map(|(_, proof)| proof)
                .unwrap_or_default(),
            began_at: now,
            expires_at: end_of(now, credentials),
        };
        let is_stored =
            matches!(timeout(PATIENCE, database.add_session(&id_of(&secret), &session)).await, Ok(Ok(())));
        if !is_stored {
            tracing::warn!("a session could not be stored, so only this server knows it");
        }
        self.remember(id_of(&secret), Remembered { session, is_stored });
        Ok(secret)
    }

    /// Returns the user of a session that has not ended, if they still have the password and the role that they began it
    /// with.
    pub(super) async fn user(
        &self,
        database: &Operator,
        credentials: &Credentials,
        secret: &str,
    ) -> Result<Option<Identity>, Unknowable> {
        let Some(session) = self.find(database, id_of(secret)).await? else { return Ok(None) };
        let is_revoked = self.revoked.lock().get(&session.name).is_some_and(|at| session.began_at < *at);
        let is_current =
            !is_revoked && Utc::now() < session.expires_at.min(end_of(session.began_at, credentials));
        let user = credentials
            .proof_of_session(&session.name, secret)
            .filter(|(_, proof)| is_current && *proof == session.proof);
        Ok(user.map(|(user, _)| user.clone()))
    }

    pub(super) async fn end(&self, database: &Operator, secret: &str) {
        let id = id_of(secret);
        let is_removed = matches!(timeout(PATIENCE, database.remove_session(&id)).await, Ok(Ok(())));
        let mut all = self.remembered.lock();
        if is_removed {
            all.remove(&id);
        } else if let Some(remembered) = all.get_mut(&id) {
            (remembered.session.proof, remembered.is_stored) = (String::new(), false);
            let database = database.clone();
            keep_trying(move || {
                let (database, id) = (database.clone(), id.clone());
                async move { database.remove_session(&id).await }
            });
        }
    }

    /// Ends all of a user's sessions: on this server at once, and on the others as soon as the database allows.
    pub(super) fn end_all_of(&self, databases: &[Operator], name: &str) {
        let now = Utc::now();
        self.revoked.lock().insert(name.to_owned(), now);
        for database in databases {
            let (database, name) = (database.clone(), name.to_owned());
            keep_trying(move || {
                let (database, name) = (database.clone(), name.clone());
                async move { database.remove_sessions_of(&name, now).await }
            });
        }
    }

    async fn find(&self, database: &Operator, id: String) -> Result<Option<StoredSession>, Unknowable> {
        let remembered = self.remembered.lock().get(&id).cloned();
        if let Some(Remembered { session, is_stored: false }) = remembered {
            return Ok(Some(session));
        }
        match timeout(PATIENCE, database.session(&id)).await {
            Ok(Ok(Some(session))) => {
                if remembered.is_none() {
                    self.remember(id, Remembered { session: session.clone(), is_stored: true });
                }
                Ok(Some(session))
            }
            Ok(Ok(None)) => {
                self.remembered.lock().remove(&id);
                Ok(None)
            }
            _ => remembered.map(|one| Some(one.session)).ok_or(Unknowable),
        }
    }

    fn remember(&self, id: String, remembered: Remembered) {
        let (mut all, now) = (self.remembered.lock(), Utc::now());
        all.retain(|_, one| one.session.expires_at > now);
        if all.len() >= MOST_REMEMBERED {
            let oldest = all.values().map(|one| one.session.began_at).min();
            all.retain(|_, one| Some(one.session.began_at) != oldest);
        }
        all.insert(id, remembered);
    }
}

/// Tries a delete in the background until it succeeds, for about an hour.
fn keep_trying<Delete: Future<Output = ensue::Result<()>> + Send>(
    delete: impl Fn() -> Delete + Send + 'static,
) {
    const TRIES: u32 = 3600;
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
    runtime.spawn(async move {
        for _ in 0..TRIES {
            if delete().await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tracing::warn!("a session could not be deleted, so it has ended only on this server");
    });
}

fn id_of(secret: &str) -> String {
    hex(&digest(secret))
}

fn end_of(began_at: DateTime<Utc>, credentials: &Credentials) -> DateTime<Utc> {
    const CENTURY: TimeDelta = TimeDelta::days(36_500);
    began_at + TimeDelta::from_std(credentials.session_lifetime).unwrap_or(CENTURY).min(CENTURY)
}
