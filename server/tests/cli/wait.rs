//! `wait`.

use crate::support::*;

on_both_databases!(a_token_from_the_api_can_be_waited_for_in_another_process);

async fn a_token_from_the_api_can_be_waited_for_in_another_process(project: Project) {
    let billing = Receiver::start().await;
    billing.hold_requests();
    project.configure(&format!("open_loopback = true\n{}", billing.as_destination()));
    let mut server = project.ensue("run").start();
    let url = server.line_after("Dashboard: ").await + "/api/v1/events";
    // With this many events, the token names only the first and the last.
    let batch = json!(vec![json!({ "type": "order.placed", "subject": "order-1" }); 10]).to_string();
    let answer = client().post(url).body(batch).send().await.unwrap().text().await.unwrap();
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let token = answer["token"].as_str().unwrap();

    let early = project.ensue(&format!("wait billing {token} --timeout 0s")).await.error();
    assert_has(&early, "not yet handled by `billing`");
    assert_has(&project.ensue(&format!("wait biling {token}")).await.error(), "did you mean `billing`?");
    assert_has(&project.ensue("wait billing nonsense").await.error(), "not the token of a publish");

    let waiting = project.ensue("wait billing - --timeout 3min").stdin(&format!("{token}\n")).start();
    billing.answer(StatusCode::OK);
    assert_eq!(waiting.finish().await.success(), "billing has finished the events.\n");
    assert!(billing.bodies().len() >= 10);
}
