//! Sessions, which several servers share through the database.

use std::time::Duration;

use argon2::{Argon2, Params, PasswordHasher};
use ensue::sqlx;

use super::support::*;

/// Serves the same database three times, under `/a`, `/b` and `/c`. The routers share nothing else.
async fn serving(accesses: [Access; 3]) -> TestServer {
    TestServer::serving(|operator| {
        let mounts = ["/a", "/b", "/c"].into_iter().zip(accesses);
        mounts.fold(axum::Router::new(), |all, (path, access)| {
            all.nest_service(path, router(operator.clone(), access))
        })
    })
    .await
}

async fn three_servers(credentials: [Credentials; 3]) -> TestServer {
    serving(credentials.map(Access::credentials)).await
}

async fn sign_in(server: &TestServer, name: &str) -> String {
    let form = server.post("/a/sign-in").header("content-type", "application/x-www-form-urlencoded");
    let response = form.body(format!("name={name}&password={PASSWORD}")).send().await.unwrap();
    header(&response, "set-cookie").split_once(';').unwrap().0.to_owned()
}

async fn answers(server: &TestServer, cookie: &str) -> Vec<u16> {
    let mut all = Vec::new();
    for path in ["/a", "/b", "/c"] {
        all.push(status(server.get(&format!("{path}/api/v1/audit")).header("cookie", cookie)).await.as_u16());
    }
    all
}

async fn sql(server: &TestServer, sql: &'static str) {
    sqlx::raw_sql(sql).execute(server.ensue.pool()).await.unwrap();
}

fn hash() -> String {
    Argon2::from(Params::new(8, 1, 1, None).unwrap()).hash_password(PASSWORD.as_bytes()).unwrap().to_string()
}

#[tokio::test]
async fn every_server_knows_a_session_and_its_end() {
    let same = credentials();
    let server = three_servers([same.clone(), same.clone(), same]).await;
    let cookie = sign_in(&server, "viewer").await;
    assert_eq!(answers(&server, &cookie).await, [200; 3]);
    let stored: String = sqlx::query_scalar("SELECT id || proof FROM ensue__sessions")
        .fetch_one(server.ensue.pool())
        .await
        .unwrap();
    assert!(!stored.contains(cookie.split_once('=').unwrap().1));

    server.post("/b/sign-out").header("cookie", &cookie).send().await.unwrap();
    assert_eq!(answers(&server, &cookie).await, [401; 3]);
}

#[tokio::test]
async fn a_session_holds_only_with_its_password_and_role() {
    let (own, other) = (hash(), hash());
    let ada = |hash: &str, role| Credentials::new().user("ada", hash, role).unwrap();
    let first = ada(&own, Role::Viewer).user("eve", &own, Role::Viewer).unwrap();
    let server = three_servers([first, ada(&other, Role::Viewer), ada(&own, Role::Operator)]).await;
    assert_eq!(answers(&server, &sign_in(&server, "ada").await).await, [200, 401, 401]);

    let cookie = sign_in(&server, "eve").await;
    sql(&server, "UPDATE ensue__sessions SET name = 'ada'").await;
    assert_eq!(answers(&server, &cookie).await, [401; 3]);
}

#[tokio::test]
async fn use_does_not_prolong_a_session_and_a_shorter_lifetime_applies_at_once() {
    let same = credentials();
    let lasting = |hours| same.clone().session_lifetime(Duration::from_hours(hours));
    let server = three_servers([lasting(4), lasting(2), lasting(9)]).await;
    let cookie = sign_in(&server, "viewer").await;
    for expected in [[200, 401, 200], [401; 3]] {
        sql(&server, "UPDATE ensue__sessions SET began_at = began_at - 10800000000, expires_at = expires_at - 10800000000").await;
        assert_eq!(answers(&server, &cookie).await, expected);
    }
}

#[tokio::test]
async fn a_user_with_too_many_sessions_loses_only_their_own_oldest() {
    let same = credentials();
    let server = three_servers([same.clone(), same.clone(), same]).await;
    let mut cookies = vec![sign_in(&server, "operator").await];
    for _ in 0..101 {
        cookies.push(sign_in(&server, "viewer").await);
    }
    for (index, expected) in [(0, 200), (1, 401), (2, 200), (101, 200)] {
        assert_eq!(answers(&server, &cookies[index]).await, [expected; 3], "{index}");
    }
}

#[tokio::test]
async fn while_sessions_cannot_be_read_a_server_goes_by_what_it_remembers() {
    let same = credentials();
    let server = three_servers([same.clone(), same.clone(), same]).await;
    let (earlier, ended) = (sign_in(&server, "viewer").await, sign_in(&server, "viewer").await);
    sql(&server, "ALTER TABLE ensue__sessions RENAME TO away").await;
    let later = sign_in(&server, "viewer").await;
    server.post("/a/sign-out").header("cookie", &ended).send().await.unwrap();
    assert_eq!([answers(&server, &earlier).await, answers(&server, &later).await], [[200, 503, 503]; 2]);

    sql(&server, "ALTER TABLE away RENAME TO ensue__sessions").await;
    assert_eq!(answers(&server, &earlier).await, [200; 3]);
    assert_eq!(answers(&server, &later).await, [200, 401, 401]);
    until("the sign-out has reached the database", async || answers(&server, &ended).await == [401; 3]).await;
}

#[tokio::test]
async fn a_user_who_is_removed_and_added_again_stays_signed_out_everywhere() {
    let same = credentials();
    let reloaded = Access::credentials(same.clone());
    let all = [reloaded.clone(), Access::credentials(same.clone()), Access::credentials(same.clone())];
    let server = serving(all).await;
    let cookie = sign_in(&server, "viewer").await;
    reloaded.replace_credentials(Credentials::new());
    reloaded.replace_credentials(same);
    assert_eq!(answers(&server, &cookie).await[0], 401);
    until("the other servers know", async || answers(&server, &cookie).await == [401; 3]).await;
    assert_eq!(answers(&server, &sign_in(&server, "viewer").await).await, [200; 3]);
}
