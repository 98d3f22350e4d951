//! The `check` command, which tests the config, the upcasts and every connection. It also prints the timer rules'
//! delays and the schedules' next times.

use std::time::Duration;

use chrono::{DateTime, FixedOffset, Utc};
use ensue::{
    ConnectionCheck, Database,
    model::{EventFailure, Kind, UpcastOutcome},
};
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{
        Program, Result, Setup,
        output::{counted, printable, table},
    },
    config::Places,
    delay,
};

/// How many of each schedule's next ticks are printed.
const TICKS_SHOWN: usize = 3;

#[derive(Serialize)]
struct CheckResult {
    name: String,
    ok: bool,
    detail: String,
    warnings: Vec<String>,
    /// A schedule's next ticks, in its own zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    next_ticks: Vec<DateTime<FixedOffset>>,
}

/// Runs the checks and prints their results. A wrong config or an unreachable database ends the command at once. Any
/// other failure is listed with the rest of the results.
pub(super) async fn perform<DB: Database>(mut setup: Setup, mut program: impl Program<DB>) -> Result {
    // Making the builder empties the config's wiring, so the rules are read from it first.
    let timer_rules = Vec::from_iter(
        setup.config.wiring.timer_delays().iter().map(|(name, after)| check_timer_rule(name, *after)),
    );
    let (builder, pool) = setup.inspect(&mut program).await?;
    let connections = builder.check_connections().await;
    let upcasts = builder.check_upcasts().await;
    let schedules = builder.next_ticks(Utc::now(), TICKS_SHOWN);
    let sql = builder.migration_sql().await;
    super::close(&pool).await;
    let sql = sql.map_err(|error| setup.locate(error))?;

    let config = setup.has_config_file.then(|| setup.config_path.display().to_string());
    let config = Ok(config.unwrap_or_else(|| "no file, so the defaults".to_owned()));
    // Missing credentials are only a warning, since a worker with no dashboard needs none.
    let is_open = setup.config.credentials.is_none() && !setup.listen.ip().is_loopback();
    let warnings = Vec::from_iter(is_open.then(|| super::run::needs_credentials(setup.listen)));
    let mut checks = vec![
        CheckResult { warnings, ..CheckResult::new("config".to_owned(), config) },
        CheckResult::new("database".to_owned(), check_tables(DB::NAME, &sql, setup.migrates)),
    ];
    match upcasts {
        Ok(upcasts) => {
            let places = &setup.config.places;
            checks.extend(upcasts.steps.iter().map(|step| check_upcast(step, upcasts.is_whole, places)));
        }
        Err(error) => checks.push(CheckResult::new("upcasts".to_owned(), Err(error.to_string()))),
    }
    checks.extend(connections.into_iter().map(|ConnectionCheck { kind, name, version, outcome, .. }| {
        let success = match kind {
            Kind::Poller => "its table can be read",
            Kind::Reducer => "it answers an empty batch",
            Kind::Sink => "it can be reached",
            _ => "it accepts connections",
        };
        let outcome = outcome.map_err(|error| setup.config.places.locate_check(kind, &name, version, &error));
        let warnings = outcome.clone().unwrap_or_default();
        CheckResult {
            warnings,
            ..CheckResult::new(format!("{kind} {name}"), outcome.map(|_| success.to_owned()))
        }
    }));
    checks.extend(timer_rules);
    checks.extend(schedules.into_iter().map(|(name, ticks)| check_schedule(&name, ticks)));

    let failed: Vec<_> = checks.iter().filter(|check| !check.ok).map(|check| check.name.as_str()).collect();
    let mut text = table(checks.iter().map(CheckResult::row)).trim_fmt();
    text.extend(checks.iter().flat_map(CheckResult::notes).map(|note| format!("\n\n{note}")));
    setup.output.report(json!({ "ok": failed.is_empty(), "checks": checks }), text)?;
    if failed.is_empty() { Ok(()) } else { Err(format!("the check failed for {}", failed.join(", ")).into()) }
}

