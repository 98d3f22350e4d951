//! Previews of a declared reducer, and of a definition that is sent as text.

use ensue_model::Definition;

use super::support::*;

const RULE: &str = "[projections.p]\n[[projections.p.on]]\nevents = [\"paid\"]\n";

const SALES: &str = r#"
[projections.sales]
key = ["customer"]
skip_missing_key = true

[[projections.sales.on]]
events = ["paid"]
when = "data.amount>0"
set = { note = '"$${it}\" \\"', address.city = "'Oslo'", seen = true, "['first name']" = "data.customer" }
add = { count = 1, fee = +0.100_000_000_000_000_001, "by[data.customer]".total = "data.amount" }
min.least = "data.amount"
max.most = 0x10

[[projections.sales.on]]
events = ["closed"]
key = ["{{data.customer}}"]
remove = ["by[data.customer]"]

[[projections.sales.on]]
events = ["forgotten"]
delete = true
"#;

fn body(definition: &str) -> String {
    json!({ "definition": definition }).to_string()
}

#[tokio::test]
async fn a_preview_folds_stored_events_and_its_definition_reads_back() {
    let server = TestServer::start().await;
    let paid =
        [5, 7].map(|amount| json!({ "type": "paid", "data": { "customer": "ada", "amount": amount } }));
    server.call("POST /events", &json!(paid).to_string()).await;

    let declared = server.read("/reducers/totals/preview?after=1").await;
    assert_eq!(declared["models"][0]["json"], "14");

    let preview = server.call("POST /projections/preview", &body(SALES)).await;
    let model = preview["models"][0]["json"].as_str().unwrap();
    assert_has(model, "0.200000000000000002");
    let mut model: Value = serde_json::from_str(model).unwrap();
    model["fee"].take();
    let expected = json!({
        "note": "${it}\" \\", "address": { "city": "Oslo" }, "seen": true, "first name": "ada", "count": 2,
        "fee": null, "by": { "ada": { "total": 12 } }, "least": 5, "most": 16,
    });
    assert_eq!(model, expected);

    let definition: Definition = serde_json::from_value(preview["definition"].clone()).unwrap();
    assert_eq!(server.call("POST /projections/preview", &body(&definition.to_toml("sales"))).await, preview);
}

#[tokio::test]
async fn a_mistake_in_a_definition_has_its_place_and_no_variable_is_read() {
    let server = TestServer::start().await;
    for (text, detail) in [
        (format!("{RULE}set.a = \"'é' && 1\""), "line 4, column 14: projections.p.on.1.set.a: write `and`"),
        (
            format!("{RULE}set.a = \"'${{PATH}}'\""),
            "line 4: projections.p.on.1.set.a: a variable cannot be used",
        ),
        (
            RULE.replacen('\n', "\nsequence = \"${PATH}\"\n", 1),
            "line 2: projections.p.sequence: a variable cannot",
        ),
        (format!("{RULE}delete = true\n[[upcasts]]"), "line 5: upcasts: a preview takes one"),
        (format!("{RULE}delete = true\n[projections.a]"), "line 5: projections.a: a preview takes only one"),
        (String::new(), "line 1: there is no projection"),
        ("#".repeat(40_000), "line 1: the text is over 32 KiB"),
    ] {
        assert_has(&problem(server.api("POST /projections/preview").body(body(&text)), 400).await, detail);
    }
    assert_has(
        &problem(server.api("GET /reducers/totals/preview?events=100001"), 400).await,
        "at most 100000",
    );
    assert_has(&problem(server.api("GET /reducers/total/preview"), 404).await, "did you mean `totals`?");
}
