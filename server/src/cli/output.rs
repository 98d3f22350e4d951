//! How commands print. Results go to standard output. Logs, progress, questions and errors go to standard error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use chrono::{DateTime, SecondsFormat, Utc};
use comfy_table::{Table, presets::NOTHING};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{Result, logging};

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints a command's result, as JSON with `--json` and otherwise as text.
    pub(super) fn report(self, json: impl Serialize, text: impl Display) -> Result {
        let line = if self.json { serde_json::to_string(&json)? } else { text.to_string() };
        writeln!(io::stdout(), "{line}").or_else(unless_closed)
    }
}

/// Turns a failed write into the command's error. A closed pipe is no error, since a reader such as `head` closes it
/// when it has seen enough.
pub(super) fn unless_closed(error: io::Error) -> Result {
    match error.kind() {
        ErrorKind::BrokenPipe => Ok(()),
        _ => Err(format!("cannot write the output: {error}").into()),
    }
}

/// Prints a line to standard error. Unlike `eprintln!`, it does not panic on a closed pipe.
pub(super) fn note(text: impl Display) {
    write_note("INFO", "", text);
}

/// Prints why the command has failed, on one line.
pub(super) fn note_error(cause: impl Display) {
    write_note("ERROR", "error: ", cause.to_string().replace(['\r', '\n'], " "));
}

fn write_note(level: &str, prefix: &str, text: impl Display) {
    let line = match logging::is_json() {
        true => {
            serde_json::json!({ "timestamp": Utc::now(), "level": level, "message": text.to_string().trim() })
                .to_string()
        }
        false => format!("{prefix}{text}"),
    };
    let _ = writeln!(io::stderr(), "{line}");
}

/// Makes a progress bar from an indicatif template. The bar shows only on a terminal, and is wiped when it is dropped.
pub(super) fn progress(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(template)?;
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Makes a table with no borders.
pub(super) fn table(rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table
        .load_preset(NOTHING)
        .add_rows(rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}

/// Returns a table under its headings, or `None` if it has no rows.
pub(super) fn listing(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<String> {
    let mut rows = rows.peekable();
    rows.peek()?;
    Some(table([headings.iter().map(ToString::to_string).collect()].into_iter().chain(rows)).trim_fmt())
}

pub(super) fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Escapes control characters. Keys and errors come from events, and must not be able to control the terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Shortens a long value, so that it does not widen a whole table. `--json` still prints all of it.
pub(super) fn shortened(text: &str) -> String {
    if text.chars().count() > 60 { format!("{text:.59}…") } else { text.to_owned() }
}

/// Returns a count with its noun, like `1 event` or `1,200 events`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
