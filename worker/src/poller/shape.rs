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

pub(super) struct Shape {
    pub(super) table: Table,
    /// The timestamp column, and its fallback. These and the rest are places in the table's `values`.
    stamps: Vec<(usize, StampKind)>,
    sent: Vec<usize>,
    watched: Vec<usize>,
    /// The columns that stored hashes may still be of, where they are more than those watched.
    earlier_watched: Vec<Vec<usize>>,
    soft_delete: Option<usize>,
    /// The names of the columns that would be sent, if they did not mark secrets.
    pub(super) left_out: Vec<String>,
    columns: Columns,
    /// The trigger's table, if the poller has one and it is there. Its last value is its timestamp.
    pub(super) deleted: Option<(Table, StampKind)>,
}

/// A table's columns, to choose from. A method's `setting` is the one that asks for the column, which an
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

    /// A table that reads only its key, which is the primary one unless columns are named.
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

    /// Has the table read a column, and returns its place among the values.
    pub(super) fn include(&self, table: &mut Table, name: &str, setting: &'static str) -> Result<usize> {
        if let Some(place) = table.values.iter().position(|column| column.name == name) {
            return Ok(place);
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
        // It comes straight after the key, so that whether a row is present can be read without the rest.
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
            deleted: None,
        };
        if poller.deletes == Some(Deletes::Trigger) {
            let name = shape.table.record_name();
            let record = Columns { description: source.describe(&name).await?, table: name };
            if !record.description.columns.is_empty() {
                let mut table = record.keyed(source, &shape.key_names(), "deletes")?;
                let (_, kind) = record.include_stamp(&mut table, DELETED_AT, "deletes")?;
                shape.deleted = Some((table, kind));
            }
        }
        Ok(shape)
    }

    /// Has it also read the columns of earlier hashes. That is of use only where they had all that is watched now.
    pub(super) fn include_earlier(&mut self, earlier_watched: &[Vec<String>]) {
        let watched = self.watched_names();
        for names in earlier_watched {
            let may_be_read = |name: &String| self.columns.get(name).is_some_and(Column::may_be_read);
            if watched.iter().all(|name| names.contains(name)) && names.iter().all(may_be_read) {
                let places =
                    names.iter().flat_map(|name| self.columns.include(&mut self.table, name, "watch"));
                self.earlier_watched.push(places.collect());
            }
        }
    }

    pub(super) fn schema(&self) -> Option<&str> {
        self.columns.description.schema()
    }

    pub(super) fn watched_names(&self) -> Vec<String> {
        self.names(&self.watched).collect()
    }

    /// The columns that would be watched if none were left out.
    pub(super) fn watched_with_secrets(&self, poller: &Poller) -> Vec<String> {
        poller.watched_of(self.names(&self.sent).chain(self.left_out.clone()).collect())
    }

    /// The columns that `is_present` needs.
    pub(super) fn presence(&self) -> RowSelection<'_> {
        let values = self.soft_delete.map_or(0, |place| place + 1).max(self.table.key.len());
        RowSelection::new(values, self.table.filter.as_deref())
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
        self.table.key_place(&row.place)
    }

    /// Whether it meets the filter, and is not marked as deleted.
    pub(super) fn is_present(&self, row: &SourceRow) -> bool {
        row.matches && !self.is_marked_deleted(row)
    }

    pub(super) fn is_marked_deleted(&self, row: &SourceRow) -> bool {
        self.soft_delete.is_some_and(|place| !is_unset(&row.values[place]))
    }

    pub(super) fn hash(&self, row: &SourceRow) -> i64 {
        hash(row, &self.watched)
    }

    /// Whether a stored hash is that of this row, by the columns that were watched before.
    pub(super) fn had_hash(&self, row: &SourceRow, stored: i64) -> bool {
        self.earlier_watched.iter().any(|places| hash(row, places) == stored)
    }

    pub(super) fn stamp(&self, row: &SourceRow, zones: &Zones) -> Stamp {
        let mut stamps = self.stamps.iter().map(|(place, _)| zones.read(&row.values[*place]));
        stamps.find(|stamp| *stamp != Stamp::Null).unwrap_or(Stamp::Null)
    }

    /// The row's timestamp, unless the source's clock has yet to come to it.
    pub(super) fn latest(&self, row: &SourceRow, zones: &Zones, now: DateTime<Utc>) -> Option<Latest> {
        let time = match self.stamp(row, zones) {
            Stamp::At(time) if time <= now => time,
            Stamp::Local(time) if time <= now + zones.furthest_east() => time,
            _ => return None,
        };
        Some(Latest { time, is_date: self.grain(row) == DAY })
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

    fn names(&self, places: &[usize]) -> impl Iterator<Item = String> {
        places.iter().map(|place| self.table.values[*place].name.clone())
    }

    fn object(&self, row: &SourceRow, places: impl Iterator<Item = usize>) -> String {
        cloudevent::object(places.map(|place| (&*self.table.values[place].name, &*row.values[place])))
    }
}

impl Poller {
    /// Whether `watch` or the stream's template has this column.
    fn names_column(&self, name: &str) -> bool {
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        // Only `data.name` and `data["name"]` read it. The template's own text may have the same word.
        let is_in_template = |template: &String| {
            let forms = [format!("data.{name}"), format!("[\"{name}\"]"), format!("['{name}']")];
            let mut uses = forms.iter().flat_map(|form| template.match_indices(form));
            uses.any(|(at, form)| form.ends_with(']') || !template[at + form.len()..].starts_with(is_in_name))
        };
        self.watch.iter().any(|watched| watched == name) || self.stream.as_ref().is_some_and(is_in_template)
    }

    /// Sorted, so that listing them in another order changes no hash.
    fn watched_of(&self, mut sent: Vec<String>) -> Vec<String> {
        sent.retain(|name| *name != self.column);
        let mut watched = if self.watch.is_empty() { sent } else { self.watch.clone() };
        watched.sort();
        watched
    }
}

fn hash(row: &SourceRow, places: &[usize]) -> i64 {
    json::hash_parts(places.iter().map(|place| &*row.values[*place]))
}

/// What schemas that allow no NULL write for "not deleted": among them Rails' `f`, MySQL's zero date and Go's zero time.
fn is_unset(json: &str) -> bool {
    let text = json::text(json);
    matches!(&*text, "null" | "false" | "f" | "")
        || text.parse() == Ok(0.0)
        || ["0000-00-00", "0001-01-01"].iter().any(|zero| text.starts_with(zero))
}
