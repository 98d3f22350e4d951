//! A table as a poller sees it: which columns are its key and its timestamps, and which are sent and watched.

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Deletes, Poller,
    arrivals::Latest,
    secrets::marks_a_secret,
    source::{Column, DELETED_AT, Description, RowSelection, Source, SourceRow, StampKind, Table, Timeline},
    stamps::{self, DAY, Stamp, Zones},
    wiring::wiring_error,
};
use crate::{Result, event::cloudevent, json, names::nearest};

/// A table's columns, by the part that each plays for a poller. Each `usize` here is an index into the table's
/// `values`.
pub(super) struct Shape {
    pub(super) table: Table,
    /// The timestamp column, followed by its fallback if there is one.
    stamps: Vec<(usize, StampKind)>,
    sent: Vec<usize>,
    watched: Vec<usize>,
    /// The earlier lists of watched columns that stored hashes may still cover. Only lists that include every column
    /// which is watched now are kept.
    earlier_watched: Vec<Vec<usize>>,
    soft_delete: Option<usize>,
    /// The names of the columns that would be sent, if they did not mark secrets.
    pub(super) left_out: Vec<String>,
    columns: Columns,
    /// The trigger table, if the poller uses triggers and that table exists. The last of its `values` is its timestamp.
    pub(super) trigger_table: Option<(Table, StampKind)>,
}

/// All of a table's columns, to choose from. A method's `setting` names the setting that asks for the column, which an
/// error reports as the setting at fault.
pub(super) struct Columns {
    table: String,
    description: Description,
}

impl Columns {
    pub(super) async fn of(source: &mut Source<'_>, table: &str) -> Result<Self> {
        let description = source.describe(table).await?;
        if !description.columns.is_empty() {
            return Ok(Self { table: table.to_owned(), description });
        }
        let cause = match source.grant_if_hidden(table).await? {
            Some(sql) => format!(
                "there is no table or view `{table}`, or it has no right to it. Allow it with:\n{sql}"
            ),
            None => format!("there is no table or view `{table}`"),
        };
        Err(wiring_error("table", cause))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Column> {
        self.description.columns.iter().find(|column| column.name == name)
    }

    fn find(&self, name: &str, setting: &'static str) -> Result<&Column> {
        let all = || self.description.columns.iter();
        self.get(name).ok_or_else(|| {
            let alike =
                all().find(|column| column.name.eq_ignore_ascii_case(name)).map(|column| &*column.name);
            let hint = alike.or_else(|| nearest(name, all().map(|column| column.name.as_str())));
            let hint = hint.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
            wiring_error(setting, format!("`{}` has no column `{name}`{hint}", self.table))
        })
    }

    /// Returns a [`Table`] that so far reads only its key. The key is the named columns, or else the primary key.
    pub(super) fn keyed(
        &self,
        source: &Source<'_>,
        names: &[String],
        setting: &'static str,
    ) -> Result<Table> {
        let mut key =
            names.iter().map(|name| self.find(name, setting).cloned()).collect::<Result<Vec<_>>>()?;
        if key.is_empty() {
            key = self.description.primary_key();
        }
        if key.is_empty() {
            return Err(wiring_error(
                setting,
                format!("`{}` has no primary key; name its columns in `key`", self.table),
            ));
        }
        key.iter().try_for_each(Column::check_as_key).map_err(|cause| wiring_error(setting, cause))?;
        Ok(Table {
            flavor: source.flavor,
            encoding: source.encoding.clone(),
            name: self.table.clone(),
            values: key.clone(),
            key,
            filter: None,
            indexes: self.description.indexes.clone(),
        })
    }

    /// Adds a column to those that `table` reads, unless it is there already. Returns the column's index in `values`.
    pub(super) fn include(&self, table: &mut Table, name: &str, setting: &'static str) -> Result<usize> {
        if let Some(index) = table.values.iter().position(|column| column.name == name) {
            return Ok(index);
        }
        table.values.push(self.find(name, setting)?.clone());
        Ok(table.values.len() - 1)
    }

    fn include_stamp(
        &self,
        table: &mut Table,
        name: &str,
        setting: &'static str,
    ) -> Result<(usize, StampKind)> {
        let kind = table.flavor.stamp_kind(self.find(name, setting)?);
        let kind = kind.ok_or_else(|| {
            wiring_error(
                setting,
                format!("in `{}`, the column `{name}` is not a time or a number", self.table),
            )
        })?;
        Ok((self.include(table, name, setting)?, kind))
    }
}

impl Shape {
    pub(super) async fn of(poller: &Poller, source: &mut Source<'_>) -> Result<Self> {
        let columns = Columns::of(source, &poller.table).await?;
        let mut table = Table { filter: poller.filter.clone(), ..columns.keyed(source, &poller.key, "key")? };
        // The soft-delete column comes straight after the key, so that a query can tell whether a row is present
        // without reading the other columns.
        let soft_delete = match &poller.deletes {
            Some(Deletes::Soft(name)) => Some(columns.include(&mut table, name, "deletes")?),
            _ => None,
        };
        let mut stamps = vec![columns.include_stamp(&mut table, &poller.column, "column")?];
        if let Some(name) = &poller.fallback {
            stamps.push(columns.include_stamp(&mut table, name, "fallback")?);
        }

        let (mut sent, mut left_out) = (poller.columns.clone(), Vec::new());
        if sent.is_empty() {
            for column in &columns.description.columns {
                let is_read = table.values.iter().any(|read| read.name == column.name);
                // A flag such as `has_password` holds no secret.
                let is_secret = marks_a_secret(&column.name) && !column.is_boolean();
                let is_sent = !is_secret || is_read || poller.names_column(&column.name);
                if is_sent { &mut sent } else { &mut left_out }.push(column.name.clone());
            }
        }
        let mut include = |names: &[String], setting| {
            names.iter().map(|name| columns.include(&mut table, name, setting)).collect::<Result<Vec<_>>>()
        };
        let (sent, watched) =
            (include(&sent, "columns")?, include(&poller.watched_of(sent.clone()), "watch")?);

        let earlier_watched = Vec::new();
        let mut shape = Self {
            table,
            stamps,
            sent,
            watched,
            earlier_watched,
            soft_delete,
            left_out,
            columns,
            trigger_table: None,
        };
        if poller.deletes == Some(Deletes::Trigger) {
            let name = shape.table.trigger_table_name();
            let record = Columns { description: source.describe(&name).await?, table: name };
            if !record.description.columns.is_empty() {
                let mut table = record.keyed(source, &shape.key_names(), "deletes")?;
                let (_, kind) = record.include_stamp(&mut table, DELETED_AT, "deletes")?;
                shape.trigger_table = Some((table, kind));
            }
        }
        Ok(shape)
    }

