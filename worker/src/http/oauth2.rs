//! Gets access tokens by OAuth2's grant for client credentials, and keeps each until it is about to expire.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use super::{Endpoint, Request};
use crate::{
    Failure,
    error::{Mistake, failure::Reaction},
    json::{self, Fields},
    names::excerpt,
    route::Route,
    template::RESERVED,
};

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A token is renewed when a quarter of its life is left, but no sooner than this before its end.
const EARLIEST_RENEWAL: Duration = Duration::from_secs(60);
/// How long a token is used if its issuer does not say. A service need not answer an expired one with a 401.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(600);
/// How long a token that is still valid goes on being used after a renewal has failed, before the next is tried.
const PAUSE_AFTER_FAILED_RENEWAL: Duration = Duration::from_secs(5);

/// The sources that are in use. Destinations with the same credentials share one, because some services end a client's
/// token when they issue its next.
static SOURCES: Mutex<Vec<Weak<TokenSource>>> = Mutex::new(Vec::new());

/// The credentials with which a [`Destination`](crate::Destination) gets its access tokens.
///
/// ```
/// # use ensue::{Destination, OAuth2};
/// let credentials = OAuth2::new("http://auth.lan/token", "shop", "secret").scope("products:write");
/// let search = Destination::new("search", "http://search.lan/products").events(["products.*"]).oauth2(credentials);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct OAuth2 {
    token_url: SecretString,
    client_id: String,
    client_secret: SecretString,
    parameters: Vec<(String, String)>,
}

impl OAuth2 {
    /// Makes credentials for the token endpoint at this URL.
    pub fn new(
        token_url: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        Self {
            token_url: token_url.into().trim().into(),
            client_id: client_id.into().trim().to_owned(),
            client_secret: client_secret.into().trim().into(),
            parameters: Vec::new(),
        }
    }

    /// Sets the scope to ask for. Put spaces between several.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        self.parameter("scope", scope)
    }

    /// Adds a parameter to each request for a token, such as `audience`.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    fn identity(&self) -> impl PartialEq {
        (
            self.token_url.expose_secret(),
            &self.client_id,
            self.client_secret.expose_secret(),
            &self.parameters,
        )
    }
}

pub(crate) struct AccessToken {
    pub(super) text: SecretString,
    /// When the token was asked for. Its life is counted from then, so that a slow answer cannot lengthen it.
    pub(crate) asked_at: Instant,
    lifetime: Duration,
}

pub(crate) struct TokenSource {
    credentials: OAuth2,
    ca: Option<PathBuf>,
    endpoint: Endpoint,
    current: Mutex<Option<Arc<AccessToken>>>,
    /// This is locked while a token is fetched, so that one request serves all who need it.
    fetching: tokio::sync::Mutex<FetchState>,
}

#[derive(Default)]
struct FetchState {
    /// Whether the issuer has taken the credentials in the form, after it refused them in a header.
    takes_form: bool,
    /// Why the latest fetch failed, with the time from which the issuer may be asked again.
    failure: Option<(Instant, String)>,
}

impl TokenSource {
    /// Returns the source for these credentials. `route` is the destination's, whose private authority is trusted too.
    pub(crate) fn shared(
        credentials: &OAuth2,
        route: &Route,
        timeout: Duration,
    ) -> Result<Arc<Self>, Mistake> {
        let mistake = |key, cause: String| Mistake::new("oauth2", cause).at(key);
        for (key, text) in [
            ("client_id", &*credentials.client_id),
            ("client_secret", credentials.client_secret.expose_secret()),
        ] {
            if text.is_empty() {
                return Err(mistake(key, "it is empty".to_owned()));
            }
        }
        let mut own = Route::new(credentials.token_url.expose_secret().to_owned());
        own.ca = route.ca.clone().filter(|_| own.has_tls());
        own.redacted = route.redacted.clone();
        own.redacted.extend([credentials.client_secret.clone(), basic(credentials).into()]);

        let mut sources = SOURCES.lock();
        sources.retain(|source| source.strong_count() > 0);
        let is_alike = |source: &Arc<Self>| {
            source.credentials.identity() == credentials.identity() && source.ca == own.ca
        };
        if let Some(source) = sources.iter().filter_map(Weak::upgrade).find(is_alike) {
            return Ok(source);
        }
        let endpoint = Endpoint::new(&own, timeout).map_err(|wrong| mistake("token_url", wrong.cause))?;
        let source = Arc::new(Self {
            credentials: credentials.clone(),
            ca: own.ca,
            endpoint,
            current: Mutex::default(),
            fetching: Default::default(),
        });
        sources.push(Arc::downgrade(&source));
        Ok(source)
    }

    /// Returns a token that has not expired. Whatever the issuer answers, a failure is one of the connection, since no
    /// message is at fault for it.
    pub(crate) async fn token(&self) -> Result<Arc<AccessToken>, Failure> {
        let began = Instant::now();
        let mut state = match self.valid() {
            Some(token) if !token.is_due() => return Ok(token),
            // While one request renews the token, the others go on with the old one.
            Some(token) => match self.fetching.try_lock() {
                Ok(state) if !state.has_failed_lately() => state,
                _ => return Ok(token),
            },
            None => self.fetching.lock().await,
        };
        if let Some(token) = self.valid().filter(|token| !token.is_due()) {
            return Ok(token);
        }
        // Those who have waited for a fetch share its failure, since each would otherwise sit through a time-out in turn.
        // So do those who come while the issuer has asked for a pause.
        let cause = match state.failure.take().filter(|(at, _)| *at > began) {
            Some(shared) => state.failure.insert(shared).1.clone(),
            None => match self.fetch(&mut state.takes_form).await {
                Ok(token) => return Ok(self.current.lock().insert(Arc::new(token)).clone()),
                Err((pause, cause)) => state.failure.insert((Instant::now() + pause, cause)).1.clone(),
            },
        };
        self.valid().ok_or_else(|| Failure::unreachable(format!("cannot get an OAuth2 token: {cause}")))
    }

