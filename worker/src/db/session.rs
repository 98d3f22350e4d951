//! The settings that Ensue's statements run under on PostgreSQL, in place of the server's defaults.
//!
//! The pool is the application's, and PgBouncer may give each transaction another session. So nothing is ever set for
//! a session: each of Ensue's transactions begins by setting what it needs, for itself alone.
//!
//! A single statement needs no transaction, and one would triple its round trips. So it gets one only where the
//! defaults could change its result, or after a time-out or a conflict has ended it.

use std::time::Duration;

use sqlx::{PgConnection, PgPool, Postgres, pool::PoolConnection, postgres::PgPoolOptions};

use super::Encoding;

/// What a transaction is for.
#[derive(Clone, Copy)]
pub(super) enum TransactionKind {
    /// One statement, as it would run alone on a server with the usual defaults.
    Statement,
    /// Ensue's own bookkeeping. Queues go from empty to large within the life of a cached plan, so any index is
    /// preferred to a scan.
    Bookkeeping,
    /// A read that prefers any index to a scan, for the same reason as `Bookkeeping`.
    Lookup,
    /// A read of a whole table. JIT is off, since PostgreSQL would spend longer compiling the query than running it.
    Scan,
    /// A transaction that handlers run in. It keeps the application's search path, and may be idle for as long as the
    /// handlers take.
    Handlers,
}

/// The default settings of the pool's sessions, as they were read from the first session.
pub(super) struct Defaults {
    pub(super) encoding: Encoding,
    /// Whether even a single statement must run in a transaction of Ensue's.
    pub(super) need_overriding: bool,
    /// Whether the server has the setting `transaction_timeout`, which PostgreSQL has from version 17.
    has_transaction_timeout: bool,
}

/// The defaults of a usual PostgreSQL server. They also stand for SQLite, which has no such settings.
pub(super) static USUAL_DEFAULTS: Defaults =
    Defaults { encoding: Encoding::Utf8, need_overriding: false, has_transaction_timeout: false };

impl Defaults {
    pub(super) async fn of(connection: &mut PgConnection) -> sqlx::Result<Self> {
        let row = sqlx::query_as(
            "SELECT pg_catalog.current_setting('default_transaction_isolation'),
                pg_catalog.current_schemas(TRUE)::pg_catalog.text[],
                pg_catalog.current_setting('transaction_timeout', TRUE) IS NOT NULL",
        );
        let (isolation, path, has_transaction_timeout): (String, Vec<String>, bool) =
            row.fetch_one(&mut *connection).await?;
        let first = path.iter().find(|schema| !schema.starts_with("pg_temp"));
        let hides_built_ins = first.is_some_and(|schema| schema != "pg_catalog");
        let encoding = Encoding::of(connection).await?;
        let need_overriding =
            isolation != "read committed" || hides_built_ins || matches!(encoding, Encoding::Bytes);
        Ok(Self { encoding, need_overriding, has_transaction_timeout })
    }

    /// Returns the statements that begin a transaction. All of Ensue's SQL relies on READ COMMITTED.
    pub(super) fn begin(&self, purpose: TransactionKind) -> String {
        let mut script = "BEGIN ISOLATION LEVEL READ COMMITTED".to_owned();
        if matches!(purpose, TransactionKind::Lookup | TransactionKind::Scan) {
            script += " READ ONLY";
        }
        let mut set = |setting| script.extend(["; SET LOCAL ", setting]);
        set("statement_timeout = 0");
        set("lock_timeout = 0");
        if self.has_transaction_timeout {
            set("transaction_timeout = 0");
        }
        if matches!(purpose, TransactionKind::Handlers) {
            set("idle_in_transaction_session_timeout = 0");
            return script;
        }
        // The idle time-out frees the locks of a process that is suspended.
        set("idle_in_transaction_session_timeout = '10s'");
        set("search_path = pg_catalog, pg_temp");
        if matches!(self.encoding, Encoding::Bytes) {
            // The server would otherwise refuse a whole answer for one byte in it that is not UTF-8.
            set("client_encoding = 'SQL_ASCII'");
        }
        if matches!(purpose, TransactionKind::Bookkeeping | TransactionKind::Lookup) {
            set("enable_seqscan = off");
        }
        if !matches!(purpose, TransactionKind::Statement) {
            set("jit = off");
        }
        script
    }
}

/// Opens a session with no time-outs, for a long statement that cannot be in a transaction. The session is otherwise
/// like `usual`, and ends when it is dropped.
///
/// Returns `None` if `usual` has no time-outs, or if the session cannot be opened. A pooler refuses such a session,
/// which is safe.
pub(super) async fn without_time_outs(
    pool: &PgPool,
    usual: &mut PgConnection,
) -> sqlx::Result<Option<PoolConnection<Postgres>>> {
    const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

    let settings = sqlx::query_as(
        "SELECT pg_catalog.current_setting('role'), ARRAY(
            SELECT name FROM pg_catalog.pg_settings
            WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout') AND setting <> '0'
        )",
    );
    let (role, time_outs): (String, Vec<String>) = settings.fetch_one(usual).await?;
    if time_outs.is_empty() {
        return Ok(None);
    }
    let settings = time_outs.iter().map(|name| (name.as_str(), "0")).chain([("role", role.as_str())]);
    let options = (*pool.connect_options()).clone().options(settings);
    let own =
        PgPoolOptions::new().max_connections(1).acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(options);
    let mut connection = own.acquire().await.ok();
    connection.iter_mut().for_each(PoolConnection::close_on_drop);
    Ok(connection)
}
