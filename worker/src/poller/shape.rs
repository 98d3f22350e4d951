//! A table as a poller sees it: which columns are its key and its timestamps, and which are sent and watched.

use chrono::TimeDelta;
use chrono_tz::Tz;

use super::{
    Deletes, Poller,
    stamps::{self, Stamp},
};
use crate::{
    Error, Result,
    event::cloudevent,
    json,
    names::nearest,
    store::source::{Column, DELETED_AT, Description, Source, SourceRow, StampKind, Table, Timeline},
};

pub(super) struct Shape {
    pub(super) table: Table,
    /// The timestamp column, and its fallback. These and the rest are places in the table's `values`.
    stamps: Vec<(usize, StampKind)>,
    sent: Vec<usize>,
    watched: Vec<usize>,
    soft_delete: Option<usize>,
    /// The trigger's table, if the poller has one and it is there. Its last value is its timestamp.
    pub(super) deleted: Option<(Table, StampKind)>,
}

/// A table's columns, to choose from.
pub(super) struct Columns<'a> {
    table: &'a str,
    description: Description,
}

impl<'a> Columns<'a> {
    pub(super) async fn of(source: &mut Source<'_>, table: &'a str) -> Result<Self> {
        let description = source.describe(table).await?;
        if !description.columns.is_empty() {
            return Ok(Self { table, description });
        }
        Err(Error::Wiring(match source.grant_if_hidden(table).await {
            Some(sql) => format!(
                "there is no table or view `{table}`, or it has no right to it. Allow it with:\n{sql}"
            ),
            None => format!("there is no table or view `{table}`"),
        }))
    }

    pub(super) fn find(&self, name: &str) -> Result<&Column> {
        let all = || self.description.columns.iter();
        all().find(|column| column.name == name).ok_or_else(|| {
            let alike =
                all().find(|column| column.name.eq_ignore_ascii_case(name)).map(|column| &*column.name);
            let hint = alike.or_else(|| nearest(name, all().map(|column| column.name.as_str())));
            let hint = hint.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
            Error::Wiring(format!("`{}` has no column `{name}`{hint}", self.table))
        })
    }

    /// A table that reads only its key, which is the primary one unless columns are named.
    pub(super) fn keyed(&self, source: &Source<'_>, names: &[String]) -> Result<Table> {
        let mut key = names.iter().map(|name| self.find(name).cloned()).collect::<Result<Vec<_>>>()?;
        if key.is_empty() {
            key = self.description.primary_key();
        }
        if key.is_empty() {
            return Err(Error::Wiring(format!(
                "`{}` has no primary key; name its columns in `key`",
                self.table
            )));
        }
        Ok(Table {
            flavor: source.flavor,
            encoding: source.encoding.clone(),
            name: self.table.to_owned(),
            values: key.clone(),
            key,
            filter: None,
            indexes: self.description.indexes.clone(),
        })
    }

    /// Has the table read a column, and returns its place among the values.
    pub(super) fn include(&self, table: &mut Table, name: &str) -> Result<usize> {
        if let Some(place) = table.values.iter().position(|column| column.name == name) {
            return Ok(place);
        }
        table.values.push(self.find(name)?.clone());
        Ok(table.values.len() - 1)
    }

    fn include_stamp(&self, table: &mut Table, name: &str) -> Result<(usize, StampKind)> {
        let kind = table.flavor.stamp_kind(self.find(name)?);
        let kind = kind.ok_or_else(|| {
            Error::Wiring(format!("in `{}`, the column `{name}` is not a time or a number", self.table))
        })?;
        Ok((self.include(table, name)?, kind))
    }
}

