//! The commands on failed messages.

use crate::support::*;

on_both_databases!(
    retry_and_discard_act_on_the_selected_messages_and_free_their_keys,
    messages_are_listed_grouped_edited_and_waited_for,
    retrying_and_held_messages_are_discarded_only_when_named
);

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
        assert_eq!(report["retried"], 0, "{filter}");
    }
    let report = project.ensue("retry billing --key order-1 --class refused --type order.*").await.success();
    assert_eq!(report, "Retrying 1 failed message.\n");
    receiver.events(4).await;
    assert_eq!(project.ensue("discard billing --json").await.json()["discarded"], 1);

    let events = receiver.events(5).await;
    let accepted: Vec<_> = events[2..].iter().map(|event| [&event["subject"], &event["type"]]).collect();
    let expected = [["order-1", "order.placed"], ["order-1", "order.paid"], ["order-2", "order.paid"]];
    assert_eq!(json!(accepted), json!(expected));
    assert_eq!(project.observer("billing").await["failed"], 0);
}

async fn messages_are_listed_grouped_edited_and_waited_for(project: Project) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::UNPROCESSABLE_ENTITY);
    project.configure(&(receiver.as_destination() + "backoff = [\"1h\"]"));
    project.ensue("migrate").await.success();
    project.publish("order.placed", "order-1", r#"{"total": "12"}"#).await;
    project.publish("order.placed", "order-2", "{}").await;
    let _worker = project.ensue("run").start();
    project.until_count("billing", "failed", 2).await;

    let causes = project.ensue("failed --causes").await.success();
    assert!(causes.lines().nth(1).unwrap().starts_with("2      billing   refused"), "{causes}");
    let again = project.ensue("retry billing --wait").await;
    assert_eq!(
        (again.code, &*again.stdout),
        (Some(1), "Retrying 2 failed messages. Done: 0. Failed again: 2.\n")
    );

    assert_has(&project.ensue("operations").await.success(), "retry all of billing");

    let id = project.ensue("failed billing --key order-1 --json").await.json()["messages"][0]["id"].take();
    assert_has(&project.ensue(&format!("failed --id {id}")).await.success(), r#"Data: {"total": "12"}"#);
    receiver.answer(StatusCode::INTERNAL_SERVER_ERROR);
    project.ensue(&format!("edit {id} -")).stdin("\u{feff}{\"total\": 12}\r\n").await.success();
    project.until_count("billing", "retrying", 1).await;
    assert_has(&project.ensue("failed --retrying").await.success(), "order-1");

    receiver.answer(StatusCode::OK);
    let report = project.ensue("retry billing --now --wait --json").await.json();
    assert_eq!([&report["retried"], &report["hurried"], &report["done"]], [1, 1, 1]);
    project.until_count("billing", "done", 2).await;
    assert_eq!(receiver.bodies().iter().filter(|body| body.ends_with(r#"{"total": 12}}"#)).count(), 2);
    assert_has(&project.ensue("operations").await.success(), &format!("retry message {id}"));
}

async fn retrying_and_held_messages_are_discarded_only_when_named(project: Project) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::INTERNAL_SERVER_ERROR);
    project.configure(&(receiver.as_destination() + "backoff = [\"1h\"]"));
    project.ensue("migrate").await.success();
    for event_type in ["order.placed", "order.paid", "order.packed", "order.sent"] {
        project.publish(event_type, "order-1", "{}").await;
    }
    let _worker = project.ensue("run").start();
    project.until_count("billing", "held", 3).await;
    receiver.answer(StatusCode::OK);
    assert_eq!(
        project.ensue("discard billing").await.success(),
        "Discarded 0 failed messages. Some are retrying; to discard those, add --retrying.\n"
    );

    let id = project.ensue("failed --held --type order.paid --json").await.json()["messages"][0]["id"].take();
    for selection in [&format!("--id {id}"), "--held --type order.packed"] {
        let report = project.ensue(&format!("discard billing {selection}")).await.success();
        assert_eq!(report, "Discarded 1 held message.\n");
    }
    assert_eq!(
        project.ensue("discard billing --retrying").await.success(),
        "Discarded 1 retrying message.\n"
    );
    project.until_count("billing", "done", 1).await;
    let types = Vec::from_iter(receiver.events(2).await.into_iter().map(|mut event| event["type"].take()));
    assert_eq!(types, ["order.placed", "order.sent"]);
    assert_has(
        &project.ensue("operations").await.success(),
        "discard all of billing with the state retrying",
    );
}
