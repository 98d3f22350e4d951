//! The SQL that `check` prints for a table. Ensue never runs it.

use super::{Source, Table, Timeline, postgres, table::list};
use crate::{Result, json};

/// In bytes. PostgreSQL cuts a longer name short, and MySQL refuses one of over 64 characters.
const LONGEST_NAME: usize = 63;

/// What PostgreSQL's triggers need to know of a table. It is empty for other databases.
#[derive(Default)]
pub(crate) struct TriggerRights {
    pub(super) schema: String,
    pub(super) owner: String,
    /// If its trigger lets other roles run code as the function's owner, the SQL that fixes that.
    pub(crate) repair: Option<String>,
}

/// How a column's times are written, for a trigger to write them alike.
pub(crate) enum StampForm {
    Instant,
    /// With the zone, if the poller is given one.
    Local(Option<String>),
    Date,
    /// Unix time, in so many units a second.
    Number(i64),
    JulianDay,
    /// SQLite's text, in this format of its `strftime`, and perhaps in the machine's zone.
    Text {
        format: String,
        is_local: bool,
    },
}

impl Timeline<'_> {
    /// Whether the database itself sets the timestamp at an update, as far as this user can see.
    pub(crate) async fn is_set_by_updates(&self, source: &mut Source<'_>) -> Result<bool> {
        Ok(!source.texts(self.table.flavor.stamps_updates(&self.table.name, self.time)).await?.is_empty())
    }

    /// Whether its trigger could write times in this zone.
    pub(crate) async fn knows_zone(&self, source: &mut Source<'_>, zone: &str) -> Result<bool> {
        let Some(query) = self.table.flavor.knows_zone(zone) else { return Ok(true) };
        Ok(!source.texts(query).await?.is_empty())
    }

    /// A comment comes first wherever the unit or the zone is a guess, since a wrong one would spoil the user's times.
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

    /// None if it has that index, or is of a view.
    pub(crate) fn missing_index(&self) -> Option<String> {
        let (Table { flavor, name, indexes, .. }, columns) = (self.table, self.index_columns());
        if indexes.is_none() || self.table.is_ordered_by(&columns) {
            return None;
        }
        let name = flavor.quote(&fitted(&format!("{}_{}", flavor.split(name).1, self.time.name), "_ensue"));
        let columns = list(columns, |column| flavor.quote(&column.name));
        Some(format!("CREATE INDEX {name} ON {} ({columns});", self.table.sql()))
    }
}

impl Table {
    /// The name of the table that its triggers note keys in.
    pub(crate) fn record_name(&self) -> String {
        let (schema, name) = self.flavor.split(&self.name);
        Vec::from_iter(schema.into_iter().chain([&*fitted(name, "_ensue_deleted")])).join(".")
    }

    pub(crate) fn trigger_statements(&self, rights: &TriggerRights) -> String {
        self.flavor.triggers(self, rights)
    }

    pub(crate) async fn trigger_rights(&self, source: &mut Source<'_>) -> Result<TriggerRights> {
        let Some(query) = self.flavor.trigger_rights(self) else { return Ok(TriggerRights::default()) };
        let mut cells = source.texts(query).await?.into_iter().flatten();
        let [schema, owner, function, record] = [(); 4].map(|()| cells.next().flatten());
        let (schema, owner) = (schema.unwrap_or_default(), owner.unwrap_or_default());
        let within = |schema: String| format!("{}.{}", self.flavor.quote(&schema), self.own_name("deleted"));
        let repair = function.zip(record).map(|(function, record)| {
            postgres::trigger_function(self, &within(function), &within(record), &owner)
        });
        Ok(TriggerRights { schema, owner, repair })
    }

    /// A quoted name for something else that the triggers need.
    pub(super) fn own_name(&self, purpose: &str) -> String {
        self.flavor.quote(&fitted(self.flavor.split(&self.name).1, &format!("_ensue_{purpose}")))
    }

    pub(super) fn key_names(&self) -> String {
        list(&self.key, |column| self.flavor.quote(&column.name))
    }

    /// The key of a trigger's `OLD` or `NEW` row.
    pub(super) fn key_of(&self, row: &str) -> String {
        list(&self.key, |column| format!("{row}.{}", self.flavor.quote(&column.name)))
    }
}

/// A stem that is too long ends in its hash, so that two which begin alike still differ.
fn fitted(stem: &str, suffix: &str) -> String {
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
