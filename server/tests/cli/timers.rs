//! Timers and timer rules, from the config and the command line.

use crate::support::*;

on_both_databases!(
    a_config_with_only_a_database_fires_the_timers_that_sql_sets,
    timers_are_listed_by_due_time_with_filters_and_pages,
    a_name_of_digits_is_never_taken_for_an_id,
    a_rule_fires_for_each_stream_that_was_not_cancelled,
    forgetting_a_rule_needs_consent_to_delete_its_timers,
);

const RULE: &str = r#"[timers.abandoned]
events = ["cart.updated"]
cancel = ["cart.checked_out"]
type = "cart.abandoned"
start = "beginning"
"#;

/// Returns one field of each timer that `timers` lists with these flags.
async fn listed(project: &Project, flags: &str, field: &str) -> Value {
    let page = project.ensue(&format!("timers --json {flags}")).await.json();
    page["timers"].as_array().unwrap().iter().map(|timer| timer[field].clone()).collect()
}

async fn a_config_with_only_a_database_fires_the_timers_that_sql_sets(project: Project) {
    let mut run = project.ensue("run").start();
    run.line_after("Dashboard: ").await;
    project.set_timer("later", "hold.expired", "2100-01-01 00:00:00").await;
    project.set_timer("past", "hold.expired", "2020-01-01 00:00:00").await;
    until("the timer has fired", async || !project.events().await.is_empty()).await;

    let events = project.events().await;
    assert_eq!(json!([events.len(), events[0]["subject"]]), json!([1, "past"]));
    let concerns = async || project.ensue("status --json").await.json()["concerns"].clone();
    until("the timer that waits is no concern", async || concerns().await == json!([])).await;
    let table = one_line(&project.ensue("status").await.success());
    assert_has(&table, "PENDING OVERDUE NOTES the application 2100-01-01T00:00:00Z 1 0");
}

