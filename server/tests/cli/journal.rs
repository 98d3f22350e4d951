//! `retry` and `discard`.

use crate::support::*;

on_both_databases!(retry_and_discard_act_on_the_selected_messages_and_free_their_keys);

async fn retry_and_discard_act_on_the_selected_messages_and_free_their_keys(project: Project) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::UNPROCESSABLE_ENTITY);
    project.configure(&receiver.as_destination());
    project.ensue("migrate").await.success();
    for stream in ["order-1", "order-2"] {
        project.publish("order.placed", stream, "{}").await;
        project.publish("order.paid", stream, "{}").await;
    }
    let _worker = project.ensue("run").start();
    project.until_count("billing", "failed", 2).await;
    project.until_count("billing", "held", 2).await;
    receiver.answer(StatusCode::OK);

    for filter in ["--class timeout", "--type invoice.*", "--id 0"] {
        let report = project.ensue(&format!("retry billing {filter} --json")).await.json();
        assert_eq!(report, json!({ "retried": 0 }), "{filter}");
    }
    let report = project.ensue("retry billing --key order-1 --class refused --type order.*").await.success();
    assert_eq!(report, "Retrying 1 failed message.\n");
    receiver.events(4).await;
    assert_eq!(project.ensue("discard billing --json").await.json(), json!({ "discarded": 1 }));

    let events = receiver.events(5).await;
    let accepted: Vec<_> = events[2..].iter().map(|event| [&event["subject"], &event["type"]]).collect();
    let expected = [["order-1", "order.placed"], ["order-1", "order.paid"], ["order-2", "order.paid"]];
    assert_eq!(json!(accepted), json!(expected));
    assert_eq!(project.observer("billing").await["failed"], 0);
}
