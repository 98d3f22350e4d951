//! A poller's SQL for PostgreSQL.

use super::{
    Address, Column, DELETED_AT, LOCK_SECONDS, SourceQuery, StampForm, StampKind, Table, TriggerRights,
    flavor::{AddParameter, Flavor},
    table::list,
    time::TransactionList,
};
use crate::db::UNREADABLE;

/// The statement that lets a snapshot's transaction go on after an error.
pub(super) const RESUME_SNAPSHOT: &str = "ROLLBACK TO SAVEPOINT ensue";

/// An expression for the source's clock, in microseconds. On a standby it is the time of the latest replayed commit or
/// checkpoint, since the standby has all that the primary committed before then.
const CLOCK: &str = "(extract(epoch FROM CASE WHEN pg_is_in_recovery()
    THEN coalesce(pg_last_xact_replay_timestamp(), (pg_control_checkpoint()).checkpoint_time)
    ELSE clock_timestamp() END) * 1000000)::bigint::text";

/// Returns the statement that applies a poller's settings to one transaction.
///
/// Each setting that changes how a value is written, and so changes its hash, gets PostgreSQL's own default. The search
/// path is left alone, since it finds the table. So is `lc_monetary`, which gives an amount of `money` its scale. A
/// `SQL_ASCII` database is read in that encoding, or the server would refuse a whole page for one byte that is not
/// UTF-8.
///
/// With `row_security` off, a query that a policy applies to fails, where it would otherwise give fewer rows.
pub(super) fn settings(address: &Address) -> String {
    format!(
        "SELECT pg_catalog.set_config(name, value, TRUE) FROM (VALUES
            ('statement_timeout', '300s'), ('lock_timeout', '{LOCK_SECONDS}s'), ('idle_in_transaction_session_timeout', '0'),
            ('transaction_timeout', '0'), ('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'),
            ('extra_float_digits', '1'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'),
            ('array_nulls', 'on'), ('quote_all_identifiers', 'off'), ('row_security', '{}'),
            ('client_encoding', CASE pg_catalog.getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END)
        ) wanted (name, value) WHERE pg_catalog.current_setting(name, TRUE) <> value",
        if address.row_security { "on" } else { "off" }
    )
}

/// Returns a query for the offsets, at two Unix times, of each zone that the query `zones` names. Each name is set as
/// the session's zone, since `AT TIME ZONE` reads some names differently.
fn offsets_of(zones: &str, times: [i64; 2]) -> SourceQuery {
    let text = format!(
        "SELECT CASE WHEN set_config('TimeZone', zone, TRUE) IS NOT NULL THEN extract(timezone FROM one)::int::text END,
            extract(timezone FROM other)::int::text
        FROM (
            SELECT zone, to_timestamp($1::text::bigint) AS one, to_timestamp($2::text::bigint) AS other
            FROM ({zones}) named (zone) OFFSET 0
        ) zones"
    );
    SourceQuery::new(text, Vec::from(times.map(|time| time.to_string())))
}

pub(super) struct Postgres;

impl Flavor for Postgres {
    fn columns(&self, table: &str) -> SourceQuery {
        SourceQuery::new(include_str!("postgres-columns.sql"), vec![self.quote_table(table)])
    }

