//! Where a source is, and what rights a poller needs there.

use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};
use sqlx::{postgres::PgConnectOptions, sqlite::SqliteConnectOptions};

use crate::{json, poller::source::fault::Right};

/// Where a poller's table is.
#[derive(Clone)]
pub(crate) struct Address {
    pub(super) server: Server,
    pub(super) right: Right,
    /// Whether the poller is meant to see only the rows that PostgreSQL's policies show to its role.
    pub(crate) row_security: bool,
}

#[derive(Clone)]
pub(super) enum Server {
    Own,
    Postgres(Box<PgConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
    #[cfg(feature = "mysql")]
    MySql(Box<sqlx::mysql::MySqlConnectOptions>),
}

impl Address {
    pub(crate) const OWN: Self = Self { server: Server::Own, right: Right::Read, row_security: false };

    /// Parses a source's URL. No error repeats the URL, since it may hold a password.
    pub(crate) fn parse(url: &SecretString, writes: bool) -> Result<Self, String> {
        let url = url.expose_secret().trim();
        let server = match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => {
                PgConnectOptions::from_str(url).map(|options| Server::Postgres(options.into()))
            }
            Some("sqlite") => SqliteConnectOptions::from_str(url)
                .map(|options| Server::Sqlite(options.read_only(!writes).into())),
            #[cfg(feature = "mysql")]
            Some("mysql" | "mariadb") => {
                sqlx::mysql::MySqlConnectOptions::from_str(url).map(|options| Server::MySql(options.into()))
            }
            #[cfg(not(feature = "mysql"))]
            Some("mysql" | "mariadb") => {
                return Err(
                    "its source needs a MySQL client, which this build lacks; build with `--features mysql`"
                        .to_owned(),
                );
            }
            _ => return Err("its source must start with postgres://, mysql:// or sqlite://".to_owned()),
        };
        let right = if writes { Right::ReadAndDelete } else { Right::Read };
        server.map(|server| Self { server, right, row_security: false }).map_err(|_| {
            "its source is not a valid URL; write special characters in a password as %XX".to_owned()
        })
    }

    /// If row-level security chooses the poller's rows, returns what the policies may go by: the role, and a hash of
    /// the connection's options.
    pub(crate) fn viewer(&self) -> Option<String> {
        self.row_security.then(|| match &self.server {
            Server::Postgres(options) => {
                format!(
                    "{} {:x}",
                    options.get_username(),
                    json::hash_parts(options.get_options().into_iter())
                )
            }
            _ => String::new(),
        })
    }

    /// Returns text that identifies the database, with no user and no password.
    pub(crate) fn location(&self) -> String {
        let at = |host: &str, port: u16, database: Option<&str>| {
            format!("{host}:{port}/{}", database.unwrap_or_default())
        };
        match &self.server {
            Server::Own => String::new(),
            Server::Postgres(options) => at(options.get_host(), options.get_port(), options.get_database()),
            Server::Sqlite(options) => options.get_filename().display().to_string(),
            #[cfg(feature = "mysql")]
            Server::MySql(options) => at(options.get_host(), options.get_port(), options.get_database()),
        }
    }
}
