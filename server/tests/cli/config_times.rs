//! What the config says of a mistake in a timer rule or a schedule.

use crate::support::*;

const RULE: [(&str, &str); 3] =
    [("events", r#"["cart.updated"]"#), ("after", r#""2h""#), ("type", r#""cart.left""#)];
const SCHEDULE: [(&str, &str); 2] = [("cron", r#""0 3 * * *""#), ("type", r#""report.due""#)];

async fn mistake_in(config: &str) -> String {
    let project = Project::sqlite();
    project.write("ensue.toml", config);
    project.ensue("check").await.error()
}

/// Returns a line for each of the required keys but one.
fn all_but(left_out: &str, required: &[(&str, &str)]) -> String {
    let others = required.iter().filter(|(key, _)| *key != left_out);
    Vec::from_iter(others.map(|(key, value)| format!("{key} = {value}"))).join("\n")
}

#[tokio::test]
async fn a_mistake_in_a_rule_is_traced_to_its_own_key() {
    for (key, value, cause) in [
        ("events", "[]", "it has no events"),
        ("events", r#"["a*b"]"#, "`a*b` is not a pattern"),
        ("after", r#""2""#, "a duration with its unit"),
        ("after", "7200", r#"expected a duration with its unit, in quotes, like "90s", "30m" or "2h""#),
        ("after", r#""30M""#, "like 30m or 30months"),
        ("after", r#""0s""#, "more than zero"),
        ("cancel", r#"["cart.updated"]"#, "in both `events` and `cancel`"),
        ("type", r#""cart.*""#, "is a pattern"),
        ("sequence", r#""Not valid""#, "not a valid name"),
        ("start", r#""later""#, r#""now" or "beginning""#),
        ("cancels", "[]", "did you mean `cancel`?"),
        ("data", "{}", "the data of the event that set it"),
    ] {
        let error = mistake_in(&format!("[timers.t]\n{key} = {value}\n{}", all_but(key, &RULE))).await;
        assert_has(&error, &format!("ensue.toml:2: timers.t.{key}: "));
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn a_mistake_in_a_schedule_is_traced_to_its_own_key() {
    for (key, value, cause) in [
        ("cron", r#""0 3 * *""#, "give five fields"),
        ("cron", r#""61 3 * * *""#, "is not a cron expression"),
        ("zone", r#""Europe/Berln""#, "did you mean `Europe/Berlin`?"),
        ("missed", r#""lastest""#, r#"expected "latest", "all" or "skip"; did you mean "latest"?"#),
        ("missed", r#""never""#, r#"expected "latest", "all" or "skip""#),
        ("grace", r#""5M""#, "a bare `M` is ambiguous"),
        ("grace", "60", "a duration with its unit, in quotes"),
        ("grace", r#""10ms""#, "at least a second"),
        ("type", r#""""#, "its type is empty"),
        ("stream", r#""""#, "its stream is empty"),
        ("data", "[1, -inf]", "JSON has no `inf` or `nan`"),
        ("data", r#""${HOME}""#, "a variable cannot be used here"),
        ("sequence", r#""Not valid""#, "not a valid name"),
        ("mised", r#""all""#, "did you mean `missed`?"),
        ("timezone", r#""UTC""#, "did you mean `zone`?"),
    ] {
        let error = mistake_in(&format!("[schedules.s]\n{key} = {value}\n{}", all_but(key, &SCHEDULE))).await;
        assert_has(&error, &format!("ensue.toml:2: schedules.s.{key}: "));
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn a_required_key_is_asked_for_at_the_heading() {
    for (section, required) in [("timers.t", &RULE[..]), ("schedules.s", &SCHEDULE[..])] {
        for (key, _) in required {
            let error = mistake_in(&format!("\n[{section}]\n{}", all_but(key, required))).await;
            assert_has(&error, &format!("ensue.toml:2: {section}.{key}: it is required; add {key} = "));
        }
    }
}

#[tokio::test]
async fn a_mistake_in_a_heading_or_inside_the_data_has_its_own_line() {
    let (rule, schedule) = (all_but("", &RULE), all_but("", &SCHEDULE));
    for (config, message) in [
        ("[timer.t]".to_owned(), "1: timer: unknown key; did you mean `timers`?"),
        (
            format!("[timers.a]\n{rule}\n[schedules.a]\n{schedule}"),
            "5: schedules.a: a timer rule has the same name",
        ),
        (
            format!("[schedules.s]\n{schedule}\n[schedules.s.data]\na = 1\nb.c = nan"),
            "6: schedules.s.data.b.c: JSON",
        ),
    ] {
        assert_has(&mistake_in(&config).await, &format!("ensue.toml:{message}"));
    }
}

#[tokio::test]
async fn the_other_durations_still_take_a_bare_m() {
    let project = Project::sqlite();
    project.configure(r#"unwanted_after = "1M""#);
    project.ensue("check").await.success();
}

#[tokio::test]
async fn check_prints_each_timer_rules_delay_in_words() {
    let project = Project::sqlite();
    let rest = all_but("after", &RULE);
    project.configure(&format!("[timers.a]\nafter = \"90m\"\n{rest}\n[timers.b]\nafter = \"2w\"\n{rest}"));
    let report = one_line(&project.ensue("check").await.success());
    assert_has(&report, "ok timer rule a a timer is due 1 hour 30 minutes after the event that sets it");
    assert_has(&report, "ok timer rule b a timer is due 14 days after");
}

#[tokio::test]
async fn the_starters_examples_pass_the_check() {
    let project = Project::sqlite();
    let starter = include_str!("../../src/config/starter.toml");
    let examples = ["# [timers.", "# [schedules."].map(|heading| {
        let example = starter[starter.find(heading).unwrap()..].split("\n\n").next().unwrap();
        Vec::from_iter(example.lines().map(|line| line.trim_start_matches("# "))).join("\n")
    });
    project.configure(&examples.join("\n"));
    assert_has(&project.ensue("check").await.success(), "schedule nightly");
}
