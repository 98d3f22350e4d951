//! Results go to standard output. Logs, progress, questions and errors go to standard error.

use std::{
    env,
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
    thread,
};

use comfy_table::{Table, presets::NOTHING};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tokio::sync::oneshot;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Result, stop::Stop};

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints a command's result, in one form or the other.
    pub(super) fn report(self, json: impl Serialize, text: impl Display) -> Result {
        let line = if self.json { serde_json::to_string(&json)? } else { text.to_string() };
        writeln!(io::stdout(), "{line}").or_else(unless_closed)
    }

    /// Asks whether to go ahead despite a risk. With nobody to ask, it fails and names `--yes`.
    pub(super) async fn confirm(self, risk: &str, stop: &Stop) -> Result {
        if self.json || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return Err(format!("{risk}; add --yes to go ahead").into());
        }
        write!(io::stderr(), "{risk}. Go ahead? [y/N] ")?;
        // Not one of Tokio's threads, since the runtime would wait for it after a Ctrl-C.
        let (answered, answer) = oneshot::channel();
        thread::spawn(|| answered.send(io::stdin().lines().next()));
        match stop.run_until_cancelled(answer).await {
            Some(Ok(Some(Ok(line)))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
            _ => Err("stopped, since the answer was not yes".into()),
        }
    }
}

/// A reader that has seen enough, as `head` has, is no error.
pub(super) fn unless_closed(error: io::Error) -> Result {
    match error.kind() {
        ErrorKind::BrokenPipe => Ok(()),
        _ => Err(format!("cannot write the output: {error}").into()),
    }
}

/// Unlike `eprintln!`, it does not panic on a closed pipe.
pub(super) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// A bar in indicatif's template language. It shows only on a terminal, and is wiped when it is dropped.
pub(super) fn progress(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?;
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Columns with no borders.
pub(super) fn table(rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

/// `1 event`, `1,200 events`
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(super) fn start_logging() -> Result {
    let filter = env::var("ENSUE_LOG").unwrap_or_else(|_| "info,sqlx=warn".to_owned());
    let filter: Targets =
        filter.parse().map_err(|error| format!("ENSUE_LOG: {error}; write it like `warn,ensue=debug`"))?;
    // Fails only if the program has set up logging of its own, which then stays.
    let _ = tracing_subscriber::registry().with(fmt::layer().with_writer(io::stderr)).with(filter).try_init();
    Ok(())
}
