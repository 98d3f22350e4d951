//! The config file, and the flags and variables that override it.

use crate::support::*;

const BILLING: &str = "[destinations.billing]\nurl = \"http://127.0.0.1/hooks\"\nevents = [\"*\"]\n";
const TOTALS: &str = "[[reducers.totals]]\nurl = \"http://127.0.0.1/reduce\"\nevents = [\"*\"]\n";

/// `migrate` reads the whole file and connects to no destination.
pub(crate) async fn mistake_in(config: &str) -> String {
    let project = Project::sqlite();
    project.write("ensue.toml", config);
    project.ensue("migrate").await.error()
}

#[tokio::test]
async fn a_mistake_names_the_file_line_and_key() {
    for (config, start) in [
        ("\nmigrate = \"no\"", "ensue.toml:2: migrate: expected true or false"),
        ("database = \"ensue.db\"", "ensue.toml:1: database: expected a URL"),
        ("listen = all", "ensue.toml:1:10: listen: not valid TOML"),
        ("\n\nlease = \"1ms\"", "ensue.toml:3: lease: the lease must be"),
        ("[destinations]\nurl = \"x\"", "ensue.toml:2: destinations.url: expected a section with a name"),
        ("\n[destinations.a]\nevents = [\"*\"]", "ensue.toml:2: destinations.a.url: it is required"),
        ("[pollers.p]\ntable = \"t\"\nbatch = 0", "ensue.toml:3: pollers.p.batch: its batch size"),
        ("[pollers.p]\ndeletes = {}", "ensue.toml:2: pollers.p.deletes: expected \"sweep\""),
        ("[pollers.p]\ndeletes = { column = \"${UNSET}\" }", "UNSET"),
        ("[reducers.r]\nurl = \"http://127.0.0.1\"", "ensue.toml:1: reducers.r.events: it is required"),
        (
            &format!("{TOTALS}{TOTALS}version = 2\nreplay_rate = 0"),
            "ensue.toml:8: reducers.totals.replay_rate: ",
        ),
        (
            &format!("{TOTALS}{TOTALS}"),
            "ensue.toml:1: reducers.totals or ensue.toml:4: reducers.totals: version 1",
        ),
        (
            &format!("{TOTALS}indexes = [\"a b\"]"),
            "ensue.toml:4: reducers.totals.indexes: `a b` cannot be indexed",
        ),
        (
            &format!("{TOTALS}columns = {{ total = \"money\" }}"),
            "ensue.toml:4: reducers.totals.columns.total: expected one of text, integer, numeric",
        ),
        (
            &format!("{TOTALS}columns = {{ city = {{ type = \"text\", feild = \"a.b\" }} }}"),
            "ensue.toml:4: reducers.totals.columns.city: unknown field `feild`",
        ),
        (
            &format!("{TOTALS}columns = {{ key = \"text\" }}"),
            "reducers.totals.columns: `key` cannot name a column",
        ),
        ("[sinks.totals]\nsequence = \"out\"", "ensue.toml:1: sinks.totals: this program has no reducer"),
        (&format!("{TOTALS}[sinks.totals]\nsequence = \"main\""), "ensue.toml:5: sinks.totals.sequence: "),
        (
            "[sinks.totals]\nsequence = \"a\"\nurl = \"b\"",
            "ensue.toml:3: sinks.totals.url: a sink is a sequence or",
        ),
        (&BILLING.replace("[\"*\"]", "[\"a*b\"]"), "ensue.toml:3: destinations.billing.events: `a*b` is not"),
        (
            "[retention.main]\nkeep = \"3m\"",
            "ensue.toml:2: retention.main.keep: `m` could be minutes or months",
        ),
        ("[inbound.in]", "ensue.toml:1: inbound.in: it has no way to tell who is sending"),
        ("[pollers.P]", "ensue.toml:1: pollers.P: the poller `P` is not a valid name"),
    ] {
        assert_has(&mistake_in(config).await, start);
    }
}

