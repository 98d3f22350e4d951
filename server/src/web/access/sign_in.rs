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
use ensue::Operator;
use ensue_app::{SignIn, paths};
use serde::Deserialize;

use super::{
    AccessState,
    authenticator::{Authenticator, SignInError, session_cookie},
    site,
};
use crate::web::{assets, mount::BasePath};

const MAX_FORM_BYTES: usize = 32 * 1024;

#[derive(Deserialize, Default)]
#[serde(default)]
struct SignInFields {
    name: String,
    password: String,
    token: String,
    next: String,
}

impl SignInError {
    fn explain(self, form: SignIn) -> Response {
        let wrong = match form.asks_for_token {
            true => "The token is wrong. It changes each time that the server starts.",
            false => "The name or the password is wrong.",
        };
        let page = |text: String| page(SignIn { refusal: Some(text), ..form });
        match self {
            Self::WrongCredentials => (StatusCode::FORBIDDEN, page(wrong.to_owned())).into_response(),
            Self::TooManyAttempts { wait } => {
                let seconds = wait.as_secs() + 1;
                let minutes = (seconds - 1).div_ceil(60).max(1);
                let unit = if minutes == 1 { "minute" } else { "minutes" };
                let page = page(format!("Too many attempts. Try again in {minutes} {unit}."));
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, seconds)], page).into_response()
            }
            Self::Internal(cause) => {
                let page = page(format!("The server could not sign you in ({cause}). Try again."));
                (StatusCode::INTERNAL_SERVER_ERROR, page).into_response()
            }
        }
    }
}

/// Returns the routes for signing in and out. If the access has no credentials, they redirect to the first page.
pub(in crate::web) fn routes(access: AccessState) -> Router {
    Router::new()
        .route(paths::SIGN_IN, get(show_form).post(sign_in))
        .route(paths::SIGN_OUT, post(sign_out))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(access)
}

pub(super) fn page(form: SignIn) -> Html<String> {
    Html(form.render(assets::names()))
}

/// Shows the sign-in form. The address that `run` prints has the generated token in its query, and such a request is
/// signed in at once.
async fn show_form(
    State(AccessState { access, database }): State<AccessState>,
    Extension(BasePath(base)): Extension<BasePath>,
    request: Parts,
    Query(SignInFields { next, token, .. }): Query<SignInFields>,
) -> Response {
    let Some(authenticator) = access.authenticator() else {
        return redirect_within_site(&base, "/").into_response();
    };
    let form =
        SignIn { base, next, asks_for_token: authenticator.credentials.is_generated, ..SignIn::default() };
    if form.asks_for_token && !token.is_empty() {
        let session = authenticator.sign_in_with_token(&database, &token).await;
        return finish_sign_in((&authenticator, &database), &request, session, form).await;
    }
    let no_users = "This server has tokens, but no users. Add a [users.NAME] section to its config.";
    let refusal =
        (!form.asks_for_token && !authenticator.credentials.has_users()).then(|| no_users.to_owned());
    page(SignIn { refusal, ..form }).into_response()
}

async fn sign_in(
    State(AccessState { access, database }): State<AccessState>,
    Extension(BasePath(base)): Extension<BasePath>,
    request: Parts,
    Form(SignInFields { name, password, token, next }): Form<SignInFields>,
) -> Response {
    let Some(authenticator) = access.authenticator() else {
        return redirect_within_site(&base, "/").into_response();
    };
    let (name, asks_for_token) = (name.trim().to_owned(), authenticator.credentials.is_generated);
    let session = match asks_for_token {
        true => authenticator.sign_in_with_token(&database, &token).await,
        false => {
            authenticator.sign_in_with_password(&database, name.clone(), password, site::peer(&request)).await
        }
    };
    let form = SignIn { base, next, name, asks_for_token, refusal: None };
    finish_sign_in((&authenticator, &database), &request, session, form).await
}

/// Sets the cookie of a new session, or shows the form again with the reason why there is none.
async fn finish_sign_in(
    (authenticator, database): (&Authenticator, &Operator),
    request: &Parts,
    session: Result<String, SignInError>,
    form: SignIn,
) -> Response {
    match session {
        Ok(secret) => {
            authenticator.end_sessions(database, request).await;
            let mut cookie = session_cookie(request, &form.base, secret);
            cookie.set_max_age(
                cookie::time::Duration::try_from(authenticator.credentials.session_lifetime).ok(),
            );
            ([(SET_COOKIE, cookie.to_string())], redirect_within_site(&form.base, &form.next)).into_response()
        }
        Err(error) => {
            if matches!(error, SignInError::WrongCredentials) {
                // The log leaves out the name, which may be a password that was typed into the wrong field.
                tracing::warn!(from = site::peer(request).map(tracing::field::display), "a sign-in failed");
            }
            error.explain(form)
        }
    }
}

async fn sign_out(
    State(AccessState { access, database }): State<AccessState>,
    Extension(BasePath(base)): Extension<BasePath>,
    request: Parts,
) -> Response {
    let Some(authenticator) = access.authenticator() else {
        return redirect_within_site(&base, "/").into_response();
    };
    authenticator.end_sessions(&database, &request).await;
    let mut cookie = session_cookie(&request, &base, String::new());
    cookie.make_removal();
    ([(SET_COOKIE, cookie.to_string())], redirect_within_site(&base, paths::SIGN_IN)).into_response()
}

/// Redirects to `next` if that is a path on this site, and otherwise to the first page. `next` comes from a link, which
/// must not be able to lead off the site. Browsers read `\` as `/`, so `/\host` is refused like `//host`.
fn redirect_within_site(base: &str, next: &str) -> Redirect {
    let is_own = next.starts_with('/')
        && !next[1..].starts_with(['/', '\\'])
        && next.bytes().all(|byte| byte.is_ascii_graphic());
    Redirect::to(&format!("{base}{}", if is_own { next } else { "/" }))
}