    /// An index does not count as unique if other tables inherit from its table. A query also reads their rows, which
    /// the index does not cover.
    fn indexes(&self, table: &str) -> SourceQuery {
        let text =
            "SELECT i.indexrelid::text, a.attname::text, NULL::text, CASE WHEN i.indisunique AND NOT EXISTS (
                    SELECT FROM pg_inherits JOIN pg_class t ON t.oid = inhparent WHERE t.oid = i.indrelid AND t.relkind = 'r'
                ) THEN '' END,
                CASE WHEN i.indpred IS NOT NULL THEN '' END, NULL::text
            FROM pg_index i CROSS JOIN unnest(i.indkey::smallint[]) WITH ORDINALITY k (number, place)
            LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
            WHERE i.indrelid = to_regclass($1) AND i.indisvalid AND k.place <= i.indnkeyatts
                AND pg_index_column_has_property(i.indexrelid, 1, 'orderable')
            ORDER BY i.indexrelid, k.place";
        SourceQuery::new(text, vec![self.quote_table(table)])
    }

    fn json(&self, column: &Column) -> String {
        format!("to_json({})::text", column.sql)
    }

    /// PostgreSQL puts off a volatile expression until after the sort.
    fn after_sorting(&self, cell: String) -> String {
        format!("CASE WHEN pg_catalog.clock_timestamp() IS NOT NULL THEN {cell} END")
    }

    /// `IS NOT NULL` is false for a composite value that has a NULL field.
    fn is_not_null(&self, column: &Column) -> String {
        format!("{} IS DISTINCT FROM NULL", column.sql)
    }

    fn operand(&self, Column { sql, sql_type, details, .. }: &Column) -> String {
        if details.needs_cast { format!("{sql}::{sql_type}") } else { sql.clone() }
    }

    /// In a database that is not UTF8, text may have bytes that stand for no character. There, any place that is not
    /// plain ASCII is given in hex, after the mark [`UNREADABLE`].
    fn place(&self, column: &Column) -> String {
        let text = format!("{}::text", column.sql);
        let Some(charset) = &column.details.charset else { return text };
        format!(
            "CASE WHEN {text} COLLATE \"C\" ~ '[^ -~]' THEN chr(26) || encode(convert_to({text}, '{charset}'), 'hex')
            ELSE {text} END"
        )
    }

    fn value_of_place(&self, column: &Column, place: &str, add: AddParameter) -> String {
        let text = match column.details.charset.as_ref().zip(place.strip_prefix(UNREADABLE)) {
            // The encoding's name would give the text the collation "C". Passing the text through a C string drops that
            // collation.
            Some((charset, hex)) => {
                format!("textin(textout(convert_from(decode({}::text, 'hex'), '{charset}')))", add(hex))
            }
            None => format!("{}::text", add(place)),
        };
        format!("{text}::{}", column.sql_type)
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind> {
        match column.sql_type.split(['(', ' ']).next()? {
            _ if column.sql_type.ends_with("[]") => None,
            "timestamp" if column.sql_type.ends_with("with time zone") => Some(StampKind::Instant),
            "timestamp" => Some(StampKind::Local),
            "date" => Some(StampKind::Date),
            "integer" | "bigint" | "numeric" | "double" => Some(StampKind::Number),
            _ => None,
        }
    }

    fn bound(&self, kind: StampKind, placeholder: &str) -> String {
        match kind {
            StampKind::Instant => format!("({placeholder}::text::timestamp AT TIME ZONE 'UTC')"),
            StampKind::Number => format!("{placeholder}::text::bigint"),
            _ => format!("{placeholder}::text::timestamp"),
        }
    }

    fn clock(&self) -> Option<String> {
        Some(format!("SELECT {CLOCK}"))
    }

    /// The driver sets each session's zone, which hides the server's own. So this reads `log_timezone`, which `initdb`
    /// sets to the same zone, and any zone that is set for the database or for a role.
    fn zone_offsets(&self, times: [i64; 2]) -> SourceQuery {
        let zones = "SELECT current_setting('log_timezone')
            UNION SELECT substr(setting, 10) FROM pg_db_role_setting, unnest(setconfig) setting
            WHERE setting ILIKE 'timezone=%'
                AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))";
        offsets_of(zones, times)
    }

    /// Reads the server's own zone from its configuration files. The right is checked first, because a denied query
    /// would leave a line in the server's log at each poll.
    fn guarded_zone_offsets(&self, times: [i64; 2]) -> Option<(&'static str, SourceQuery)> {
        let right =
            "SELECT '' WHERE has_function_privilege('pg_catalog.pg_show_all_file_settings()', 'EXECUTE')";
        let zones = "SELECT setting FROM pg_show_all_file_settings() WHERE name ILIKE 'timezone' AND applied";
        Some((right, offsets_of(zones, times)))
    }

    fn open_transactions(&self, listed: &[&str]) -> Option<TransactionList> {
        let text = include_str!("postgres-transactions.sql").replace("{clock}", CLOCK);
        Some(TransactionList {
            query: SourceQuery::new(text, vec![listed.join(",")]),
            grant: "GRANT SELECT ON pg_stat_activity, pg_locks, pg_prepared_xacts TO its_role",
            align_to: None,
        })
    }

    fn begin_snapshot(&self, address: &Address) -> Option<Vec<String>> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        Some(vec![begin.to_owned(), settings(address), "SAVEPOINT ensue".to_owned()])
    }

    fn identity(&self) -> Option<&'static str> {
        Some("SELECT current_user::text, current_database()::text")
    }

    /// In a policy's list of roles, 0 stands for `PUBLIC`.
    fn forbids_deletes(&self, table: &str) -> Option<SourceQuery> {
        let text = "SELECT '' WHERE row_security_active(to_regclass($1)) AND NOT EXISTS (
                SELECT FROM pg_policy, unnest(polroles) holder
                WHERE polrelid = to_regclass($1) AND polpermissive AND polcmd IN ('d', '*')
                    AND CASE WHEN holder = 0 THEN TRUE ELSE pg_has_role(holder, 'USAGE') END
            )";
        Some(SourceQuery::new(text, vec![self.quote_table(table)]))
    }

    fn triggers(&self, table: &Table, rights: &TriggerRights) -> String {
        let (names, old, new) = (table.key_names(), table.key_of("OLD"), table.key_of("NEW"));
        let columns = list(&table.key, |column| format!("{} {}", self.quote(&column.name), column.sql_type));
        let [deleted, rekeyed] = ["deleted", "rekeyed"].map(|purpose| table.derived_name(purpose));
        let record = format!("{}.{deleted}", self.quote(&rights.schema));
        let function = trigger_function(table, &record, &record, &rights.owner);
        let table = table.sql();
        format!(
            "CREATE TABLE {record} ({columns}, {DELETED_AT} timestamptz NOT NULL DEFAULT clock_timestamp());
CREATE INDEX ON {record} ({DELETED_AT}, {names});
{function}
CREATE TRIGGER {deleted} AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {record}();
CREATE TRIGGER {rekeyed} AFTER UPDATE ON {table} FOR EACH ROW
    WHEN (ROW({old})::text <> ROW({new})::text) EXECUTE FUNCTION {record}();"
        )
    }

    fn trigger_rights(&self, table: &Table) -> Option<SourceQuery> {
        // The trigger table's schema is the one where the poller finds that table, or else the function's schema.
        let text = "SELECT n.nspname::text, pg_get_userbyid(t.relowner)::text, f.nspname::text, coalesce((
                SELECT nspname FROM pg_class r JOIN pg_namespace ON pg_namespace.oid = r.relnamespace
                WHERE r.oid = to_regclass($2)
            ), f.nspname)::text
            FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace LEFT JOIN LATERAL (
                SELECT nspname FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
                JOIN pg_namespace ON pg_namespace.oid = p.pronamespace
                WHERE g.tgrelid = t.oid AND p.proname::text = $3 AND p.prosecdef AND (
                    replace(p.proconfig[1], '\"', '') IS DISTINCT FROM 'search_path=pg_catalog, pg_temp'
                    OR has_function_privilege('public', p.oid, 'EXECUTE')
                ) LIMIT 1
            ) f ON TRUE WHERE t.oid = to_regclass($1)";
        let record = table.trigger_table_name();
        let parameters = vec![table.sql(), self.quote_table(&record), self.split(&record).1.to_owned()];
        Some(SourceQuery::new(text, parameters))
    }

    /// A `tgtype` with the bits of 19 is a trigger for each row before an update. A materialized view can have no
    /// trigger, so it gives a row too.
    fn stamps_updates(&self, table: &str, column: &Column) -> SourceQuery {
        let text = "SELECT '' FROM pg_class t WHERE t.oid = to_regclass($1) AND (t.relkind = 'm' OR EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = t.oid AND attname::text = $2 AND attgenerated <> ''
            ) OR EXISTS (
                SELECT FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
                WHERE g.tgrelid = t.oid AND g.tgtype & 19 = 19 AND g.tgenabled <> 'D'
                    AND strpos(lower(p.prosrc || pg_get_triggerdef(g.oid)), lower($2)) > 0
            ))";
        SourceQuery::new(text, vec![self.quote_table(table), column.name.clone()])
    }

    /// If the poller is given no zone, a column without a zone gets the time in the zone of the session that writes.
    fn stamp_trigger(
        &self,
        table: &Table,
        column: &Column,
        form: &StampForm,
        rights: &TriggerRights,
    ) -> String {
        let now = match form {
            StampForm::Local(Some(zone)) => format!("clock_timestamp() AT TIME ZONE '{zone}'"),
            StampForm::Number(per_second) => {
                format!("floor(extract(epoch FROM clock_timestamp()) * {per_second})")
            }
            StampForm::JulianDay => "extract(julian FROM clock_timestamp())".to_owned(),
            _ => "clock_timestamp()".to_owned(),
        };
        let (name, column) = (table.derived_name("stamp"), self.quote(&column.name));
        let function = format!("{}.{name}", self.quote(&rights.schema));
        format!(
            "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS $ensue$
BEGIN
    NEW.{column} := {now};
    RETURN NEW;
END $ensue$;
CREATE TRIGGER {name} BEFORE UPDATE ON {} FOR EACH ROW
    WHEN (OLD.{column} IS NOT DISTINCT FROM NEW.{column}) EXECUTE FUNCTION {function}();",
            table.sql()
        )
    }

    fn outbox(&self, table: &str) -> String {
        format!(
            "CREATE TABLE {} (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL DEFAULT gen_random_uuid(),
    type text NOT NULL,
    stream text,
    data json,
    correlation_id text,
    causation_id text
);",
            self.quote_table(table)
        )
    }
}

/// Returns the SQL for the function that notes keys in the trigger table, whose name is `record`.
///
/// The function runs with its owner's rights, so that a role which deletes rows needs no right to the trigger table.
/// This SQL closes three ways of borrowing those rights: a temporary table with the trigger table's name, a trigger
/// that calls the function for another table, and a key whose type belongs to the table's owner.
pub(super) fn trigger_function(table: &Table, function: &str, record: &str, owner: &str) -> String {
    let (names, old, new, owner) =
        (table.key_names(), table.key_of("OLD"), table.key_of("NEW"), Postgres.quote(owner));
    format!(
        "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $ensue$
BEGIN
    INSERT INTO {record} ({names}) VALUES ({old});
    IF TG_OP = 'UPDATE' THEN INSERT INTO {record} ({names}) VALUES ({new}); END IF;
    RETURN NULL;
END $ensue$;
REVOKE ALL ON FUNCTION {function}() FROM PUBLIC;
ALTER FUNCTION {function}() OWNER TO {owner};
ALTER TABLE {record} OWNER TO {owner};"
    )
}

pub(super) fn was_idle_too_long(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).as_deref() == Some("57P05")
}