async fn timers_are_listed_by_due_time_with_filters_and_pages(project: Project) {
    project.ensue("migrate").await.success();
    assert_eq!(project.ensue("timers").await.success(), "No timer matches.\n");
    project.set_timer("c", "hold.expired", "2100-03-01 00:00:00").await;
    project.set_timer("a", "hold.expired", "2100-01-01 00:00:00").await;
    project.set_timer("b", "trial.ended", "2100-02-01 00:00:00").await;

    for (flags, names) in [
        ("", json!(["a", "b", "c"])),
        ("--type hold.*", json!(["a", "c"])),
        ("--stream b", json!(["b"])),
        ("--name c", json!(["c"])),
        ("--since 2100-02-01", json!(["b", "c"])),
        ("--until 2100-02-01", json!(["a"])),
    ] {
        assert_eq!(listed(&project, flags, "name").await, names, "{flags}");
    }
    let first = project.ensue("timers --limit 2").await.success();
    assert_has(&one_line(&first), "2100-01-01T00:00:00Z a - hold.expired a");
    let (_, next) = first.split_once("The next page is ").unwrap();
    assert_eq!(listed(&project, next, "name").await, json!(["c"]));

    let details = project.ensue("timer b").await.success();
    assert_has(&details, "Name: b\nDue: 2100-02-01T00:00:00Z\n");
    assert_has(&details, r#"Data: {"total": 12.50}"#);
    assert_has(&project.ensue("timers --rule absent").await.error(), "nothing is registered as `absent`");
}

async fn a_name_of_digits_is_never_taken_for_an_id(project: Project) {
    project.ensue("migrate").await.success();
    project.set_timer("first", "hold.expired", "2100-01-01 00:00:00").await;
    let id = project.ensue("timer first --json").await.json()["id"].to_string();
    assert_has(&project.ensue(&format!("cancel-timer {id}")).await.error(), &format!("write --id {id}"));
    for unclear in ["cancel-timer".to_owned(), format!("cancel-timer first --id {id}")] {
        assert_eq!(project.ensue(&unclear).await.code, Some(2), "{unclear}");
    }

    project.set_timer(&id, "trial.ended", "2100-01-01 00:00:00").await;
    let fired = project.ensue(&format!("fire-timer {id} --json")).await.json();
    let event = project.events().await.remove(0);
    assert_eq!(json!([event["type"], event["id"]]), json!(["trial.ended", fired["event"]["id"]]));
    assert_eq!(listed(&project, "", "name").await, json!(["first"]));

    assert_eq!(
        project.ensue(&format!("cancel-timer --id {id}")).await.success(),
        "Cancelled the timer first for hold.expired, which was due at 2100-01-01T00:00:00Z.\n"
    );
    assert_has(&project.ensue(&format!("fire-timer --id {id}")).await.error(), "there is no timer");
    assert_eq!(listed(&project, "", "name").await, json!([]));
    assert_eq!(project.events().await.len(), 1);
}

async fn a_rule_fires_for_each_stream_that_was_not_cancelled(project: Project) {
    project.configure(&format!("{RULE}after = \"1s\""));
    project.ensue("migrate").await.success();
    // One statement publishes all three, so the cancel is in time however slow the machine is.
    let rows =
        "('cart.updated', 'paid', '{}'), ('cart.checked_out', 'paid', '{}'), ('cart.updated', 'left', '[7]')";
    let publish = if project.is_postgres() {
        format!("SELECT ensue.publish(t, s, d) FROM (VALUES {rows}) v (t, s, d)")
    } else {
        format!("INSERT INTO ensue_publish (type, stream, data) VALUES {rows}")
    };
    project.sql(&publish).await;
    let _run = project.ensue("run --only worker").start();
    until("a timer has fired", async || project.events().await.len() > 3).await;

    let events = project.events().await;
    let fired = ["type", "subject", "data", "causationid"].map(|field| &events[3][field]);
    assert_eq!(json!(fired), json!(["cart.abandoned", "left", [7], events[2]["id"]]));
    assert_eq!(events[3]["timerrule"], "abandoned");
    assert_eq!(listed(&project, "", "stream").await, json!([]));
    assert_eq!(project.events().await.len(), 4);
}

async fn forgetting_a_rule_needs_consent_to_delete_its_timers(project: Project) {
    project.configure(&format!("{RULE}after = \"2h\""));
    let mut run = project.ensue("run --only worker").start();
    run.line_after("The worker is running").await;
    project.set_timer("own", "hold.expired", "2100-01-01 00:00:00").await;
    for cart in ["cart-1", "cart-2"] {
        project.publish("cart.updated", cart, "{}").await;
    }
    until("the rule has set both timers", async || {
        listed(&project, "--rule abandoned", "stream").await == json!(["cart-1", "cart-2"])
    })
    .await;
    let table = one_line(&project.ensue("status").await.success());
    assert_has(&table, "Z 2 0 cart.abandoned 2h after cart.updated, unless cart.checked_out");
    assert_has(&table, "abandoned timer rule");
    assert_has(&project.ensue("timers").await.success(), "TIMER RULE");
    let id = listed(&project, "--rule abandoned", "id").await[0].to_string();
    assert_has(&project.ensue(&format!("timer --id {id}")).await.success(), "Timer rule: abandoned\n");
    for command in ["timer", "fire-timer", "cancel-timer"] {
        assert_has(
            &project.ensue(&format!("{command} abandoned")).await.error(),
            "`timers --rule abandoned`",
        );
    }
    assert_has(&project.ensue("pause abandoned").await.success(), "during the pause fire after it");
    assert_has(&project.ensue("resume abandoned").await.success(), "fires the timers that are still due");

    project.configure("");
    assert_has(&project.ensue("forget abandoned").await.error(), "a live worker has `abandoned`");
    run.terminate().await;
    run.finish().await.success();
    for flags in ["", "--accept timers:1"] {
        let refusal = project.ensue(&format!("forget abandoned {flags}")).await.error();
        assert_has(&refusal, "deletes 2 pending timers");
        assert_has(&refusal, "--accept timers:2");
    }
    assert_eq!(
        project.ensue("forget abandoned --accept timers:2").await.success(),
        "Forgot abandoned, and deleted its 2 pending timers.\n"
    );
    assert_eq!(listed(&project, "", "name").await, json!(["own"]));
}

#[tokio::test]
async fn an_overdue_timer_shows_with_its_cause() {
    let project = Project::sqlite();
    project.ensue("migrate").await.success();
    project.set_timer("late", "hold.expired", "2020-01-01 00:00:00").await;
    project.sql("UPDATE ensue__timers SET set_at = set_at - 600000000").await;

    let status = one_line(&project.ensue("status").await.success());
    assert_has(&status, "the application 2020-01-01T00:00:00Z 1 1 overdue by 1");
    assert_has(&status, "min; no worker is alive");
    assert_has(&one_line(&project.ensue("timers").await.success()), "hold.expired late overdue");
}
