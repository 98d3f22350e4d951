//! The SQL that `check` prints for a table. Ensue never runs it.

use super::{Source, Table, Timeline, postgres, table::list};
use crate::{Result, json};

/// The greatest length of a name, in bytes. PostgreSQL cuts a longer name short, and MySQL refuses one of over 64
/// characters.
const LONGEST_NAME: usize = 63;

/// What PostgreSQL's triggers need to know of a table. It is empty for other databases.
#[derive(Default)]
pub(crate) struct TriggerRights {
    pub(super) schema: String,
    pub(super) owner: String,
    /// If the table's trigger lets other roles run code as its function's owner, the SQL that fixes that.
    pub(crate) repair: Option<String>,
}

/// How a column's stamps are written, so that a trigger can write them in the same way.
pub(crate) enum StampForm {
    Instant,
    /// A time without a zone. The variant holds the poller's zone, if it is given one.
    Local(Option<String>),
    Date,
    /// Unix time, with this many units in a second.
    Number(i64),
    JulianDay,
    /// SQLite's text, in this format of its `strftime`. With `is_local`, the time is in the machine's zone.
    Text {
        format: String,
        is_local: bool,
    },
}

impl Timeline<'_> {
    /// Returns whether the database itself sets the timestamp at an update, as far as this user can see.
    pub(crate) async fn is_set_by_updates(&self, source: &mut Source<'_>) -> Result<bool> {
        Ok(!source.texts(self.table.flavor.stamps_updates(&self.table.name, self.time)).await?.is_empty())
    }

    /// Returns whether a trigger in the source could write times in this zone.
    pub(crate) async fn knows_zone(&self, source: &mut Source<'_>, zone: &str) -> Result<bool> {
        let Some(query) = self.table.flavor.knows_zone(zone) else { return Ok(true) };
        Ok(!source.texts(query).await?.is_empty())
    }

    /// Returns the SQL for a trigger that sets the timestamp at each update. Wherever the unit or the zone is a guess,
    /// a comment before the SQL says so, since a wrong guess would spoil the user's stamps.
    pub(crate) fn stamp_trigger(
        &self,
        form: &StampForm,
        zone: Option<&str>,
        rights: &TriggerRights,
    ) -> String {
        let flavor = self.table.flavor;
        let comment = match form {
            StampForm::Number(per_second) => {
                let units = [(1000, "milli"), (1_000_000, "micro"), (1_000_000_000, "nano")];
                let unit = units.iter().find(|unit| unit.0 == *per_second).map_or("", |unit| unit.1);
                format!(
                    "-- It writes Unix {unit}seconds. If the application does not, write a row and run `check` again.\n"
                )
            }
            StampForm::Local(_) | StampForm::Text { .. } if !form.has_offset() => format!(
                "-- It writes times in {}. If the application does not, set `zone` and run `check` again.\n",
                flavor.stamp_zone(self.time, zone)
            ),
            _ => String::new(),
        };
        comment + &flavor.stamp_trigger(self.table, self.time, form, rights)
    }

    pub(crate) fn has_any_index(&self) -> bool {
        self.table.is_ordered_by(&[self.time])
    }

    /// Returns the SQL that creates the index which polls need, or `None` if the table has that index or is a view.
    pub(crate) fn missing_index(&self) -> Option<String> {
        let (Table { flavor, name, indexes, .. }, columns) = (self.table, self.index_columns());
        if indexes.is_none() || self.table.is_ordered_by(&columns) {
            return None;
        }
        let name = flavor.quote(&fit_name(&format!("{}_{}", flavor.split(name).1, self.time.name), "_ensue"));
        let columns = list(columns, |column| flavor.quote(&column.name));
        Some(format!("CREATE INDEX {name} ON {} ({columns});", self.table.sql()))
    }
}

impl Table {
    /// Returns the name of this table's trigger table.
    pub(crate) fn trigger_table_name(&self) -> String {
        let (schema, name) = self.flavor.split(&self.name);
        Vec::from_iter(schema.into_iter().chain([&*fit_name(name, "_ensue_deleted")])).join(".")
    }

    pub(crate) fn trigger_statements(&self, rights: &TriggerRights) -> String {
        self.flavor.triggers(self, rights)
    }

    pub(crate) async fn trigger_rights(&self, source: &mut Source<'_>) -> Result<TriggerRights> {
        let Some(query) = self.flavor.trigger_rights(self) else { return Ok(TriggerRights::default()) };
        let mut cells = source.texts(query).await?.into_iter().flatten();
        let [schema, owner, function, record] = [(); 4].map(|()| cells.next().flatten());
        let (schema, owner) = (schema.unwrap_or_default(), owner.unwrap_or_default());
        let within =
            |schema: String| format!("{}.{}", self.flavor.quote(&schema), self.derived_name("deleted"));
        let repair = function.zip(record).map(|(function, record)| {
            postgres::trigger_function(self, &within(function), &within(record), &owner)
        });
        Ok(TriggerRights { schema, owner, repair })
    }

    /// Returns the quoted name `<table>_ensue_<purpose>`, for a trigger or for something that a trigger needs.
    pub(super) fn derived_name(&self, purpose: &str) -> String {
        self.flavor.quote(&fit_name(self.flavor.split(&self.name).1, &format!("_ensue_{purpose}")))
    }

    pub(super) fn key_names(&self) -> String {
        list(&self.key, |column| self.flavor.quote(&column.name))
    }

    /// Returns the list of the key's columns in a trigger's `OLD` or `NEW` row.
    pub(super) fn key_of(&self, row: &str) -> String {
        list(&self.key, |column| format!("{row}.{}", self.flavor.quote(&column.name)))
    }
}

/// Joins a stem and a suffix into a name of at most [`LONGEST_NAME`] bytes. A stem that is too long is cut, and ends in
/// its hash, so that two stems which begin alike still give different names.
fn fit_name(stem: &str, suffix: &str) -> String {
    if stem.len() + suffix.len() <= LONGEST_NAME {
        return format!("{stem}{suffix}");
    }
    let end = format!("_{:08x}{suffix}", json::hash_parts([stem].into_iter()) as u32);
    format!("{}{end}", &stem[..stem.floor_char_boundary(LONGEST_NAME - end.len())])
}

impl StampForm {
    fn has_offset(&self) -> bool {
        matches!(self, Self::Text { format, .. } if format.ends_with('Z') || format.ends_with("+00:00"))
    }
}