fn check_tables(kind: &str, pending_sql: &str, migrates: bool) -> Result<String, String> {
    let up_to_date = pending_sql.lines().all(|line| line.is_empty() || line.starts_with("--"));
    match (up_to_date, migrates) {
        (true, _) => Ok(format!("{kind}, up to date")),
        (false, true) => Ok(format!("{kind}, which `run` will migrate")),
        (false, false) => {
            Err("tables are missing, and migrating is off; run the SQL that `migrate --print` gives"
                .to_owned())
        }
    }
}

/// Spells out a timer rule's delay, so that a reader can tell whether its unit says what was meant.
fn check_timer_rule(name: &str, after: Duration) -> CheckResult {
    let detail = format!("a timer is due {} after the event that sets it", delay::in_words(after));
    CheckResult::new(format!("timer rule {name}"), Ok(detail))
}

/// Lists a schedule's next ticks with their weekdays, by which a reader can tell whether the expression says what was
/// meant.
fn check_schedule(name: &str, next_ticks: Vec<DateTime<FixedOffset>>) -> CheckResult {
    let times = Vec::from_iter(next_ticks.iter().map(|tick| tick.format("%a %F %T %:z").to_string()));
    let detail = format!("next on {}", times.join(", "));
    CheckResult { next_ticks, ..CheckResult::new(format!("schedule {name}"), Ok(detail)) }
}

fn check_upcast(step: &UpcastOutcome, is_whole: bool, places: &Places) -> CheckResult {
    let place = places.of_upcast(step.number).unwrap_or_else(|| "in the program".to_owned());
    let (tried, changed, failed) =
        (counted(step.tried, "stored event"), HumanCount(step.changed), HumanCount(step.failed));
    let mut detail = format!("{place}: tried on {tried}, changed {changed}, failed on {failed}");
    if !is_whole {
        detail += "; the time ran out, so only a part of the log was tried";
    }
    let outcome = match &step.failure {
        None => Ok(detail),
        Some(EventFailure { sequence, position, cause, .. }) => Err(format!(
            "{detail}\nThe earliest failure is at position {position} of {sequence}: {}",
            printable(cause)
        )),
    };
    let warnings = Vec::from_iter(upcast_warning(step, is_whole).map(str::to_owned));
    CheckResult { warnings, ..CheckResult::new(format!("upcast {}", step.number), outcome) }
}

/// Says why a step has had no effect. That is no failure, since a new database has no events to change.
fn upcast_warning(step: &UpcastOutcome, is_whole: bool) -> Option<&'static str> {
    if step.changed > 0 || step.failed > 0 {
        None
    } else if step.tried > 0 {
        Some("it changed none of the events that it was tried on; look at its `when` and its fields' names")
    } else if is_whole {
        Some("no stored event has one of its types; look at the spelling of its `events`")
    } else {
        Some("no event in the part that was tried has one of its types; look at the spelling of its `events`")
    }
}

impl CheckResult {
    fn new(name: String, outcome: Result<String, String>) -> Self {
        Self {
            name,
            ok: outcome.is_ok(),
            detail: outcome.unwrap_or_else(|cause| cause),
            warnings: Vec::new(),
            next_ticks: Vec::new(),
        }
    }

    fn row(&self) -> Vec<String> {
        let first_line = self.detail.lines().next().unwrap_or_default();
        vec![if self.ok { "ok" } else { "FAILED" }.to_owned(), self.name.clone(), first_line.to_owned()]
    }

    /// Returns the warnings, and a failure of several lines. They are printed below the table with no indent, so that
    /// any SQL in them can be copied.
    fn notes(&self) -> impl Iterator<Item = String> {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {}: {warning}", self.name));
        let failure = self.detail.contains('\n').then(|| format!("error: {}: {}", self.name, self.detail));
        failure.into_iter().chain(warnings)
    }
}