impl Shape {
    pub(super) async fn of(poller: &Poller, source: &mut Source<'_>) -> Result<Self> {
        let columns = Columns::of(source, &poller.table).await?;
        let mut table = Table { filter: poller.filter.clone(), ..columns.keyed(source, &poller.key)? };
        let stamp_names: Vec<_> = [&poller.column].into_iter().chain(&poller.fallback).collect();
        let stamps =
            stamp_names.iter().map(|name| columns.include_stamp(&mut table, name)).collect::<Result<_>>()?;

        let mut sent: Vec<_> = poller.columns.iter().collect();
        if sent.is_empty() {
            sent.extend(columns.description.columns.iter().map(|column| &column.name));
        }
        let mut watched: Vec<_> = poller.watch.iter().collect();
        if watched.is_empty() {
            watched.extend(sent.iter().filter(|name| ***name != poller.column));
        }
        // So that listing them in another order changes no hash.
        watched.sort();
        let mut include = |names: Vec<&String>| {
            names.iter().map(|name| columns.include(&mut table, name)).collect::<Result<Vec<_>>>()
        };
        let (sent, watched) = (include(sent)?, include(watched)?);
        let soft_delete =
            if let Some(Deletes::Soft(name)) = &poller.deletes { include(vec![name])?.pop() } else { None };

        let mut shape = Self { table, stamps, sent, watched, soft_delete, deleted: None };
        if poller.deletes == Some(Deletes::Trigger) {
            let name = shape.table.record_name();
            let record = Columns { table: &name, description: source.describe(&name).await? };
            if !record.description.columns.is_empty() {
                let mut table = record.keyed(source, &shape.key_names())?;
                let (_, kind) = record.include_stamp(&mut table, DELETED_AT)?;
                shape.deleted = Some((table, kind));
            }
        }
        Ok(shape)
    }

    /// By the timestamp column, and then by its fallback.
    pub(super) fn timelines(&self) -> impl Iterator<Item = (Timeline<'_>, StampKind)> {
        let mut unless = None;
        self.stamps.iter().map(move |(place, kind)| {
            let time = &self.table.values[*place];
            (Timeline { table: &self.table, time, unless: unless.replace(time) }, *kind)
        })
    }

    /// Of the keys that triggers have noted.
    pub(super) fn noted(&self) -> Option<(Timeline<'_>, StampKind)> {
        let (table, kind) = self.deleted.as_ref()?;
        Some((Timeline { table, time: table.values.last()?, unless: None }, *kind))
    }

    pub(super) fn key_names(&self) -> Vec<String> {
        self.table.key.iter().map(|column| column.name.clone()).collect()
    }

    pub(super) fn stamp_columns(&self) -> Vec<&Column> {
        self.stamps.iter().map(|(place, _)| &self.table.values[*place]).collect()
    }

    /// A string or a number is its own key, and several are a JSON array.
    pub(super) fn key(&self, row: &SourceRow) -> String {
        match &row.values[..self.table.key.len()] {
            [only] => json::text(only),
            parts => {
                format!("[{}]", parts.iter().map(|part| json::normal(part)).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// What the source finds the row by.
    pub(super) fn key_place<'r>(&self, row: &'r SourceRow) -> &'r [String] {
        &row.place[row.place.len() - self.table.key.len()..]
    }

    /// Whether it meets the filter, and is not marked as deleted.
    pub(super) fn is_present(&self, row: &SourceRow) -> bool {
        row.matches && self.soft_delete.is_none_or(|place| is_unset(&row.values[place]))
    }

    pub(super) fn hash(&self, row: &SourceRow) -> i64 {
        json::hash_parts(self.watched.iter().map(|place| &*row.values[*place]))
    }

    pub(super) fn stamp(&self, row: &SourceRow, zone: Tz) -> Stamp {
        let mut stamps = self.stamps.iter().map(|(place, _)| Stamp::read(&row.values[*place], zone));
        stamps.find(|stamp| *stamp != Stamp::Null).unwrap_or(Stamp::Null)
    }

    /// How much later than its stamp the row may have been written.
    pub(super) fn grain(&self, row: &SourceRow) -> TimeDelta {
        let mut values = self.stamps.iter().map(|(place, _)| &*row.values[*place]);
        stamps::grain(values.find(|json| *json != "null").unwrap_or_default())
    }

    pub(super) fn data(&self, row: &SourceRow) -> String {
        self.object(row, self.sent.iter().copied())
    }

    pub(super) fn key_data(&self, row: &SourceRow) -> String {
        self.object(row, 0..self.table.key.len())
    }

    fn object(&self, row: &SourceRow, places: impl Iterator<Item = usize>) -> String {
        cloudevent::object(places.map(|place| (&*self.table.values[place].name, &*row.values[place])))
    }
}

/// What schemas that allow no NULL write for "not deleted": among them Rails' `f`, MySQL's zero date and Go's zero time.
fn is_unset(json: &str) -> bool {
    let text = json::text(json);
    matches!(&*text, "null" | "false" | "f" | "")
        || text.parse() == Ok(0.0)
        || ["0000-00-00", "0001-01-01"].iter().any(|zero| text.starts_with(zero))
}
