//! A table as a poller sees it: which columns are its key, and which are watched.

use serde_json::value::RawValue;

use super::Poller;
use crate::{
    Error, Result,
    json::{self, Fields},
    key::{self, Key},
    names::nearest,
    store::{
        Conn,
        tables::{self, Column, Pager},
    },
};

pub(super) struct Shape {
    pub(super) pager: Pager,
    key: Vec<String>,
    watched: Vec<String>,
}

impl Shape {
    pub(super) async fn of(poller: &Poller, conn: &mut Conn<'_>) -> Result<Self> {
        let table = &poller.table;
        let columns = tables::columns(conn, table).await?;
        if columns.is_empty() {
            return Err(Error::Wiring(format!("there is no table or view `{table}`")));
        }
        let find = |name: &String| {
            columns.iter().find(|column| column.name == *name).ok_or_else(|| {
                let hint = nearest(name, columns.iter().map(|column| column.name.as_str()));
                let hint = hint.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
                Error::Wiring(format!("`{table}` has no column `{name}`{hint}"))
            })
        };

        let time = find(&poller.column)?;
        if !time.can_hold_time(conn.dialect()) {
            return Err(Error::Wiring(format!("the column `{}` of `{table}` is not a timestamp", time.name)));
        }
        let mut key = poller.key.iter().map(find).collect::<Result<Vec<_>>>()?;
        if key.is_empty() {
            key.extend(columns.iter().filter(|column| column.key_place.is_some()));
            key.sort_by_key(|column| column.key_place);
        }
        if key.is_empty() {
            return Err(Error::Wiring(format!("`{table}` has no primary key; name its columns in `key`")));
        }
        let mut watched = poller.watch.iter().map(find).collect::<Result<Vec<_>>>()?;
        if watched.is_empty() {
            watched.extend(columns.iter().filter(|column| column.name != time.name));
        }
        // So that listing them in another order changes no hash.
        watched.sort_by_key(|column| &column.name);

        let names = |columns: &[&Column]| columns.iter().map(|column| column.name.clone()).collect();
        let pager = Pager::new(conn.dialect(), table, &columns, time, &key);
        Ok(Self { pager, key: names(&key), watched: names(&watched) })
    }

    /// A row's key, and the hash of its watched columns.
    pub(super) fn identify(&self, row: &str) -> Result<(Key, i64), String> {
        let fields = Fields::parse(row).map_err(|error| error.to_string())?;
        let value = |name: &String| fields.get(name).unwrap_or("null");

        let parts = self.key.iter().map(|name| serde_json::from_str(value(name)));
        let parts: Vec<&RawValue> = parts.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        let key = if let [part] = parts[..] { key::encode(&part)? } else { key::encode(&parts)? };

        Ok((key.ok_or("its key is NULL or empty")?, json::hash_parts(self.watched.iter().map(value))))
    }
}