    /// Stops using a token that a receiver has refused, unless another request has already replaced it.
    pub(crate) fn forget(&self, refused: &Arc<AccessToken>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, refused));
    }

    fn valid(&self) -> Option<Arc<AccessToken>> {
        self.current.lock().clone().filter(|token| token.asked_at.elapsed() < token.lifetime)
    }

    /// Asks for a token. The standard has every issuer take the credentials in a header, but many take them only in the
    /// form, and which way a client must use is seldom written down. So a refusal is followed by the other way.
    ///
    /// A failure comes with the pause that the issuer has asked for.
    async fn fetch(&self, takes_form: &mut bool) -> Result<AccessToken, (Duration, String)> {
        let asked_at = Instant::now();
        let answer = match self.ask(*takes_form).await {
            Err(first) if matches!(first.status(), Some(400 | 401 | 403)) => {
                match self.ask(!*takes_form).await {
                    Ok(answer) => {
                        *takes_form = !*takes_form;
                        answer
                    }
                    // Either answer may be the one with the real cause, such as a wrong scope.
                    Err(second) => {
                        let (mut cause, other) = (describe(&first), describe(&second));
                        cause.extend(
                            (other != cause)
                                .then(|| format!("; with the credentials sent the other way, {other}")),
                        );
                        return Err((Duration::ZERO, cause));
                    }
                }
            }
            answer => answer.map_err(|failure| match failure.reaction {
                Reaction::Retry(pause) => (pause, describe(&failure)),
                _ => (Duration::ZERO, describe(&failure)),
            })?,
        };
        AccessToken::read(&answer, asked_at).ok_or_else(|| {
            // Only the field `error` is quoted, since the rest of this answer may hold a token.
            let error = str::from_utf8(&answer).ok().and_then(|json| json::field(json, "error"));
            let error = error.map(|json| {
                format!(", and has the error {}", excerpt(&self.endpoint.secrets().excerpt(json), 200))
            });
            (
                Duration::ZERO,
                format!(
                    "the token endpoint's answer is not JSON with an `access_token`{}",
                    error.unwrap_or_default()
                ),
            )
        })
    }

    async fn ask(&self, in_form: bool) -> Result<Vec<u8>, Failure> {
        let OAuth2 { client_id, client_secret, parameters, .. } = &self.credentials;
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        let has_own_grant = parameters.iter().any(|(name, _)| name == "grant_type");
        let mut fields = Vec::from_iter((!has_own_grant).then_some(("grant_type", "client_credentials")));
        fields.extend(parameters.iter().map(|(name, value)| (&**name, &**value)));
        if in_form {
            fields.extend([("client_id", &**client_id), ("client_secret", client_secret.expose_secret())]);
        } else {
            headers.insert(AUTHORIZATION, format!("Basic {}", basic(&self.credentials)).try_into()?);
        }
        let form =
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))));
        let request = Request { headers, ..Request::json(Uuid::now_v7().to_string(), form.join("&")) };
        self.endpoint.ask(request, MAX_ANSWER_BYTES).await
    }
}

impl FetchState {
    fn has_failed_lately(&self) -> bool {
        self.failure.as_ref().is_some_and(|(at, _)| at.elapsed() < PAUSE_AFTER_FAILED_RENEWAL)
    }
}

impl AccessToken {
    fn read(answer: &[u8], asked_at: Instant) -> Option<Self> {
        let fields = Fields::parse(str::from_utf8(answer).ok()?).ok()?;
        let text: String = serde_json::from_str(fields.get("access_token")?).ok()?;
        // Some issuers write the number in quotes, and some write zero for a token that never expires.
        let seconds = fields.get("expires_in").and_then(|json| json::text(json).parse::<f64>().ok());
        let lifetime = seconds
            .filter(|seconds| *seconds > 0.0)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let is_usable = !text.is_empty() && HeaderValue::from_str(&text).is_ok();
        is_usable.then(|| Self {
            text: text.into(),
            asked_at,
            lifetime: lifetime.unwrap_or(ASSUMED_LIFETIME),
        })
    }

    fn is_due(&self) -> bool {
        self.asked_at.elapsed() >= self.lifetime - (self.lifetime / 4).min(EARLIEST_RENEWAL)
    }
}

fn describe(failure: &Failure) -> String {
    match &failure.answer {
        Some(answer) if (300..400).contains(&answer.status) => {
            format!(
                "the token endpoint answered {}; redirects are not followed, so correct `token_url`",
                answer.status
            )
        }
        Some(answer) => {
            format!("the token endpoint answered {}: {}", answer.status, excerpt(&answer.excerpt, 200))
        }
        None => failure.to_string(),
    }
}

/// Returns the credentials as HTTP Basic has them. OAuth2 has both parts percent-encoded first.
fn basic(OAuth2 { client_id, client_secret, .. }: &OAuth2) -> String {
    STANDARD.encode(format!("{}:{}", encode(client_id), encode(client_secret.expose_secret())))
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
