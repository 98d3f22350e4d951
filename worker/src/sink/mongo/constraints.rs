//! The indexes and the validator that a user has put on the collection behind the view.
//!
//! Each copy is a new collection, so the indexes and the validator are carried over to it. Otherwise a swap, or a
//! restart of Ensue's own database, would drop them.

use futures_util::TryStreamExt;
use mongodb::{
    Database,
    bson::{Bson, Document, doc},
    error::Result,
};

use crate::sink::mongo::{NAMESPACE_NOT_FOUND, code};

const NAMESPACE_EXISTS: i32 = 48;
/// The error codes which say that the collection has an index of that name, or on those fields, with other options.
const INDEX_CONFLICTS: [i32; 2] = [85, 86];
const VALIDATION: [&str; 3] = ["validator", "validationLevel", "validationAction"];

/// Returns the options of a collection or a view, or `None` if there is none of that name.
pub(super) async fn options(database: &Database, name: &str) -> Result<Option<Document>> {
    let command = doc! { "listCollections": 1, "filter": { "name": name } };
    let found = database.run_cursor_command(command).await?.try_next().await?;
    Ok(found.map(|found| found.get_document("options").cloned().unwrap_or_default()))
}

/// Copies the indexes and the validator of the collection that the view shows to a newer collection, where that lacks
/// them. The newer collection need not exist yet.
pub(super) async fn carry_over(database: &Database, view: &str, collection: &str) -> Result<()> {
    let view = options(database, view).await?.unwrap_or_default();
    // A rollback returns to an older collection, which keeps the rules that were made for its models.
    let copy = |name: &str| name.rsplit_once('.')?.1.parse::<i64>().ok();
    let Some(shown) = view.get_str("viewOn").ok().filter(|shown| copy(shown) < copy(collection)) else {
        return Ok(());
    };

    let mut validation = options(database, shown).await?.unwrap_or_default();
    validation = validation.into_iter().filter(|(name, _)| VALIDATION.contains(&&**name)).collect();
    let own = options(database, collection).await?;
    if validation.contains_key("validator") && own.as_ref().is_none_or(|own| !own.contains_key("validator")) {
        let mut command = doc! { (if own.is_some() { "collMod" } else { "create" }): collection };
        command.extend(validation);
        allow(database.run_command(command).await, &[NAMESPACE_EXISTS])?;
    }
    for index in indexes(database, shown).await? {
        if index.get_str("name").is_ok_and(|name| name != "_id_") {
            create_index(database, collection, index).await?;
        }
    }
    Ok(())
}

/// Creates an index. If the collection already has it in another form, that index is left as it is.
pub(super) async fn create_index(database: &Database, collection: &str, index: Document) -> Result<()> {
    allow(
        database.run_command(doc! { "createIndexes": collection, "indexes": [index] }).await,
        &INDEX_CONFLICTS,
    )
}

/// Returns the fields that are in a unique index. A marker must fill them, since two documents that lack them would
/// count as duplicates.
pub(super) async fn unique_fields(database: &Database, collection: &str) -> Result<Vec<String>> {
    let indexes = indexes(database, collection).await?;
    let unique = indexes.iter().filter(|index| index.get_bool("unique").unwrap_or(false));
    let fields = unique.filter_map(|index| index.get_document("key").ok()).flatten();
    // A string names a special kind of index, such as a geo index. Its field is left out, since it takes only its own
    // kind of value.
    Ok(fields.filter(|(_, kind)| !matches!(kind, Bson::String(_))).map(|(name, _)| name.clone()).collect())
}

async fn indexes(database: &Database, collection: &str) -> Result<Vec<Document>> {
    match database.run_cursor_command(doc! { "listIndexes": collection }).await {
        Err(error) if code(&error) == Some(NAMESPACE_NOT_FOUND) => Ok(Vec::new()),
        cursor => cursor?.try_collect().await,
    }
}

fn allow(outcome: Result<Document>, codes: &[i32]) -> Result<()> {
    match outcome {
        Err(error) if code(&error).is_some_and(|code| codes.contains(&code)) => Ok(()),
        outcome => outcome.map(drop),
    }
}
