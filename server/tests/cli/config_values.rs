//! What the config says of a value with the wrong shape, and which values a command reads at all.

use crate::support::*;

const TEXT: &str = "expected a string in quotes";
const LIST: &str = r#"expected a list of strings, like ["a", "b"]"#;
const NUMBER: &str = "expected a whole number from 0 to 4294967295, without quotes";

async fn error_of(command: &str, config: &str) -> String {
    let project = Project::sqlite();
    project.write("ensue.toml", config);
    project.ensue(command).await.error()
}

/// The whole message is compared, which also shows that it does not repeat the value.
#[tokio::test]
async fn a_value_of_the_wrong_shape_is_told_what_was_expected() {
    for (line, key, cause) in [
        ("url = 7", "url", TEXT),
        ("url = 2030-01-31", "url", TEXT),
        ("timeout = 1.5", "timeout", TEXT),
        (r#"events = "hunter2""#, "events", LIST),
        (r#"events = ["a", 7]"#, "events", LIST),
        (r#"retries = "hunter2""#, "retries", NUMBER),
        ("retries = 4294967296", "retries", NUMBER),
        (r#"ordered = "hunter2""#, "ordered", "expected true or false, without quotes"),
        ("secret = 123456", "secret", TEXT),
        (r#"secret = { a = "hunter2" }"#, "secret", TEXT),
        ("secret = [123456]", "secret", LIST),
        ("secret = []", "secret", "the list is empty; fill it, or leave the key out"),
        (r#"backoff = "2h""#, "backoff", r#"the first wait may be at most "1h""#),
        (r#"headers = "hunter2""#, "headers", r#"expected a table of strings, like { name = "value" }"#),
        (r#"headers.a = ["hunter2"]"#, "headers.a", TEXT),
        ("options.a.b = 7", "options.a.b", TEXT),
        (r#"key = ["${UNSET}"]"#, "key", "the environment variable UNSET is not set; set it"),
    ] {
        let error = error_of("migrate", &format!("[destinations.d]\n{line}")).await;
        assert_eq!(error, format!("ensue.toml:2: destinations.d.{key}: {cause}"));
    }
}

#[tokio::test]
async fn a_mistake_has_its_own_line_however_its_section_is_written() {
    for (config, start) in [
        ("[destinations.d]\n[destinations.d.headers]\n\na = 7", "4: destinations.d.headers.a: expected"),
        ("[destinations]\n\nd = { events = [] }", "3: destinations.d.url: it is required; add url = \"http"),
        ("\npollers.p.type = 7", "2: pollers.p.type: expected"),
        ("[[sinks.r]]\nsequence = \"a\"\n[[sinks.r]]", "3: sinks.r.url: it is required"),
        ("[[pollers.p]]", "1: pollers.p: expected a section with a name, like [pollers.my-name]"),
        ("sinks = 7", "1: sinks: expected a section with a name, like [sinks.my-name] or [[sinks.my-name]]"),
        ("[users.ada]\npassword_hash = x", "2:17: password_hash: not valid TOML"),
        ("[pollers.p]\nzone = 7\nbatch = \"7\"", "2: pollers.p.zone: expected"),
    ] {
        assert_has(&error_of("migrate", config).await, &format!("ensue.toml:{start}"));
    }
}

#[tokio::test]
async fn a_section_that_is_left_out_has_its_keys_checked_but_not_its_values() {
    let (project, section) = (Project::sqlite(), "[destinations.d]\nurl = \"${UNSET}\"\n");
    project.ensue("migrate").await.success();
    project.configure(&format!("{section}retries = \"many\""));
    project.ensue("status").await.success();
    assert_has(&error_of("status", &format!("{section}retires = 3")).await, "did you mean `retries`?");
}

#[tokio::test]
async fn a_database_that_a_flag_replaces_is_not_read() {
    let project = Project::sqlite();
    project.write("ensue.toml", "database = \"${UNSET}\"");
    project.ensue("migrate --database sqlite://flag.db").await.success();
}
