//! A server on a free port, and a client that follows no redirect and keeps no cookie.

use std::{net::SocketAddr, time::Duration};

use argon2::{Argon2, Params, PasswordHasher};
use axum::Router;
use ensue::{Builder, Database, Ensue, Operator, sqlx::Sqlite, testing::Testing};
use ensue_model::ObserverStatus;
use reqwest::{Client, RequestBuilder, Response, redirect::Policy};
pub(super) use reqwest::{Method, StatusCode};
pub(super) use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    net::TcpListener,
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::program::{self, Handled};
pub(super) use crate::{Access, Credentials, Role, router};

pub(super) const PASSWORD: &str = "correct-horse";
const FORM: &str = "application/x-www-form-urlencoded";

/// A server for the test program. No worker runs, unless a test starts one or calls `drain`.
pub(super) struct TestServer {
    pub(super) ensue: Ensue<Sqlite>,
    pub(super) handled: Handled,
    /// The server's URL, with the prefix if there is one.
    pub(super) url: String,
    pub(super) client: Client,
    pub(super) stop: oneshot::Sender<()>,
    pub(super) serving: JoinHandle<()>,
    _folder: TempDir,
}

impl TestServer {
    pub(super) async fn start() -> Self {
        Self::serving(|operator| router(operator, Access::loopback())).await
    }

    pub(super) async fn guarded() -> Self {
        Self::serving(|operator| router(operator, Access::credentials(credentials()))).await
    }

    pub(super) async fn serving(app: impl FnOnce(Operator) -> Router) -> Self {
        Self::new(|builder| builder, app).await
    }

    /// Starts a server whose program declares something more.
    pub(super) async fn extended(extend: impl FnOnce(Builder<Sqlite>) -> Builder<Sqlite>) -> Self {
        Self::new(extend, |operator| router(operator, Access::loopback())).await
    }

    async fn new(
        extend: impl FnOnce(Builder<Sqlite>) -> Builder<Sqlite>,
        app: impl FnOnce(Operator) -> Router,
    ) -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), TempDir::new().unwrap());
        let (url, handled) = (format!("http://{}", listener.local_addr().unwrap()), Handled::default());
        let pool = Sqlite::open(&format!("sqlite://{}/test.db", folder.path().display())).await.unwrap();
        let ensue = extend(program::builder(pool, &url, handled.clone()).await).build().await.unwrap();
        let service = app(ensue.operator()).into_make_service_with_connect_info::<SocketAddr>();
        let (stop, stopped) = oneshot::channel();
        let serve = axum::serve(listener, service)
            .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
        let serving = tokio::spawn(async { serve.await.unwrap() });
        let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        Self { ensue, handled, url, client, stop, serving, _folder: folder }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub(super) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(super) fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Builds an API request from a line like `POST /events`.
    pub(super) fn api(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.request(method.parse().unwrap(), &format!("/api/v1{path}"))
    }

    /// Sends an API request that must succeed, and returns its answer, or null if it has none.
    pub(super) async fn call(&self, line: &str, body: &str) -> Value {
        let response = self.api(line).body(body.to_owned()).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{line}: {status} {text}");
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }

    pub(super) async fn read(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), "").await
    }

    /// Builds a request to pause an observer, as the page's script sends it.
    pub(super) fn call_pause(&self, name: &str) -> RequestBuilder {
        self.post("/functions/perform")
            .header("content-type", FORM)
            .body(format!(r#"command={{"pause":"{name}"}}"#))
    }

    /// Builds a request to pause an observer, as a plain form sends it.
    pub(super) fn submit_pause(&self, name: &str) -> RequestBuilder {
        self.call_pause(name).header("accept", "text/html").header("referer", format!("{}/", self.url))
    }

    /// Builds a request to sign in. `password` is not escaped, so further fields of the form may follow it.
    pub(super) fn sign_in(&self, name: &str, password: &str) -> RequestBuilder {
        self.post("/sign-in").header("content-type", FORM).body(format!("name={name}&password={password}"))
    }

    /// Signs in, and returns the cookie to send.
    pub(super) async fn session(&self, name: &str) -> String {
        let response = self.sign_in(name, PASSWORD).send().await.unwrap();
        header(&response, "set-cookie").split_once(';').unwrap().0.to_owned()
    }

    pub(super) async fn drain(&self) {
        self.ensue.drain().await.unwrap();
    }

    pub(super) async fn observer(&self, name: &str) -> ObserverStatus {
        self.ensue.operator().status().await.unwrap().observer(name).unwrap().clone()
    }

    pub(super) async fn is_paused(&self) -> bool {
        self.observer("billing").await.paused
    }

    pub(super) async fn last_actor(&self) -> String {
        self.ensue.operator().audit(&Default::default(), None, 1).await.unwrap().remove(0).by
    }
}

/// Returns credentials that have, for each role, a user named after it and a token named like `viewer-bot`.
pub(super) fn credentials() -> Credentials {
    let quick = Argon2::from(Params::new(8, 1, 1, None).unwrap());
    let hash = quick.hash_password(PASSWORD.as_bytes()).unwrap().to_string();
    let roles = [
        ("viewer", Role::Viewer),
        ("operator", Role::Operator),
        ("publisher", Role::Publisher),
        ("eraser", Role::Eraser),
    ];
    roles.into_iter().fold(Credentials::new(), |all, (name, role)| {
        all.user(name, &hash, role).unwrap().token(format!("{name}-bot"), &token(name), role).unwrap()
    })
}

pub(super) fn token(role: &str) -> String {
    format!("the-token-of-the-{role}")
}

pub(super) async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

pub(super) async fn text(request: RequestBuilder) -> String {
    request.send().await.unwrap().text().await.unwrap()
}

pub(super) async fn location(request: RequestBuilder) -> String {
    header(&request.send().await.unwrap(), "location")
}

/// Sends a request whose answer must be a problem with this status, and returns the body.
pub(super) async fn problem(request: RequestBuilder, status: u16) -> String {
    let response = request.send().await.unwrap();
    let (found, url) =
        ((response.status().as_u16(), header(&response, "content-type")), response.url().clone());
    let text = response.text().await.unwrap();
    assert_eq!(found, (status, "application/problem+json".to_owned()), "{url}: {text}");
    let body: Value = serde_json::from_str(&text).unwrap();
    assert!(
        body["status"] == status && body["detail"].as_str().is_some_and(|text| !text.is_empty()),
        "{text}"
    );
    text
}

/// Returns a header's value, which is empty if there is no such header.
pub(super) fn header(response: &Response, name: &str) -> String {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
}

#[track_caller]
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

pub(super) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            sleep(Duration::from_millis(25)).await;
        }
    };
    assert!(timeout(Duration::from_mins(3), waiting).await.is_ok(), "gave up waiting until {what}");
}
