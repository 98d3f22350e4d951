//! Formats figures and times as text. Concerns and the dashboard share these functions, so that their texts agree.

use chrono::{DateTime, Utc};
use similar::{
    DiffTag,
    algorithms::{Capture, Replace, myers},
};

use crate::Difference;

/// Formats a number with separators, like `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// Formats a number with its noun, like `1 message` or `2 messages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Formats a duration in one unit, like `45 s`, `12 min`, `3 h` or `9 days`.
pub fn seconds(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Formats a number, and marks it if it is an estimate, like `≈ 1,200`.
pub fn estimate(number: u64, is_estimate: bool) -> String {
    format!("{}{}", if is_estimate { "≈ " } else { "" }, count(number))
}

/// Formats the duration from one time to a later one.
pub fn span(from: DateTime<Utc>, to: DateTime<Utc>) -> String {
    seconds((to - from).num_seconds().max(0).unsigned_abs())
}

/// Ends the text with a full stop. The first letter is left alone, since it may be part of a name.
pub fn sentence(text: &str) -> String {
    if text.ends_with(['.', '?']) { text.to_owned() } else { format!("{text}.") }
}

/// Capitalises the first letter. Use this only for Ensue's own texts, which begin with a plain word or a backtick, and
/// never with a bare name.
pub fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(rest).collect()
}

/// Compares two texts, and returns the lines of both in order. Each is marked as added or removed, unless both have it.
pub fn changed_lines(old: &str, new: &str) -> Vec<(Option<Difference>, String)> {
    let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
    // The algorithm is called directly, so that the crate's other algorithms stay out of the browser's code.
    let mut hook = Replace::new(Capture::new());
    let Ok(()) = myers::diff(&mut hook, &old[..], 0..old.len(), &new[..], 0..new.len());
    let mut lines = Vec::new();
    for operation in hook.into_inner().into_ops() {
        let (tag, in_old, in_new) = operation.as_tag_tuple();
        let mut push = |difference: Option<Difference>, part: Option<&[&str]>| {
            lines.extend(part.unwrap_or_default().iter().map(|line| (difference, (*line).to_owned())));
        };
        if tag == DiffTag::Equal {
            push(None, old.get(in_old));
        } else {
            push(Some(Difference::Removed), old.get(in_old));
            push(Some(Difference::Added), new.get(in_new));
        }
    }
    lines
}
