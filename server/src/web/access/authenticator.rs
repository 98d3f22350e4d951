//! Signs users in by their password and recognises them by a session cookie. Recognises programs by their token.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::{header::COOKIE, request::Parts};
use cookie::{Cookie, SameSite};
use ensue::Operator;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{
    Credentials, Identity,
    attempts::SignInAttempts,
    header,
    sessions::{Sessions, Unknowable},
    site,
};

/// The most password hashes that run at once. Each takes a core and some 20 MB, which the worker in this process needs
/// too.
const HASHES_AT_ONCE: usize = 2;

/// The most session cookies of one request that are looked up, since each takes a query.
const MOST_COOKIES: usize = 5;

pub(super) struct Authenticator {
    pub(super) credentials: Arc<Credentials>,
    sessions: Arc<Sessions>,
    attempts: Arc<SignInAttempts>,
    hashing: Arc<Semaphore>,
}

/// Why a sign-in began no session.
pub(super) enum SignInError {
    WrongCredentials,
    TooManyAttempts { wait: Duration },
    Internal(String),
}

impl Authenticator {
    pub(super) fn new(credentials: Credentials) -> Self {
        Self {
            sessions: Arc::default(),
            credentials: Arc::new(credentials),
            attempts: Arc::default(),
            hashing: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
        }
    }

    /// Returns the authenticator that takes over from this one, and ends the sessions of the users who have changed.
    pub(super) fn with_credentials(&self, credentials: Credentials, databases: &[Operator]) -> Self {
        for name in self.credentials.changed_in(&credentials) {
            self.sessions.end_all_of(databases, name);
        }
        Self {
            sessions: self.sessions.clone(),
            credentials: Arc::new(credentials),
            attempts: self.attempts.clone(),
            hashing: self.hashing.clone(),
        }
    }

    pub(super) fn bearer(&self, request: &Parts) -> Option<Identity> {
        let (scheme, token) = header(request, "authorization")?.split_once(' ')?;
        self.credentials.bearer_of(token.trim()).filter(|_| scheme.eq_ignore_ascii_case("bearer")).cloned()
    }

    pub(super) async fn user(
        &self,
        database: &Operator,
        request: &Parts,
    ) -> Result<Option<Identity>, Unknowable> {
        for secret in session_secrets(request) {
            if let Some(user) = self.sessions.user(database, &self.credentials, &secret).await? {
                return Ok(Some(user));
            }
        }
        Ok(None)
    }

    /// Checks a name and a password, and returns the secret of a new session.
    pub(super) async fn sign_in_with_password(
        &self,
        database: &Operator,
        name: String,
        password: String,
        from: Option<IpAddr>,
    ) -> Result<String, SignInError> {
        let permit = self.hashing.clone().acquire_owned().await.map_err(SignInError::internal)?;
        self.attempts
            .admit(&name, from, Instant::now())
            .map_err(|wait| SignInError::TooManyAttempts { wait })?;
        let credentials = self.credentials.clone();
        let verified = spawn_blocking(move || {
            // The blocking task holds the permit, since the hashing goes on if the client hangs up.
            let _permit = permit;
            credentials.verify(&name, &password).cloned()
        });
        let user = verified.await.map_err(SignInError::internal)?.ok_or(SignInError::WrongCredentials)?;
        self.attempts.clear(&user.name, from);
        self.sessions.begin(database, &self.credentials, &user).await.map_err(SignInError::internal)
    }

    /// Checks the generated token, and returns the secret of a new session. The token is too long to guess, so attempts
    /// are not counted.
    pub(super) async fn sign_in_with_token(
        &self,
        database: &Operator,
        token: &str,
    ) -> Result<String, SignInError> {
        let bearer = self.credentials.bearer_of(token.trim()).filter(|_| self.credentials.is_generated);
        self.sessions
            .begin(database, &self.credentials, bearer.ok_or(SignInError::WrongCredentials)?)
            .await
            .map_err(SignInError::internal)
    }

    pub(super) async fn end_sessions(&self, database: &Operator, request: &Parts) {
        for secret in session_secrets(request) {
            self.sessions.end(database, &secret).await;
        }
    }
}

impl SignInError {
    fn internal(error: impl ToString) -> Self {
        Self::Internal(error.to_string())
    }
}

/// Builds the session cookie. It is `SameSite=Lax` and not `Strict`, so that a link in an alert opens its page.
pub(super) fn session_cookie(request: &Parts, base: &str, secret: String) -> Cookie<'static> {
    let path = if base.is_empty() { "/" } else { base };
    let cookie = Cookie::build((cookie_name(request), secret)).path(path.to_owned());
    cookie.http_only(true).same_site(SameSite::Lax).secure(site::is_https(request)).build()
}

/// Returns the session cookie's name, which includes the port. Browsers share cookies among ports, so with one name two
/// servers on a machine would sign each other's users out.
fn cookie_name(request: &Parts) -> String {
    site::port(request).map_or("ensue-session".to_owned(), |port| format!("ensue-session-{port}"))
}

/// Returns the value of each session cookie in the request. There may be several, from routers that are mounted under
/// different paths. The header is decoded lossily, because other programs' cookies need not be ASCII.
fn session_secrets(request: &Parts) -> Vec<String> {
    let name = cookie_name(request);
    let lines = request.headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies
        .filter(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
        .take(MOST_COOKIES)
        .collect()
}
