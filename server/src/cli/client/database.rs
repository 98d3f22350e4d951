//! Chooses the database of an engine that runs for a client. Handlers write their receipts through the client's own
//! connections, so the engine may have another role or route, but not another database.

use std::path::{self, Path, PathBuf};

use ensue::{
    ClientDatabase,
    sqlx::{postgres::PgConnectOptions, sqlite::SqliteConnectOptions},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{
    cli::Result,
    config::{DatabaseKind, DatabaseUrl},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The parameters of libpq that say where the database is and how to sign in, and that sqlx has too.
const PARAMETERS: [&str; 11] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "options",
];

/// Returns the URL of the client's own database.
pub(in crate::cli) fn url(own: &ClientDatabase) -> Result<DatabaseUrl> {
    let (kind, text) = match own {
        ClientDatabase::Sqlite(file) => {
            let file = path::absolute(file)?;
            (
                DatabaseKind::Sqlite,
                format!("sqlite://{}", percent_encode(file.as_os_str().as_encoded_bytes(), ESCAPED)),
            )
        }
        ClientDatabase::Postgres(parameters) if parameters.contains_key("service") => {
            return Err(
                "the engine cannot look up a PostgreSQL service; give it a URL in ENSUE_DATABASE".into()
            );
        }
        ClientDatabase::Postgres(parameters) => {
            let given = parameters
                .iter()
                .filter(|(name, value)| PARAMETERS.contains(&name.as_str()) && !value.is_empty());
            let query =
                given.map(|(name, value)| format!("{name}={}", percent_encode(value.as_bytes(), ESCAPED)));
            (DatabaseKind::Postgres, format!("postgres://?{}", Vec::from_iter(query).join("&")))
        }
    };
    Ok(DatabaseUrl { kind, text })
}

/// Refuses a URL that leads to another database than the client's. `origin` says where the URL was given.
///
/// A pooler may give a database a second name. So `may_be_alias` allows any name, for a URL that was given for this one
/// start. A config is shared by all environments, and there another name is a mistake.
pub(in crate::cli) fn check(
    own: &ClientDatabase,
    given: &DatabaseUrl,
    origin: &str,
    may_be_alias: bool,
) -> Result {
    let (is_same, shown) = match own {
        ClientDatabase::Sqlite(file) => {
            let options = given
                .text
                .parse::<SqliteConnectOptions>()
                .ok()
                .filter(|_| given.kind == DatabaseKind::Sqlite);
            let is_same = options.is_some_and(|options| resolved(options.get_filename()) == resolved(file));
            (is_same, format!("the SQLite file {}", file.display()))
        }
        ClientDatabase::Postgres(parameters) => {
            let name = parameters.get("dbname").map(String::as_str);
            let is_its_name = |options: PgConnectOptions| name.is_none() || options.get_database() == name;
            let is_same = given.kind == DatabaseKind::Postgres
                && (may_be_alias || given.text.parse().ok().is_none_or(is_its_name));
            (is_same, format!("the PostgreSQL database {}", name.unwrap_or("of its settings")))
        }
    };
    match is_same {
        true => Ok(()),
        false => {
            Err(format!("the application uses {shown}, and {origin} names another database; remove that")
                .into())
        }
    }
}

fn resolved(file: &Path) -> Option<PathBuf> {
    file.canonicalize().or_else(|_| path::absolute(file)).ok()
}