    /// Also reads the columns that were watched earlier, so that an old hash can still show that a row has not changed.
    /// An old hash can show that only if it covers every column that is watched now.
    pub(super) fn include_earlier(&mut self, earlier_watched: &[Vec<String>]) {
        let watched = self.watched_names();
        for names in earlier_watched {
            let may_be_read = |name: &String| self.columns.get(name).is_some_and(Column::may_be_read);
            if watched.iter().all(|name| names.contains(name)) && names.iter().all(may_be_read) {
                let indexes =
                    names.iter().flat_map(|name| self.columns.include(&mut self.table, name, "watch"));
                self.earlier_watched.push(indexes.collect());
            }
        }
    }

    pub(super) fn schema(&self) -> Option<&str> {
        self.columns.description.schema()
    }

    pub(super) fn watched_names(&self) -> Vec<String> {
        self.names(&self.watched).collect()
    }

    /// Returns the columns that would be watched if no secrets were left out.
    pub(super) fn watched_with_secrets(&self, poller: &Poller) -> Vec<String> {
        poller.watched_of(self.names(&self.sent).chain(self.left_out.clone()).collect())
    }

    /// Returns a selection of only what `is_present` needs.
    pub(super) fn presence(&self) -> RowSelection<'_> {
        let values = self.soft_delete.map_or(0, |index| index + 1).max(self.table.key.len());
        RowSelection::new(values, self.table.filter.as_deref())
    }

    /// Returns a timeline for the timestamp column, and then one for its fallback if there is one.
    pub(super) fn timelines(&self) -> impl Iterator<Item = (Timeline<'_>, StampKind)> {
        let mut only_if_null = None;
        self.stamps.iter().map(move |(index, kind)| {
            let time = &self.table.values[*index];
            (Timeline { table: &self.table, time, only_if_null: only_if_null.replace(time) }, *kind)
        })
    }

    /// Returns the timeline of the trigger table, if there is one.
    pub(super) fn trigger_timeline(&self) -> Option<(Timeline<'_>, StampKind)> {
        let (table, kind) = self.trigger_table.as_ref()?;
        Some((Timeline { table, time: table.values.last()?, only_if_null: None }, *kind))
    }

    pub(super) fn key_names(&self) -> Vec<String> {
        self.table.key.iter().map(|column| column.name.clone()).collect()
    }

    pub(super) fn stamp_columns(&self) -> Vec<&Column> {
        self.stamps.iter().map(|(index, _)| &self.table.values[*index]).collect()
    }

