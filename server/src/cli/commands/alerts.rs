//! The commands on alerts.

use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use ensue::{Operator, Registration, model::Alert};
use serde_json::json;

use crate::{
    cli::{
        Output, Result,
        output::{listing, note, timestamp},
    },
    delay,
};

const WAIT_FOR_TEST: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
pub(in crate::cli) enum AlertCommand {
    /// List the alerts, newest first
    Alerts(AlertsArgs),
    /// Keep an alert's fault from raising another alert for a time
    Silence(SilenceArgs),
    /// End an alert's silence
    Unsilence(AlertArgs),
    /// Raise an alert that is only a test, and resolves by itself
    TestAlert,
}

#[derive(Args)]
pub(in crate::cli) struct AlertsArgs {
    /// Leave out those that are resolved
    #[arg(long)]
    open: bool,
    /// List only those with a lower id than this
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
    /// The most to list
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
}

#[derive(Args)]
pub(in crate::cli) struct AlertArgs {
    /// The alert's id, as `alerts` lists it
    id: i64,
}

#[derive(Args)]
pub(in crate::cli) struct SilenceArgs {
    #[command(flatten)]
    alert: AlertArgs,
    /// How long, like 30m or 2h
    #[arg(long = "for", value_name = "TIME", value_parser = read_time)]
    time: Duration,
}

impl AlertCommand {
    pub(super) fn registration(&self) -> Registration {
        match self {
            Self::Alerts(_) => Registration::ReadOnly,
            Self::Silence(_) | Self::Unsilence(_) | Self::TestAlert => Registration::Existing(None),
        }
    }

    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self {
            Self::Alerts(AlertsArgs { open, before, limit }) => {
                let alerts = operator.alerts(open.then_some(true), before, limit).await?;
                let table = listing(&["ID", "STATE", "RAISED", "RESOLVED", "FAULT"], alerts.iter().map(row));
                let none = if open { "No alert is open." } else { "There are no alerts." };
                output.report(json!({ "alerts": alerts }), table.as_deref().unwrap_or(none))
            }
            Self::Silence(SilenceArgs { alert: AlertArgs { id }, time }) => {
                let alert = operator.silence_alert(id, time).await?;
                let until = alert.silenced_until.map(timestamp).unwrap_or_default();
                output.report(&alert, format!("The fault of alert {id} raises no new alert until {until}."))
            }
            Self::Unsilence(AlertArgs { id }) => output
                .report(operator.unsilence_alert(id).await?, format!("Alert {id} is no longer silenced.")),
            Self::TestAlert => test(operator, output).await,
        }
    }
}

/// Raises a test alert, and waits briefly to say what each receiver that is running has made of it.
async fn test(operator: &Operator, output: Output) -> Result {
    let (before, alert) = (operator.status().await?, operator.test_alert().await?);
    output.report(&alert, format!("Raised test alert {}. {}", alert.id, before.alert_delivery_note()))?;
    let mut awaited = Vec::from_iter(before.alert_receivers().filter(|one| one.served && !one.paused));
    let (began, mut failed) = (Instant::now(), Vec::new());
    while !awaited.is_empty() && began.elapsed() < WAIT_FOR_TEST {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let status = operator.status().await?;
        awaited.retain(|before| {
            let name = &before.name;
            match status.observer(name) {
                Some(now) if now.failures > before.failures => failed.push(name.clone()),
                Some(now) if now.done > before.done => note(format_args!("{name} has taken it.")),
                Some(now) if now.filtered > before.filtered => {
                    note(format_args!("{name} has left it out, by its `when`."))
                }
                _ => return true,
            }
            false
        });
    }
    awaited.iter().for_each(|receiver| note(format_args!("{} has not answered yet.", receiver.name)));
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "it did not reach {}; the receiver's page in the dashboard has the cause",
            failed.join(", ")
        )
        .into()),
    }
}

fn row(alert: &Alert) -> Vec<String> {
    let state = if alert.resolved_at.is_some() { "resolved" } else { "open" };
    let silence = alert.silenced_until.map(|until| format!(", silenced until {}", timestamp(until)));
    vec![
        alert.id.to_string(),
        format!("{state}{}", silence.unwrap_or_default()),
        timestamp(alert.raised_at),
        alert.resolved_at.map_or("-".to_owned(), timestamp),
        alert.concern.text.clone(),
    ]
}

fn read_time(text: &str) -> Result<Duration, String> {
    delay::parse(text).map_err(|_| "expected a time with its unit, like 30m or 2h".to_owned())
}
