//! The routes for signing in and out.

use axum::{
    Extension, Form, Router,
    extract::{DefaultBodyLimit, Query, State},
    http::{
        StatusCode,
        header::{RETRY_AFTER, SET_COOKIE},
        request::Parts,
    },
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use ensue_app::{SignIn, paths};
use serde::Deserialize;

use super::{
    Access,
    door::{Denial, Door, session_cookie},
    site,
};
use crate::web::{assets, mount::Base};

const MAX_FORM_BYTES: usize = 32 * 1024;

#[derive(Deserialize, Default)]
#[serde(default)]
struct Fields {
    name: String,
    password: String,
    token: String,
    next: String,
}

impl Denial {
    fn explain(self, form: SignIn) -> Response {
        let wrong = match form.asks_for_token {
            true => "The token is wrong. It changes each time that the server starts.",
            false => "The name or the password is wrong.",
        };
        let page = |text: String| page(SignIn { refusal: Some(text), ..form });
        match self {
            Self::Wrong => (StatusCode::FORBIDDEN, page(wrong.to_owned())).into_response(),
            Self::TooMany { wait } => {
                let seconds = wait.as_secs() + 1;
                let minutes = (seconds - 1).div_ceil(60).max(1);
                let unit = if minutes == 1 { "minute" } else { "minutes" };
                let page = page(format!("Too many attempts. Try again in {minutes} {unit}."));
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, seconds)], page).into_response()
            }
            Self::Broken(cause) => {
                let page = page(format!("The server could not sign you in ({cause}). Try again."));
                (StatusCode::INTERNAL_SERVER_ERROR, page).into_response()
            }
        }
    }
}

/// Where there is nobody to sign in as, these lead to the first page.
pub(in crate::web) fn routes(access: Access) -> Router {
    Router::new()
        .route(paths::SIGN_IN, get(show_form).post(sign_in))
        .route(paths::SIGN_OUT, post(sign_out))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(access)
}

pub(super) fn page(form: SignIn) -> Html<String> {
    Html(form.render(assets::names()))
}

/// The address that `run` prints has the generated token in its query, and signs in at once.
async fn show_form(
    State(access): State<Access>,
    Extension(Base(base)): Extension<Base>,
    request: Parts,
    Query(Fields { next, token, .. }): Query<Fields>,
) -> Response {
    let Some(door) = access.door() else { return go_on(&base, "/").into_response() };
    let form = SignIn { base, next, asks_for_token: door.credentials.is_generated, ..SignIn::default() };
    if form.asks_for_token && !token.is_empty() {
        return answer(door, &request, door.open_with_token(&token), form);
    }
    let no_users = "This server has tokens, but no users. Add a [users.NAME] section to its config.";
    let refusal = (!form.asks_for_token && !door.credentials.has_users()).then(|| no_users.to_owned());
    page(SignIn { refusal, ..form }).into_response()
}

async fn sign_in(
    State(access): State<Access>,
    Extension(Base(base)): Extension<Base>,
    request: Parts,
    Form(Fields { name, password, token, next }): Form<Fields>,
) -> Response {
    let Some(door) = access.door() else { return go_on(&base, "/").into_response() };
    let (name, asks_for_token) = (name.trim().to_owned(), door.credentials.is_generated);
    let session = match asks_for_token {
        true => door.open_with_token(&token),
        false => door.open(name.clone(), password, site::peer(&request)).await,
    };
    answer(door, &request, session, SignIn { base, next, name, asks_for_token, refusal: None })
}

/// Sets the cookie of a new session, or shows the form again with the reason why there is none.
fn answer(door: &Door, request: &Parts, session: Result<String, Denial>, form: SignIn) -> Response {
    match session {
        Ok(secret) => {
            door.end_sessions(request);
            let mut cookie = session_cookie(request, &form.base, secret);
            cookie.set_max_age(cookie::time::Duration::try_from(door.credentials.session_lifetime).ok());
            ([(SET_COOKIE, cookie.to_string())], go_on(&form.base, &form.next)).into_response()
        }
        Err(denial) => {
            if matches!(denial, Denial::Wrong) {
                // Without the name, which may be a password that was typed into the wrong field.
                tracing::warn!(from = site::peer(request).map(tracing::field::display), "a sign-in failed");
            }
            denial.explain(form)
        }
    }
}

async fn sign_out(
    State(access): State<Access>,
    Extension(Base(base)): Extension<Base>,
    request: Parts,
) -> Response {
    let Some(door) = access.door() else { return go_on(&base, "/").into_response() };
    door.end_sessions(&request);
    let mut cookie = session_cookie(&request, &base, String::new());
    cookie.make_removal();
    ([(SET_COOKIE, cookie.to_string())], go_on(&base, paths::SIGN_IN)).into_response()
}

/// `next` comes from a link, which must not be able to lead off the site. Browsers read `\` as `/`.
fn go_on(base: &str, next: &str) -> Redirect {
    let is_own = next.starts_with('/')
        && !next[1..].starts_with(['/', '\\'])
        && next.bytes().all(|byte| byte.is_ascii_graphic());
    Redirect::to(&format!("{base}{}", if is_own { next } else { "/" }))
}