    /// Returns the row's key. The key of one column is that value's text, and the key of several is a JSON array.
    pub(super) fn key(&self, row: &SourceRow) -> String {
        match &row.values[..self.table.key.len()] {
            [only] => json::text(only),
            parts => {
                format!("[{}]", parts.iter().map(|part| json::normal(part)).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// Returns the place that the source finds the row by.
    pub(super) fn key_place<'r>(&self, row: &'r SourceRow) -> &'r [String] {
        self.table.key_place(&row.place)
    }

    /// Returns whether the row meets the filter, and is not marked as deleted.
    pub(super) fn is_present(&self, row: &SourceRow) -> bool {
        row.matches && !self.is_marked_deleted(row)
    }

    pub(super) fn is_marked_deleted(&self, row: &SourceRow) -> bool {
        self.soft_delete.is_some_and(|index| !is_unset(&row.values[index]))
    }

    pub(super) fn hash(&self, row: &SourceRow) -> i64 {
        hash(row, &self.watched)
    }

    /// Returns whether a stored hash is this row's hash under an earlier list of watched columns.
    pub(super) fn had_hash(&self, row: &SourceRow, stored: i64) -> bool {
        self.earlier_watched.iter().any(|indexes| hash(row, indexes) == stored)
    }

    pub(super) fn stamp(&self, row: &SourceRow, zones: &Zones) -> Stamp {
        let mut stamps = self.stamps.iter().map(|(index, _)| zones.read(&row.values[*index]));
        stamps.find(|stamp| *stamp != Stamp::Null).unwrap_or(Stamp::Null)
    }

    /// Returns the row's stamp, unless it has none or the source's clock has not reached it yet.
    pub(super) fn latest(&self, row: &SourceRow, zones: &Zones, now: DateTime<Utc>) -> Option<Latest> {
        let time = match self.stamp(row, zones) {
            Stamp::At(time) if time <= now => time,
            Stamp::Local(time) if time <= now + zones.furthest_east() => time,
            _ => return None,
        };
        Some(Latest { time, is_date: self.resolution(row) == DAY })
    }

    /// Returns how much later than its stamp the row may have been written.
    pub(super) fn resolution(&self, row: &SourceRow) -> TimeDelta {
        let mut values = self.stamps.iter().map(|(index, _)| &*row.values[*index]);
        stamps::resolution(values.find(|json| *json != "null").unwrap_or_default())
    }

    pub(super) fn data(&self, row: &SourceRow) -> String {
        self.object(row, self.sent.iter().copied())
    }

    pub(super) fn key_data(&self, row: &SourceRow) -> String {
        self.object(row, 0..self.table.key.len())
    }

    fn names(&self, indexes: &[usize]) -> impl Iterator<Item = String> {
        indexes.iter().map(|index| self.table.values[*index].name.clone())
    }

    fn object(&self, row: &SourceRow, indexes: impl Iterator<Item = usize>) -> String {
        cloudevent::object(indexes.map(|index| (&*self.table.values[index].name, &*row.values[index])))
    }
}

impl Poller {
    /// Returns whether `watch` or the stream's template names this column.
    fn names_column(&self, name: &str) -> bool {
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        // Only `data.name` and `data["name"]` read the column. The same word may also be in the template's literal
        // text.
        let is_in_template = |template: &String| {
            let forms = [format!("data.{name}"), format!("[\"{name}\"]"), format!("['{name}']")];
            let mut uses = forms.iter().flat_map(|form| template.match_indices(form));
            uses.any(|(at, form)| form.ends_with(']') || !template[at + form.len()..].starts_with(is_in_name))
        };
        self.watch.iter().any(|watched| watched == name) || self.stream.as_ref().is_some_and(is_in_template)
    }

    /// Returns the watched columns, given those that are sent. They are sorted, so that listing them in another order
    /// changes no hash.
    fn watched_of(&self, mut sent: Vec<String>) -> Vec<String> {
        sent.retain(|name| *name != self.column);
        let mut watched = if self.watch.is_empty() { sent } else { self.watch.clone() };
        watched.sort();
        watched
    }
}

fn hash(row: &SourceRow, indexes: &[usize]) -> i64 {
    json::hash_parts(indexes.iter().map(|index| &*row.values[*index]))
}

/// Returns whether a soft-delete column's value means "not deleted". Besides NULL, that covers what schemas which allow
/// no NULL write, such as Rails's `f`, MySQL's zero date and Go's zero time.
fn is_unset(json: &str) -> bool {
    let text = json::text(json);
    matches!(&*text, "null" | "false" | "f" | "")
        || text.parse() == Ok(0.0)
        || ["0000-00-00", "0001-01-01"].iter().any(|zero| text.starts_with(zero))
}
