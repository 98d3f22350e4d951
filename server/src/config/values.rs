//! What the config's strings mean. Flags share some of these.

use std::{env, net::SocketAddr, str::FromStr, time::Duration};

use bytesize::ByteSize;
use ensue::Start;

use crate::web::is_plain_prefix;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DatabaseKind {
    Sqlite,
    Postgres,
}

/// It may hold a password, so it cannot be printed by accident.
#[derive(Clone)]
pub(crate) struct DatabaseUrl {
    pub(crate) kind: DatabaseKind,
    pub(crate) text: String,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let kind = match text.split_once(':') {
            Some(("sqlite", file)) if !file.trim_start_matches('/').is_empty() => DatabaseKind::Sqlite,
            Some(("postgres" | "postgresql", _)) => DatabaseKind::Postgres,
            _ => return Err("expected a URL like sqlite://ensue.db or postgres://user@host/name".to_owned()),
        };
        Ok(Self { kind, text: text.to_owned() })
    }
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| "expected an IP address and a port, like 127.0.0.1:7340".to_owned())
}

/// Someone who means three months would lose their events after three minutes.
pub(super) fn keep(text: &str) -> Result<Duration, String> {
    match text.trim().strip_suffix(['m', 'M']).is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
        true => Err(r#"`m` could be minutes or months; write it like "30min" or "90d""#.to_owned()),
        false => duration(text),
    }
}

pub(super) fn prefix(text: &str) -> Result<String, String> {
    let prefix = text.strip_suffix('/').unwrap_or(text);
    match is_plain_prefix(prefix) {
        true => Ok(prefix.to_owned()),
        false => Err(r#"expected a path like "/ops/ensue", of letters, digits and - _ . ~"#.to_owned()),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| r#"expected a duration with its unit, like "500ms", "3s" or "10m""#.to_owned())
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    let size = text.parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    size.ok_or_else(|| r#"expected a size with its unit, like "512 KiB" or "4 MiB""#.to_owned())
}

pub(super) fn start(text: &str) -> Result<Start, String> {
    match text {
        "now" => Ok(Start::Now),
        "beginning" => Ok(Start::Beginning),
        _ => Err(r#"expected "now" or "beginning""#.to_owned()),
    }
}

/// Replaces each `${NAME}` with that environment variable, and each `$${` with `${`.
pub(super) fn expand(mut text: &str) -> Result<String, String> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').filter(|(name, _)| is_name(name)).ok_or(
            "`${` must begin a variable, as in `${NAME}`; write `$${` for the characters themselves",
        )?;
        expanded += &env::var(name).map_err(|error| match error {
            env::VarError::NotPresent => format!("the environment variable {name} is not set; set it"),
            env::VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8 text"),
        })?;
        text = rest;
    }
    Ok(expanded + text)
}

/// The values that [`expand`] puts into this text.
pub(super) fn variables(text: &str) -> Vec<String> {
    variable_names(text).filter_map(|name| env::var(name).ok()).collect()
}

pub(super) fn names_unset_variable(text: &str) -> bool {
    variable_names(text).any(|name| env::var_os(name).is_none())
}

fn variable_names(text: &str) -> impl Iterator<Item = &str> {
    let openings = text.match_indices("${").filter(|(at, _)| !text[..*at].ends_with('$'));
    openings.filter_map(|(at, opening)| Some(text[at + opening.len()..].split_once('}')?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_anywhere_unless_escaped() {
        let expanded = expand("$5 ${CARGO_PKG_NAME}/${CARGO_PKG_NAME} $${AS_IS}$");
        assert_eq!(expanded.unwrap(), "$5 ensue-server/ensue-server ${AS_IS}$");
    }

    #[test]
    fn a_malformed_variable_is_refused_and_not_repeated() {
        for text in ["${hunter2", "${}", "${hunter2:-x}"] {
            assert!(!expand(text).unwrap_err().contains("hunter2"));
        }
    }
}
