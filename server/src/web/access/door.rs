//! Lets users in by their password, and knows them again by a cookie, and programs by their token.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::{header::COOKIE, request::Parts};
use cookie::{Cookie, SameSite};
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{Credentials, Identity, attempts::Attempts, header, sessions::Sessions, site};

/// Each takes a core and some 20 MB, which the worker in this process needs too.
const HASHES_AT_ONCE: usize = 2;

pub(super) struct Door {
    pub(super) credentials: Arc<Credentials>,
    sessions: Sessions,
    attempts: Attempts,
    hashing: Arc<Semaphore>,
}

pub(super) enum Denial {
    Wrong,
    TooMany { wait: Duration },
    Broken(String),
}

impl Door {
    pub(super) fn new(credentials: Credentials) -> Self {
        Self {
            sessions: Sessions::new(credentials.session_lifetime),
            credentials: Arc::new(credentials),
            attempts: Attempts::default(),
            hashing: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
        }
    }

    pub(super) fn bearer(&self, request: &Parts) -> Option<Identity> {
        let (scheme, token) = header(request, "authorization")?.split_once(' ')?;
        self.credentials.bearer_of(token.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer")).cloned()
    }

    pub(super) fn user(&self, request: &Parts) -> Option<Identity> {
        session_secrets(request).iter().find_map(|secret| self.sessions.user(secret, Instant::now()))
    }

    /// Returns the secret of a new session.
    pub(super) async fn open(
        &self,
        name: String,
        password: String,
        from: Option<IpAddr>,
    ) -> Result<String, Denial> {
        let turn = self.hashing.clone().acquire_owned().await.map_err(Denial::broken)?;
        self.attempts.admit(&name, from, Instant::now()).map_err(|wait| Denial::TooMany { wait })?;
        let credentials = self.credentials.clone();
        let verified = spawn_blocking(move || {
            // Held here, since the hashing goes on if the client hangs up.
            let _turn = turn;
            credentials.verify(&name, &password).cloned()
        });
        let user = verified.await.map_err(Denial::broken)?.ok_or(Denial::Wrong)?;
        self.attempts.forgive(&user.name, from);
        self.sessions.begin(user, Instant::now()).map_err(Denial::broken)
    }

    /// Like [`open`](Self::open), with the generated token. It is too long to guess, so attempts are not counted.
    pub(super) fn open_with_token(&self, token: &str) -> Result<String, Denial> {
        let bearer = self.credentials.bearer_of(token.trim()).filter(|_| self.credentials.is_generated);
        self.sessions.begin(bearer.ok_or(Denial::Wrong)?.clone(), Instant::now()).map_err(Denial::broken)
    }

    pub(super) fn end_sessions(&self, request: &Parts) {
        session_secrets(request).iter().for_each(|secret| self.sessions.end(secret));
    }
}

impl Denial {
    fn broken(error: impl ToString) -> Self {
        Self::Broken(error.to_string())
    }
}

/// `Lax`, so that a link in an alert opens its page.
pub(super) fn session_cookie(request: &Parts, base: &str, secret: String) -> Cookie<'static> {
    let path = if base.is_empty() { "/" } else { base };
    let cookie = Cookie::build((cookie_name(request), secret)).path(path.to_owned());
    cookie.http_only(true).same_site(SameSite::Lax).secure(site::is_https(request)).build()
}

/// Browsers share cookies among ports, so under one name two servers on a machine would sign each other out.
fn cookie_name(request: &Parts) -> String {
    site::port(request).map_or("ensue-session".to_owned(), |port| format!("ensue-session-{port}"))
}

/// There may be several, from mounts under different paths. Other programs' cookies need not be ASCII.
fn session_secrets(request: &Parts) -> Vec<String> {
    let name = cookie_name(request);
    let lines = request.headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.filter(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned()).collect()
}
