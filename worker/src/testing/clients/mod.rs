//! Gives a test database the SQL that the clients' test helpers call.

use ensue_model::Kind;

use crate::{
    Operator, Result,
    db::{Dialect, Sql},
    reducer::queries::collections,
    runtime::registry::observers,
};

/// The tables that publishing and draining fill, without those that only registering does.
const FILLED: &str = "activity attempts claims counts decisions discards early_starts edits events key_events queue \
    receipts replaced_versions row_hashes sequences spans streams test_waits timers unsent";

/// Puts every track back at the start of an empty log.
const REWIND: &str =
    "UPDATE ensue._lanes SET cursor = 0, done = 0, inline = 0, skipped = 0, models = 0, failures = 0;
    UPDATE ensue._tracks SET starts_after = 0;
    DELETE FROM ensue._wants WHERE ends_at IS NOT NULL;
    UPDATE ensue._wants SET starts_after = 0;";

/// Adds the helpers' SQL to a database that has been migrated, or replaces it.
#[doc(hidden)]
pub async fn prepare_for_clients(Operator { engine, .. }: Operator) -> Result<()> {
    let mut transaction = engine.store.begin().await?;
    let mut reset =
        String::from_iter(FILLED.split_whitespace().map(|table| format!("DELETE FROM ensue._{table};\n")));
    reset += REWIND;
    for registered in observers::all(&mut transaction).await? {
        if registered.declared.kind == Kind::Reducer {
            reset += &format!("\nDELETE FROM ensue._{};", collections::table_name(&registered.declared.name));
        }
    }
    let script = match engine.store.dialect() {
        Dialect::Postgres => include_str!("postgres.sql").replace("{reset}", &reset),
        Dialect::Sqlite => {
            include_str!("sqlite.sql").replace("{reset}", &reset.replace("ensue._", "ensue__"))
        }
    };
    let names =
        Vec::from_iter(engine.program.observers.iter().map(|observer| observer.name.replace('\'', "''")));
    Sql::script(&mut transaction, script.replace("{declared}", &format!("'{}'", names.join("', '")))).await?;
    transaction.commit().await
}
