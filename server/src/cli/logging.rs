//! Sets up the log on standard error, as text or as JSON, and the export of spans beside it.

use std::{env, io, sync::OnceLock};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Result, traces::TraceExport};

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Whether each line on standard error must be a JSON object.
pub(super) fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// Starts the log. Returns the export of spans, if the environment asks for one, for the caller to finish.
pub(super) fn start(format: LogFormat, is_for_tests: bool) -> Result<Option<TraceExport>> {
    FORMAT.get_or_init(|| format);
    // The default silences the clients of brokers and collectors. They would log each connection that an outage breaks, whereas Ensue
    // logs the cause once.
    let usual =
        "info,sqlx=error,lapin=off,amq_protocol_tcp=off,opentelemetry-otlp=off,opentelemetry_otlp=off";
    // A test runner's copy of a database looks like one that has been restored.
    let in_tests = if is_for_tests { ",ensue=warn,ensue::runtime::worker::recovery=off" } else { "" };
    let filter = env::var("ENSUE_LOG").unwrap_or_else(|_| format!("{usual}{in_tests}"));
    let filter: Targets =
        filter.parse().map_err(|error| format!("ENSUE_LOG: {error}; write it like `warn,ensue=debug`"))?;
    let log = match format {
        LogFormat::Text => fmt::layer().with_writer(io::stderr).boxed(),
        LogFormat::Json => {
            fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(io::stderr).boxed()
        }
    };

    let (export, mistake) =
        TraceExport::from_environment().map_or_else(|cause| (None, Some(cause)), |export| (export, None));
    // The spans have a filter of their own, so that a quieter log does not leave gaps in traces.
    let exported = usual.parse::<Targets>()?.with_target("opentelemetry", LevelFilter::OFF);
    let spans = export.as_ref().map(|export| export.layer().with_filter(exported));
    // This call fails only if the program has set up logging of its own, which then stays.
    let is_ours = tracing_subscriber::registry().with(log.with_filter(filter)).with(spans).try_init().is_ok();
    // An application passes on the variables that it has set for itself, so a mistake in them must not stop its worker.
    if let Some(cause) = mistake.filter(|_| is_ours) {
        tracing::warn!("no traces are exported: {cause}");
    }
    Ok(export)
}
