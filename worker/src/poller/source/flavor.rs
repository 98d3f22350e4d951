//! What each kind of database must say for itself.
//!
//! A **place** is a value as text, from which the source can make the very same value again. Paging and look-ups go
//! by places, so a place must compare to its column just as the column sorts.

use super::{
    Address, Column, Query, StampForm, StampKind, Table, TriggerRights, fault::Right, table::list,
    time::TransactionList,
};

pub(super) const SESSIONS_ZONE: &str = "the zone of the session that updates";

/// Adds a parameter to a query, and returns its placeholder. Call it in the order of the query's text.
pub(crate) type AddParameter<'a> = &'a mut dyn FnMut(&str) -> String;

/// How one kind of database spells what a poller asks.
pub(crate) trait Flavor: Send + Sync {
    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Its schema, if it names one, and its own name.
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
    }

    fn quote_table(&self, table: &str) -> String {
        let (schema, name) = self.split(table);
        schema.into_iter().chain([name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// Gives each column's name, its type, its place in the primary key, its `Details` as JSON, and NULL if it is a
    /// view's.
    fn columns(&self, table: &str) -> Query;

    /// Gives the parts of each index in order: the index's name, the column, and its collation. Then, each NULL for
    /// no: whether the index keeps all the table's rows unique, is partial, and ends with the primary key unasked.
    fn indexes(&self, table: &str) -> Query;

    /// Whether `indexes` gives one for every primary key.
    fn lists_primary_index(&self) -> bool {
        true
    }

    /// Gives the names of text columns that hold JSON.
    fn json_columns(&self, _table: &str) -> Option<Query> {
        None
    }

    /// The value as JSON text.
    fn json(&self, column: &Column) -> String;

    /// Has a cell worked out only for the rows that a query gives, and not for all that it sorts.
    fn after_sorting(&self, cell: String) -> String {
        cell
    }

    /// Finishes what `json` gave, where SQL cannot.
    fn tidy(&self, _column: &Column, json: String) -> String {
        json
    }

    fn is_not_null(&self, column: &Column) -> String {
        format!("{} IS NOT NULL", column.sql)
    }

    /// The column as it is sorted and compared.
    fn operand(&self, column: &Column) -> String {
        column.sql.clone()
    }

    fn place(&self, column: &Column) -> String;

    /// Makes a place a value again.
    fn unplace(&self, column: &Column, place: &str, add: AddParameter) -> String;

    /// The same, to look a row up. Such a place may have been stored long ago.
    fn unplace_stored(&self, column: &Column, place: &str, add: AddParameter) -> String {
        self.unplace(column, place, add)
    }

    /// Whether an index can serve `(a, b) > (x, y)`.
    fn compares_rows(&self) -> bool {
        true
    }

    /// The condition that a row's key sorts after a place.
    fn after(&self, key: &[Column], place: &[String], add: AddParameter) -> String {
        let parts: Vec<_> = key.iter().zip(place).collect();
        if self.compares_rows() && key.iter().all(|column| column.details.operators.is_none()) {
            let values = parts.iter().map(|(column, place)| self.unplace(column, place, add));
            return format!(
                "({}) > ({})",
                list(key, |column| self.operand(column)),
                Vec::from_iter(values).join(", ")
            );
        }
        let mut compare = |index: usize, operator: fn(&Column) -> &str| {
            let (column, place) = parts[index];
            format!("{} {} {}", self.operand(column), operator(column), self.unplace(column, place, add))
        };
        // The first condition adds nothing, but it gives an index scan its start.
        let start = compare(0, Column::at_least);
        let differs_at = |last: usize| {
            let part = |index| compare(index, if index < last { Column::equal } else { Column::greater });
            Vec::from_iter((0..=last).map(part)).join(" AND ")
        };
        format!("{start} AND ({})", Vec::from_iter((0..parts.len()).map(differs_at)).join(" OR "))
    }

    /// The condition that a row's key is at one of these places.
    fn any_of(&self, key: &[Column], places: &[&[String]], add: AddParameter) -> String {
        if let [only] = key
            && only.details.operators.is_none()
        {
            let values = places.iter().copied().flatten().map(|place| self.unplace_stored(only, place, add));
            return format!("{} IN ({})", self.operand(only), Vec::from_iter(values).join(", "));
        }
        let is_at = |place: &&[String]| {
            let equal = |(column, place): (&Column, &String)| {
                format!(
                    "{} {} {}",
                    self.operand(column),
                    column.equal(),
                    self.unplace_stored(column, place, add)
                )
            };
            Vec::from_iter(key.iter().zip(*place).map(equal)).join(" AND ")
        };
        Vec::from_iter(places.iter().map(is_at)).join(" OR ")
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind>;

    /// One end of a range, from its text.
    fn bound(&self, kind: StampKind, placeholder: &str) -> String;

    /// Gives the database's clock in microseconds, unless that is this process's.
    fn clock(&self) -> Option<String>;

    /// Gives, for each zone that the database may fill a column in, its offsets in seconds at two Unix times.
    fn zone_offsets(&self, times: [i64; 2]) -> Query;

    /// The same for a zone that takes a right to see. The first query gives a row if the user has that right.
    fn guarded_zone_offsets(&self, _times: [i64; 2]) -> Option<(&'static str, Query)> {
        None
    }

    /// `listed` has the ids that it gave the last time.
    fn open_transactions(&self, listed: &[&str]) -> Option<TransactionList>;

    /// The statements after which a connection's reads all see one state. With none, the table is copied.
    fn begin_snapshot(&self, address: &Address) -> Option<Vec<String>>;

    /// Gives the connection's user and its database, if there are users.
    fn identity(&self) -> Option<&'static str>;

    fn grant(&self, right: Right, table: &str, user: &str, _database: Option<&str>) -> String {
        let (user, (schema, _)) = (self.quote(user), self.split(table));
        let usage = schema.map(|schema| format!("GRANT USAGE ON SCHEMA {} TO {user};\n", self.quote(schema)));
        format!(
            "{}GRANT {} ON {} TO {user};",
            usage.unwrap_or_default(),
            right.sql(),
            self.quote_table(table)
        )
    }

    /// Makes the table's record, and triggers that note there each key that is deleted, or changed from or to.
    fn triggers(&self, table: &Table, rights: &TriggerRights) -> String;

    /// Where a trigger runs with its owner's rights, gives the table's schema and the owner of the table. Then, if
    /// the table has a trigger whose rights others can borrow, the schemas of its function and of its record.
    fn trigger_rights(&self, _table: &Table) -> Option<Query> {
        None
    }

    /// Gives a row if row-level security applies to the connection's role, and no policy lets it delete.
    fn forbids_deletes(&self, _table: &str) -> Option<Query> {
        None
    }

    /// Gives a row if the database itself sets the column at an update.
    fn stamps_updates(&self, table: &str, column: &Column) -> Query;

    /// Gives a row if the database can write times in this zone. With none, it can.
    fn knows_zone(&self, _zone: &str) -> Option<Query> {
        None
    }

    /// In words, the zone that `stamp_trigger` writes a time with none in. `zone` is the poller's.
    fn stamp_zone(&self, _column: &Column, zone: Option<&str>) -> String {
        zone.unwrap_or(SESSIONS_ZONE).to_owned()
    }

    /// Makes a trigger that sets the column at each update that leaves it alone.
    fn stamp_trigger(
        &self,
        table: &Table,
        column: &Column,
        form: &StampForm,
        rights: &TriggerRights,
    ) -> String;

    fn outbox(&self, table: &str) -> String;
}
