//! The SQL that `check` prints for a table. Ensue never runs it.

use super::{Table, Timeline, table::list};
use crate::json;

/// In bytes. PostgreSQL cuts a longer name short, and MySQL refuses one of over 64 characters.
const LONGEST_NAME: usize = 63;

impl Timeline<'_> {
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

    pub(crate) fn trigger_statements(&self) -> String {
        self.flavor.triggers(self)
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
