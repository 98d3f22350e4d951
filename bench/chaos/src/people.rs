//! The part of the application that has personal data. It has a sequence of its own, so that the events of `main` stay
//! as they were published. Each person has a secret, and everything about a payment follows from its id.

use std::time::Duration;

use ensue::{
    Builder, Context, Failure, Handler, NewEvent, Projection, ProjectionRule, RecordedEvent, SequenceSink,
    TimerRule,
};

use crate::{program::POISON, sql::Db};

pub(crate) const SEQUENCE: &str = "people";
pub(crate) const PAID: &str = "person.paid";
/// The first is keyed by the person's stream, and the second by the secret itself.
pub(crate) const REDUCERS: [&str; 2] = ["purses", "secrets"];
pub(crate) const PAYMENTS_EACH: u32 = 8;
const SECRET_START: &str = "secret-of-";

pub(crate) fn stream(person: u32) -> String {
    format!("person-{person}")
}

pub(crate) fn secret(person: u32) -> String {
    format!("{SECRET_START}{person}-end")
}

/// Returns the people whose secrets are in a text.
pub(crate) fn with_secrets_in(text: &str) -> impl Iterator<Item = u32> {
    text.split(SECRET_START).skip(1).filter_map(|rest| rest.split_once("-end")?.0.parse().ok())
}

/// Returns the data of a payment, where `secret` is JSON.
pub(crate) fn data(person: u32, cents: u32, secret: &str) -> String {
    format!(r#"{{"person":{person},"secret":{secret},"cents":{cents}}}"#)
}

pub(crate) fn payment(person: u32, cents: u32) -> NewEvent {
    let data = data(person, cents, &format!("\"{}\"", secret(person)));
    NewEvent::new(PAID).stream(stream(person)).id(format!("{person}.{cents}")).json(data)
}

/// Whether the person's erasure takes all of the data, and not only the secret.
pub(crate) fn loses_all_data(person: u32) -> bool {
    person % 3 == 2
}

/// Adds observers that copy each secret to models, a key index, a sink, timers and the journal.
pub(crate) fn observe<DB: Db>(builder: Builder<DB>) -> Builder<DB> {
    let [purses, secrets] = REDUCERS.map(|name| Projection::new(name).sequence(SEQUENCE));
    let payments = || ProjectionRule::new([PAID]).add("cents", "data.cents");
    let quote = async |event: RecordedEvent, _: Context<'_, DB>| match event.meta.id().ends_with(".7") {
        true => Err(Failure::permanent(format!("{POISON}: {}", event.json().unwrap_or_default()))),
        false => Ok(()),
    };
    let recall = TimerRule::new("recall", Duration::from_secs(3), "person.recalled");
    builder
        .projection(purses.on(payments().set("secret", "data.secret")))
        .projection(secrets.key_fields(["secret"]).on(payments()))
        .sink("purses", SequenceSink::new("purse-changes"))
        .handler(Handler::new("greet").sequence(SEQUENCE).on_any([PAID], quote).lanes(2))
        .timer(recall.sequence(SEQUENCE).events([PAID]))
}

/// Whether a line of a worker's log tells that one of those observers has lost its lane, as each erasure makes them do.
pub(crate) fn is_revocation(line: &str) -> bool {
    let names = REDUCERS.iter().chain(&["greet", "recall", "sequence:purse-changes"]);
    names
        .into_iter()
        .any(|name| line.ends_with(&format!("its lane was taken over or removed observer=\"{name}\"")))
}

/// Returns a query for the rows of Ensue's tables that have the text, with the columns `place` and `found`.
pub(crate) async fn search<DB: Db>(pool: &ensue::sqlx::Pool<DB>, text: Option<&str>) -> sqlx::Result<String> {
    let tables = match DB::IS_POSTGRES {
        true => {
            let columns = ["schemaname || '.' || tablename", "'CAST(t AS text)'"];
            DB::rows(pool, columns, "pg_tables WHERE schemaname = 'ensue'").await?
        }
        false => {
            let columns = ["t.name", r#"'concat_ws('' '', "' || group_concat(c.name, '", "') || '")'"#];
            let from = "sqlite_master t, pragma_table_info(t.name) c
                WHERE t.type = 'table' AND t.name LIKE 'ensue%' GROUP BY t.name";
            DB::rows(pool, columns, from).await?
        }
    };
    let text = text.unwrap_or(SECRET_START);
    let searches = tables.iter().map(|[table, row]| {
        format!("SELECT '{table}' AS place, {row} AS found FROM {table} t WHERE {row} LIKE '%{text}%'")
    });
    Ok(format!("({}) copies", Vec::from_iter(searches).join(" UNION ALL ")))
}
