//! Brings the tables up to date for a program that is being built, as far as its command may.

use crate::{
    Error, Registration, Result,
    db::{
        Store,
        migrations::{self, SchemaState},
        settings,
    },
    runtime::{Entry, ProgramCode, registry::register::check_before_migrating, worker::workers},
    timer,
};

/// Migrates the database, or only checks that it is up to date.
///
/// A migration may stop the workers of an older release. So a start that registers the whole program is vetted first,
/// and migrates nothing if it would be refused. Any other start is a command and not a deploy, so it refuses to migrate
/// while workers are alive.
pub(super) async fn prepare(
    store: &Store,
    program: &ProgramCode,
    entries: &[Entry],
    registration: &Registration,
    migrates: bool,
) -> Result<()> {
    let mut conn = store.connect().await?;
    if *registration != Registration::ReadOnly {
        settings::require_triggers(&mut conn).await?;
    }
    let refusal = |cause| Err(Error::Schema(format!("the database {cause}; run `migrate` first")));
    let is_behind = "is from an older release of Ensue, and needs migrating";
    match (migrations::schema_state(&mut conn).await?, registration) {
        (SchemaState::Empty, Registration::ReadOnly) => return refusal("has none of Ensue's tables"),
        (SchemaState::Behind, Registration::ReadOnly) => return refusal(is_behind),
        (SchemaState::Behind, whole) if whole.is_whole() => {
            check_before_migrating(&mut conn, program, entries).await?
        }
        (SchemaState::Behind, _) if workers::any_alive(&mut conn).await? => return refusal(is_behind),
        (SchemaState::Current, Registration::ReadOnly) => conn.stop_numbering(),
        _ => {}
    }
    drop(conn);
    migrations::migrate(store, migrates).await?;
    if migrates && !matches!(registration, Registration::ReadOnly | Registration::Print) {
        timer::views::add_missing(store, entries).await?;
    }
    Ok(())
}
