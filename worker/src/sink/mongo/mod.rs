//! A sink into MongoDB: a collection for each copy, and a view that names the one to read.

mod document;

use std::{mem, time::Duration};

use mongodb::{
    Client, Database, IndexModel,
    bson::{Document, doc},
    error::ErrorKind,
    options::{ClientOptions, ConnectionString},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::{Sink, SinkBatch, SinkSwitch};
use crate::{Error, Failure, Result};

/// A command may be 16 MiB.
const COMMAND_BYTES: usize = 15 * 1024 * 1024;
const NAMESPACE_NOT_FOUND: i32 = 26;

/// Mirrors a reducer's models to MongoDB as native documents, with the key as `_id`.
///
/// The name that the application reads is a view, which a swap or a rollback repoints in one step.
///
/// ```
/// # use ensue::{Builder, MongoSink, sqlx::Sqlite};
/// # fn add(builder: Builder<Sqlite>) -> ensue::Result<Builder<Sqlite>> {
/// Ok(builder.sink("customers", MongoSink::new("mongodb://localhost/shop", "customers")?))
/// # }
/// ```
pub struct MongoSink {
    /// It may hold a password.
    url: SecretString,
    database: String,
    view: String,
    /// Made on first use, since most commands write nothing.
    client: OnceCell<Client>,
}

impl MongoSink {
    /// A sink under this name, in the database that the URL ends with. It does not connect yet.
    pub fn new(url: impl Into<String>, collection: impl Into<String>) -> Result<Self> {
        let (url, view) = (SecretString::from(url.into()), collection.into());
        // The driver's message may quote the URL.
        let database =
            ConnectionString::parse(url.expose_secret()).ok().and_then(|parsed| parsed.default_database);
        let database = database.ok_or_else(|| {
            Error::Wiring(
                "a MongoDB URL must be valid and name a database, like mongodb://host/shop".to_owned(),
            )
        })?;
        if !(1..=128).contains(&view.len()) || view.contains(['$', '\0']) || view.starts_with("system.") {
            return Err(Error::Wiring(format!(
                "`{}` cannot name a MongoDB collection: use 1 to 128 bytes, with no $, that do not start with `system.`",
                view.escape_debug()
            )));
        }
        Ok(Self { url, database, view, client: OnceCell::new() })
    }

    async fn database(&self) -> Result<Database, Failure> {
        let connect = async || {
            let mut options = ClientOptions::parse(self.url.expose_secret()).await?;
            options.server_selection_timeout.get_or_insert(Duration::from_secs(5));
            Client::with_options(options)
        };
        Ok(self.client.get_or_try_init(connect).await.map_err(failure)?.database(&self.database))
    }

    fn prefix(&self) -> String {
        format!("{}.ensue.", self.view)
    }

    fn collection(&self, copy: i64) -> String {
        format!("{}{copy}", self.prefix())
    }

    async fn update(&self, copy: i64, updates: Vec<Document>) -> Result<(), Failure> {
        let command =
            doc! { "update": self.collection(copy), "updates": updates, "writeConcern": { "w": "majority" } };
        let answer = self.database().await?.run_command(command).await.map_err(failure)?;
        let first = answer.get_array("writeErrors").ok().and_then(|errors| errors.first());
        match first.or(answer.get("writeConcernError")).and_then(|error| error.as_document()) {
            Some(error) => {
                Err(format!("MongoDB refused a write: {}", error.get_str("errmsg").unwrap_or("")).into())
            }
            None => Ok(()),
        }
    }

    async fn point_view(&self, database: &Database, collection: &str) -> mongodb::error::Result<()> {
        let pipeline =
            vec![doc! { "$match": { "_position": { "$exists": true } } }, doc! { "$unset": "_revision" }];
        let command = |verb: &str| doc! { verb: &self.view, "viewOn": collection, "pipeline": &pipeline };
        match database.run_command(command("collMod")).await {
            Err(error) if matches!(&*error.kind, ErrorKind::Command(e) if e.code == NAMESPACE_NOT_FOUND) => {
                database.run_command(command("create")).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }
}

impl Sink for MongoSink {
    const SWITCHES: bool = true;

    fn target(&self) -> String {
        format!("mongodb:{}.{}", self.database, self.view)
    }

    async fn write(&self, batch: &SinkBatch) -> Result<(), Failure> {
        let (mut updates, mut bytes) = (Vec::new(), 0);
        for change in &batch.changes {
            let document = document::of(change, batch.revision).map_err(Failure::permanent)?;
            // A guard in the filter would make a late write an insert, and so an error.
            let newer = doc! { "$cond": [{ "$lt": ["$_revision", batch.revision] }, { "$literal": document }, "$$ROOT"] };
            let update =
                doc! { "q": { "_id": &change.key }, "u": [{ "$replaceWith": newer }], "upsert": true };
            let size = update.to_vec().map_err(Failure::permanent)?.len();
            if size > COMMAND_BYTES {
                return Err(Failure::permanent("it is over 15 MiB as a document"));
            }
            if bytes + size > COMMAND_BYTES {
                self.update(batch.copy, mem::take(&mut updates)).await?;
                bytes = 0;
            }
            bytes += size;
            updates.push(update);
        }
        self.update(batch.copy, updates).await
    }

    async fn switch(&self, switch: &SinkSwitch) -> Result<(), Failure> {
        let (database, shown) = (self.database().await?, self.collection(switch.copy));
        for field in &switch.indexes {
            let index = IndexModel::builder().keys(doc! { field: 1 }).build();
            database.collection::<Document>(&shown).create_index(index).await.map_err(failure)?;
        }
        self.point_view(&database, &shown).await.map_err(|error| match &*error.kind {
            ErrorKind::Command(refusal) => {
                let (view, why) = (&self.view, &refusal.message);
                format!("cannot make `{view}` a view ({why}); if it is a collection, rename that").into()
            }
            _ => failure(error),
        })?;
        for name in database.list_collection_names().await.map_err(failure)? {
            let copy = name.strip_prefix(&self.prefix()).and_then(|copy| copy.parse().ok());
            if copy.is_some_and(|copy| switch.is_obsolete(copy)) {
                database.collection::<Document>(&name).drop().await.map_err(failure)?;
            }
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), Failure> {
        self.database().await?.list_collection_names().await.map(drop).map_err(failure)
    }
}

/// The driver's own messages run to paragraphs.
fn failure(error: mongodb::error::Error) -> Failure {
    match &*error.kind {
        ErrorKind::ServerSelection { .. } => "no MongoDB server answers at its URL".into(),
        ErrorKind::Command(error) => format!("MongoDB: {}", error.message).into(),
        other => format!("MongoDB: {other}").into(),
    }
}