#[tokio::test]
async fn a_column_is_written_as_a_type_or_as_a_table() {
    let project = Project::sqlite();
    let columns = r#"columns = { total = "numeric", city = { type = "text", field = "address.city" } }"#;
    project.configure(&format!("{TOTALS}{columns}"));
    project.ensue("migrate").await.success();
    let model = r#"{"total": "1.50", "address": {"city": "Porto"}}"#;
    let live = "FROM ensue__tracks WHERE observer = 'totals'";
    project
        .sql(&format!("INSERT INTO ensue__models_totals SELECT generation, 'a', 1, '{model}' {live}"))
        .await;
    assert_eq!(project.value("SELECT city || ' ' || total FROM ensue_totals").await, "Porto 1.5");
}

#[tokio::test]
async fn a_mistake_in_a_destination_is_traced_to_its_own_key() {
    for (key, value, cause) in [
        ("retries", "-1", "a whole number"),
        ("backoff", "\"3\"", "a duration with its unit"),
        ("start", "\"later\"", "\"now\" or \"beginning\""),
        ("timeout", "\"0s\"", "zero"),
        ("lanes", "0", "1 to 256"),
        ("batch", "0", "1 to 1000"),
        ("rate", "0", "nothing would be sent"),
        ("backoff", "[\"1s\", \"soon\"]", "a duration with its unit"),
        ("method", "\"FETCH\"", "POST, PUT"),
        ("queue", "\"q\"", "only RabbitMQ"),
        ("template", "\"{{ data.\"", "syntax error"),
        ("schema", "\"absent.json\"", "No such file"),
        ("headers", "{ \"a b\" = \"c\" }", "a name with a space"),
        ("sequence", "\"Not valid\"", "not a valid name"),
    ] {
        let error = mistake_in(&format!("{BILLING}{key} = {value}")).await;
        assert_has(&error, &format!("ensue.toml:4: destinations.billing.{key}: "));
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn a_mistake_in_a_definition_is_traced_to_its_key_and_its_character() {
    let rules =
        "[[projections.p.on]]\nevents = [\"a\"]\ndelete = true\n[[projections.p.on]]\nevents = [\"b\"]\n";
    let upcasts = "[[upcasts]]\nevents = [\"a\"]\ntype = \"b\"\n[[upcasts]]\nevents = [\"b\"]\n";
    for (start, rest, message) in [
        (rules, "add = { a = 1, b = \"1 && 2\" }", "6:23: projections.p.on.2.add.b: write `and`"),
        (rules, "set.a = 1\nset.b.c = '''\n1 +\n  2 && 3'''", "9:5: projections.p.on.2.set.b.c: write `and`"),
        (
            rules,
            "when = \"type == ‘b’\"",
            "6:17: projections.p.on.2.when: write text between straight quotes",
        ),
        (rules, "remove = [\n\"a\",\n\"b c\"]", "8: projections.p.on.2.remove.2: the name of the field"),
        (rules, "key = [\"a\", \"{{ 1 && 2 }}\"]", "6:19: projections.p.on.2.key.2: write `and`"),
        (rules, "", "4: projections.p.on.2: the rule does nothing"),
        (rules, "sett.a = 1", "6: projections.p.on.2.sett: unknown key; did you mean `set`?"),
        (rules, "set.a = {}", "6: projections.p.on.2.set.a: the table is empty"),
        (rules, "set = { l = [] }", "6: projections.p.on.2.set.l: expected an expression in quotes"),
        (rules, "max.a.b = 2030-01-31", "6: projections.p.on.2.max.a.b: expected an expression in quotes"),
        (upcasts, "set.a = [1]", "6: upcasts.2.set.a: expected an expression in quotes"),
        (upcasts, "rename.a = []", "6: upcasts.2.rename.a: expected a string in quotes"),
        ("[projections.p]\n", "version = 2", "2: projections.p.version: projections have no versions"),
        ("[projections.p.on]\n", "", "1: projections.p.on: expected sections with double brackets"),
        (upcasts, "set.a = \"1 && 2\"", "6:12: upcasts.2.set.a: write `and`"),
        (upcasts, "type = \"${HOME}\"", "6: upcasts.2.type: a variable cannot be used here"),
        (
            BILLING,
            "when = \"source == '${HOME}'\"",
            "4: destinations.billing.when: a variable cannot be used here",
        ),
        (BILLING, "when = \"1 && 2\"", "4:11: destinations.billing.when: write `and`"),
    ] {
        assert_has(&mistake_in(&format!("{start}{rest}")).await, &format!("ensue.toml:{message}"));
    }
    let from_windows = format!("\u{feff}{rules}when = \"1 && 2\"\n").replace('\n', "\r\n");
    assert_has(&mistake_in(&from_windows).await, "ensue.toml:6:11: projections.p.on.2.when: ");
}

#[tokio::test]
async fn an_unknown_key_gets_the_nearest_name_or_else_all_of_them() {
    assert_eq!(
        mistake_in(&format!("{BILLING}retires = 3")).await,
        "ensue.toml:4: destinations.billing.retires: unknown key; did you mean `retries`?"
    );
    assert_has(&mistake_in("[destination.billing]").await, "did you mean `destinations`?");
    assert_has(&mistake_in("zzz = 1").await, "the keys here are database, listen");
}

#[tokio::test]
async fn characters_that_only_look_right_are_named() {
    assert_has(&mistake_in("source\u{a0}= \"shop\"").await, "no-break");
    assert_has(&mistake_in("source = “shop”").await, "curly quotes");
}

#[tokio::test]
async fn no_error_repeats_a_secret() {
    for config in [
        &format!("{BILLING}secret = \"hunter2!\""),
        &format!("{BILLING}secret = hunter2"),
        &format!("{BILLING}secret = \"hunter2"),
        &format!("{BILLING}secret = [\"hunter2\"]"),
        &format!("{BILLING}secret = []"),
        &format!("{BILLING}secert = \"hunter2\""),
        &format!("{BILLING}hunter2"),
        &BILLING.replace("http://", "ftp://user:hunter2@"),
        &BILLING.replace("127.0.0.1", "user:hunter2@127.0.0.1:port"),
        "[sinks.totals]\nurl = \"mongodb://user:hunter2@127.0.0.1:port/shop\"",
        &TOTALS.replace("http://", "ftp://user:hunter2@"),
        "database = \"mysql://user:hunter2@127.0.0.1/shop\"",
    ] {
        let error = mistake_in(config).await;
        assert!(error.starts_with("ensue.toml:") && !error.contains("hunter2"), "{error}");
    }

    let (project, url) = (Project::sqlite(), "mysql://user:hunter2@127.0.0.1/shop");
    let error = project.ensue(&format!("status --database {url}")).await.error();
    let help = project.ensue("--help").env("ENSUE_DATABASE", url).await.success();
    assert!(!error.contains("hunter2") && !help.contains("hunter2"), "{error}\n{help}");
}

#[tokio::test]
async fn a_variable_is_read_from_the_environment_or_named_as_missing() {
    let project = Project::sqlite();
    project.write("ensue.toml", "database = \"sqlite://${STAGE}.db\"");
    let error = project.ensue("migrate").await.error();
    assert_has(&error, "ensue.toml:1: database: the environment variable STAGE is not set");

    project.ensue("migrate").env("STAGE", "staging").await.success();
    assert!(project.path("staging.db").exists());
}

#[tokio::test]
async fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let project = Project::sqlite();
    let existing = || ["flag.db", "variable.db", "test.db"].map(|name| project.path(name).exists());
    let with_variable = |arguments| project.ensue(arguments).env("ENSUE_DATABASE", "sqlite://variable.db");

    with_variable("migrate --database sqlite://flag.db").await.success();
    assert_eq!(existing(), [true, false, false]);
    with_variable("migrate").await.success();
    assert_eq!(existing(), [true, true, false]);
}

#[tokio::test]
async fn a_config_that_is_asked_for_must_exist() {
    assert_has(
        &Project::sqlite().ensue("status --config other.toml").await.error(),
        "no config file other.toml",
    );
}

#[tokio::test]
async fn a_file_saved_on_windows_is_ordinary() {
    let project = Project::sqlite();
    project.write("ensue.toml", &format!("\u{feff}{}", BILLING.replace('\n', "\r\n")));
    assert_eq!(project.ensue("migrate --json").await.json(), json!({ "registered": ["billing"] }));
}
