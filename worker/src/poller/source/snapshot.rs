//! Reads a table as it was at one moment, on a connection of its own.

use super::{RowPage, Source, SourceConnection, SourceQuery, Table, fault::Fault};
use crate::{
    Error, Result,
    db::{
        PAGE_BYTES, Store,
        conn::{self, Driver},
    },
};

const COPY_TABLE: &str = "temp.ensue_snapshot";

/// An open transaction, or on SQLite a temporary copy of the table. Either lasts only as long as its connection.
pub(crate) struct Snapshot<'a> {
    source: Source<'a>,
    /// How many rows of the copy have been read. This is `None` if the snapshot is a transaction.
    taken: Option<usize>,
}

impl<'a> Snapshot<'a> {
    /// Takes a snapshot on a new connection to the same database as `beside`. Returns `None` if the table must be
    /// copied, and some row makes the copy fail.
    pub(crate) async fn take(
        beside: &mut Source<'_>,
        store: &'a Store,
        table: &Table,
    ) -> Result<Option<Self>> {
        let (address, stall_watch) = (beside.address.clone(), beside.stall_watch.clone());
        let mut source = Source { stall_watch, ..Source::open(&address, store, &table.name).await? };
        if matches!(source.link, SourceConnection::Own(_)) {
            source.link = leave_pool(store).await?;
        }
        let Some(statements) = source.flavor.begin_snapshot(&address) else {
            let rows = table.select(table.whole_rows());
            let copy = format!("CREATE TABLE {COPY_TABLE} AS {rows} ORDER BY {}", table.key_order("ASC"));
            return match source.attempt(copy.into()).await {
                Ok(_) => Ok(Some(Self { source, taken: Some(0) })),
                Err(Fault::Invalid(_)) => Ok(None),
                Err(fault) => Err(fault.into()),
            };
        };
        source.is_in_snapshot = true;
        for statement in statements {
            source.texts(statement).await?;
        }
        Ok(Some(Self { source, taken: None }))
    }

    /// Reads the next page, in key order. `after` is the place of the last row of the page before.
    pub(crate) async fn page(
        &mut self,
        table: &Table,
        after: Option<&[String]>,
        limit: u32,
    ) -> Result<RowPage> {
        let Some(taken) = &mut self.taken else {
            return table.page_by_key(&mut self.source, &[], after, limit).await;
        };
        let limit = self.source.page_limits.get(&table.name, limit);
        let query = format!("SELECT * FROM {COPY_TABLE} WHERE rowid > {taken} ORDER BY rowid LIMIT {limit}");
        let texts = self.source.texts(SourceQuery { max_bytes: Some(PAGE_BYTES), ..query.into() }).await?;
        *taken += texts.len();
        Ok(table.add_rows(&mut self.source, RowPage::default(), texts, None, limit))
    }
}

/// Detaches a connection from Ensue's own pool. Such a connection keeps what the application has set up on its
/// connections, and does not count towards the pool's size.
async fn leave_pool(store: &Store) -> Result<SourceConnection<'_>> {
    Ok(match store.connect().await?.driver {
        Driver::Postgres(conn::Link::Pooled(pooled)) => SourceConnection::Postgres(pooled.detach()),
        Driver::Sqlite(conn::Link::Pooled(pooled)) => {
            let connection = pooled.detach();
            // A database in memory lasts only while it has a connection, so the pool opens another one now.
            store.connect().await?;
            SourceConnection::Sqlite(connection)
        }
        _ => return Err(Error::Unavailable("its pool gave it no connection for a snapshot".to_owned())),
    })
}
