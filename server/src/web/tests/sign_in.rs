//! Signing in and out.

use std::time::Duration;

use futures_util::future::join_all;

use super::support::*;
use crate::web::assets;

#[tokio::test]
async fn a_stranger_signs_in_and_arrives_where_they_were_going() {
    let server = TestServer::guarded().await;
    let form = location(server.get("/failed?observer=billing&key=a%20b")).await;
    let next = form.strip_prefix("/sign-in?next=").unwrap();
    let page = text(server.get(&form)).await;
    assert_has(&page, r#"value="/failed?observer=billing&amp;key=a%20b""#);
    assert!(page.starts_with("<!DOCTYPE html>") && !page.contains("<script"), "{page}");
    assert_eq!(status(server.get(&format!("/assets/{}", assets::names().style))).await, StatusCode::OK);

    let response = server.sign_in("viewer", &format!("{PASSWORD}&next={next}")).send().await.unwrap();
    assert_eq!(header(&response, "location"), "/failed?observer=billing&key=a%20b");
    let cookie = header(&response, "set-cookie");
    assert!(cookie.ends_with("; HttpOnly; SameSite=Lax; Path=/; Max-Age=43200"), "{cookie}");
    let among_others = format!("theme=é; {}; a=b", cookie.split_once(';').unwrap().0);
    assert_eq!(status(server.get("/failed").header("cookie", among_others.as_bytes())).await, StatusCode::OK);
}

#[tokio::test]
async fn a_link_cannot_lead_off_the_site_after_signing_in() {
    let server = TestServer::guarded().await;
    for next in [
        "//other.example",
        "/%5Cother.example",
        "/%09/other.example",
        "https://other.example",
        "%C3%A9",
        "/%0D%0Aa:b",
        "",
    ] {
        assert_eq!(
            location(server.sign_in("viewer", &format!("{PASSWORD}&next={next}"))).await,
            "/",
            "{next}"
        );
    }
}

#[tokio::test]
async fn a_wrong_name_and_a_wrong_password_get_the_same_answer() {
    let server = TestServer::guarded().await;
    for (name, password) in [("viewer", "wrong"), ("viewer", ""), ("nobody", PASSWORD), ("%22><b>", PASSWORD)]
    {
        let response = server.sign_in(name, password).send().await.unwrap();
        assert_eq!(
            (response.status(), header(&response, "set-cookie")),
            (StatusCode::FORBIDDEN, String::new())
        );
        let page = response.text().await.unwrap();
        assert_has(&page, "The name or the password is wrong.");
        assert!(!page.contains("\"><b>") && !page.contains(PASSWORD), "{page}");
    }
}

#[tokio::test]
async fn only_five_guesses_are_judged_even_if_they_come_at_once() {
    let server = TestServer::guarded().await;
    for name in ["viewer", "nobody"] {
        let mut answers = join_all((0..8).map(|_| status(server.sign_in(name, "guess")))).await;
        answers.sort();
        assert_eq!(answers, [403, 403, 403, 403, 403, 429, 429, 429]);
    }
    let right =
        server.sign_in("viewer", PASSWORD).header("x-forwarded-for", "192.0.2.1").send().await.unwrap();
    assert_eq!((right.status().as_u16(), header(&right, "set-cookie")), (429, String::new()));
    assert!(header(&right, "retry-after").parse::<u64>().unwrap() <= 301);
    assert_has(&right.text().await.unwrap(), "Too many attempts. Try again in ");
    assert_eq!(status(server.sign_in("operator", PASSWORD)).await, StatusCode::SEE_OTHER);
}

#[tokio::test]
async fn a_success_forgives_earlier_slips() {
    let server = TestServer::guarded().await;
    for _ in 0..2 {
        join_all((0..4).map(|_| status(server.sign_in("viewer", "slip")))).await;
        assert_eq!(status(server.sign_in("viewer", PASSWORD)).await, StatusCode::SEE_OTHER);
    }
}

#[tokio::test]
async fn signing_out_ends_that_session_on_the_server() {
    let server = TestServer::guarded().await;
    let (here, elsewhere) = (server.session("viewer").await, server.session("viewer").await);
    let response = server.post("/sign-out").header("cookie", &here).send().await.unwrap();
    assert_eq!(header(&response, "location"), "/sign-in");
    assert_has(&header(&response, "set-cookie"), "Max-Age=0");
    assert_eq!(status(server.get("/live").header("cookie", here)).await, StatusCode::UNAUTHORIZED);
    assert_eq!(status(server.get("/live").header("cookie", elsewhere)).await, StatusCode::OK);
}

#[tokio::test]
async fn a_session_expires() {
    let brief = credentials().session_lifetime(Duration::from_millis(50));
    let server = TestServer::serving(|operator| router(operator, Access::credentials(brief))).await;
    let cookie = server.session("operator").await;
    until("the session has expired", async || {
        status(server.api("GET /status").header("cookie", &cookie)).await == 401
    })
    .await;
    assert_eq!(location(server.submit_pause("billing").header("cookie", &cookie)).await, "/sign-in");
    assert!(!server.is_paused().await);
}

#[tokio::test]
async fn over_https_the_cookie_is_secure() {
    let server = TestServer::guarded().await;
    let response =
        server.sign_in("viewer", PASSWORD).header("x-forwarded-proto", "https").send().await.unwrap();
    assert_has(&header(&response, "set-cookie"), "; Secure");
}

#[tokio::test]
async fn the_page_says_when_nobody_can_sign_in() {
    let tokens = Credentials::new().token("shop", &token("publisher"), Role::Publisher).unwrap();
    let server = TestServer::serving(|operator| router(operator, Access::credentials(tokens))).await;
    assert_has(&text(server.get("/sign-in")).await, "no users");
    assert_eq!(status(server.sign_in("shop", &token("publisher"))).await, StatusCode::FORBIDDEN);
    assert_eq!(location(TestServer::start().await.get("/sign-in")).await, "/");
}
