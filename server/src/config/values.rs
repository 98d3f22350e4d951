//! What the config's strings mean. Flags share some of these.

use std::{net::SocketAddr, str::FromStr, time::Duration};

use bytesize::ByteSize;
use ensue::Start;

use super::fields::FromText;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DatabaseKind {
    Sqlite,
    Postgres,
}

/// A database's URL. It may hold a password, so it has no `Debug` or `Display` that could print it by accident.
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

impl FromText for DatabaseUrl {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl FromText for SocketAddr {
    fn from_text(text: &str) -> Result<Self, String> {
        address(text)
    }
}

impl FromText for Duration {
    fn from_text(text: &str) -> Result<Self, String> {
        humantime::parse_duration(text)
            .map_err(|_| r#"expected a duration with its unit, like "500ms", "3s" or "10m""#.to_owned())
    }
}

/// A number of bytes.
pub(super) struct Size(pub(super) usize);

impl FromText for Size {
    fn from_text(text: &str) -> Result<Self, String> {
        let size = text.parse::<ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
        size.map(Self).ok_or_else(|| r#"expected a size with its unit, like "512 KiB" or "4 MiB""#.to_owned())
    }
}

impl FromText for Start {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "now" => Ok(Self::Now),
            "beginning" => Ok(Self::Beginning),
            _ => Err(r#"expected "now" or "beginning""#.to_owned()),
        }
    }
}
