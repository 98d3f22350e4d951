//! A sink into MongoDB: a collection for each copy, and a view that names the one to read.

mod constraints;
mod document;
mod exchange;
mod writing;

use std::{collections::HashSet, time::Duration};

use ensue_model::Kind;
use mongodb::{
    Client, Database,
    bson::{Document, doc},
    error::ErrorKind,
    options::{ClientOptions, ConnectionString},
};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use self::writing::Writer;
use super::{Sink, SinkBatch, SinkSwitch};
use crate::{Failure, Result, error::Mistake};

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
    /// The URL is kept as a secret, since it may hold a password.
    url: SecretString,
    database: String,
    view: String,
    /// The client is made on first use, since most commands write nothing.
    client: OnceCell<Client>,
    /// The copies that this process knows to have the user's indexes and validator.
    prepared: Mutex<HashSet<i64>>,
}

impl MongoSink {
    /// Creates a sink that the application reads under the name `collection`, in the database that the URL ends with.
    /// It does not connect yet, nor look up the servers of a `mongodb+srv://` URL.
    pub fn new(url: impl Into<String>, collection: impl Into<String>) -> Result<Self> {
        let (url, view) = (SecretString::from(url.into()), collection.into());
        // The driver's error is dropped, since its message may quote the URL.
        let database =
            ConnectionString::parse(url.expose_secret()).ok().and_then(|parsed| parsed.default_database);
        let database = database.ok_or_else(|| {
            Mistake::new("url", "a MongoDB URL must be valid and name a database, like mongodb://host/shop")
                .into_unprefixed_error(Kind::Sink, None)
        })?;
        if !(1..=128).contains(&view.len()) || view.contains(['$', '\0']) || view.starts_with("system.") {
            let cause = format!(
                "`{}` cannot name a MongoDB collection: use 1 to 128 bytes, with no $, that do not start with `system.`",
                view.escape_debug()
            );
            return Err(Mistake::new("collection", cause).into_unprefixed_error(Kind::Sink, None));
        }
        Ok(Self { url, database, view, client: OnceCell::new(), prepared: Mutex::default() })
    }

    /// Returns the database, and makes the client if there is none. If that fails, as it does while DNS is down, the
    /// next call tries again.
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

    /// Gives a new copy the user's indexes and validator. This is done before the copy's first write, so that each
    /// model which breaks the user's rules is refused by itself.
    async fn prepare(&self, database: &Database, copy: i64) -> mongodb::error::Result<()> {
        let (collection, is_prepared) = (self.collection(copy), self.prepared.lock().contains(&copy));
        if !is_prepared && constraints::options(database, &collection).await?.is_none() {
            constraints::carry_over(database, &self.view, &collection).await?;
        }
        self.prepared.lock().insert(copy);
        Ok(())
    }

    async fn point_view(&self, database: &Database, collection: &str) -> mongodb::error::Result<()> {
        let pipeline =
            vec![doc! { "$match": { "_position": { "$exists": true } } }, doc! { "$unset": "_revision" }];
        let command = |verb: &str| doc! { verb: &self.view, "viewOn": collection, "pipeline": &pipeline };
        match database.run_command(command("collMod")).await {
            Err(error) if code(&error) == Some(NAMESPACE_NOT_FOUND) => {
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
        let database = self.database().await?;
        self.prepare(&database, batch.copy).await.map_err(failure)?;
        let writer = Writer { database, collection: self.collection(batch.copy), revision: batch.revision };
        writer.write(&batch.changes).await
    }

    async fn switch(&self, switch: &SinkSwitch) -> Result<(), Failure> {
        let (database, shown) = (self.database().await?, self.collection(switch.copy));
        // The indexes and the validator are carried over again, since the user may have added some after the copy's
        // first write.
        constraints::carry_over(&database, &self.view, &shown).await.map_err(|error| match &*error.kind {
            ErrorKind::Command(refusal) => format!(
                "its readers stay on the old generation, since `{shown}` cannot get that one's indexes and validator \
                 ({}); roll back, or drop the index there",
                refusal.message
            )
            .into(),
            _ => failure(error),
        })?;
        for field in &switch.indexes {
            let index = doc! { "key": { field: 1 }, "name": format!("{field}_1") };
            constraints::create_index(&database, &shown, index).await.map_err(failure)?;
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

fn code(error: &mongodb::error::Error) -> Option<i32> {
    if let ErrorKind::Command(error) = &*error.kind { Some(error.code) } else { None }
}

/// Converts the driver's error to a failure with a short text. The driver's own messages run to paragraphs.
fn failure(error: mongodb::error::Error) -> Failure {
    match &*error.kind {
        ErrorKind::ServerSelection { .. } => "no MongoDB server answers at its URL".into(),
        ErrorKind::DnsResolve { message, .. } => {
            format!("cannot look up MongoDB's servers in DNS: {message}").into()
        }
        ErrorKind::Command(error) => format!("MongoDB: {}", error.message).into(),
        other => format!("MongoDB: {other}").into(),
    }
}
