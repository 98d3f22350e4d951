//! The SQL that differs between PostgreSQL, MySQL and SQLite.
//!
//! A **place** is a value as text, from which the source can make the very same value again. Paging and look-ups go by
//! places, so a place must compare to its column just as the column sorts.

use super::{
    Address, Column, SourceQuery, StampForm, StampKind, Table, TriggerRights, fault::Right, table::list,
    time::TransactionList,
};

pub(super) const SESSIONS_ZONE: &str = "the zone of the session that updates";

/// Adds a parameter to a query, and returns its placeholder. Call it in the order of the query's text.
pub(crate) type AddParameter<'a> = &'a mut dyn FnMut(&str) -> String;

/// Writes a poller's SQL for one kind of database. A method that returns a query says what that query's rows must hold.
pub(crate) trait Flavor: Send + Sync {
    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Splits a table's name into its schema, if it names one, and its own name.
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
    }

    fn quote_table(&self, table: &str) -> String {
        let (schema, name) = self.split(table);
        schema.into_iter().chain([name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// Returns a query with a row for each column: its name, its type, its position in the primary key, its
    /// `ColumnDetails` as JSON, and a cell that is NULL if the table is a view.
    fn columns(&self, table: &str) -> SourceQuery;

    /// Returns a query with a row for each part of each index, in order. A row has the index's name, the column and its
    /// collation, and then three flags that are NULL for no: whether the index keeps all the table's rows unique,
    /// whether it is partial, and whether the database adds the primary key to its end.
    fn indexes(&self, table: &str) -> SourceQuery;

    /// Returns whether `indexes` lists an index for every primary key.
    fn lists_primary_index(&self) -> bool {
        true
    }

    /// Returns a query for the names of the text columns that hold JSON.
    fn json_columns(&self, _table: &str) -> Option<SourceQuery> {
        None
    }

    /// Returns an expression for the column's value as JSON text.
    fn json(&self, column: &Column) -> String;

    /// Wraps an expression so that it is computed only for the rows that a query returns, and not for all that it
    /// sorts.
    fn after_sorting(&self, cell: String) -> String {
        cell
    }

    /// Finishes the text that the expression from `json` gave, where SQL cannot do that.
    fn finish_json(&self, _column: &Column, json: String) -> String {
        json
    }

    fn is_not_null(&self, column: &Column) -> String {
        format!("{} IS NOT NULL", column.sql)
    }

    /// Returns the expression by which the column is sorted and compared.
    fn operand(&self, column: &Column) -> String {
        column.sql.clone()
    }

    /// Returns an expression for the column's value as a place.
    fn place(&self, column: &Column) -> String;

    /// Returns an expression that turns a place back into a value.
    fn value_of_place(&self, column: &Column, place: &str, add: AddParameter) -> String;

    /// Returns an expression that turns a place back into a value, to look a row up by. Such a place may have been
    /// stored long ago.
    fn value_of_stored_place(&self, column: &Column, place: &str, add: AddParameter) -> String {
        self.value_of_place(column, place, add)
    }

    /// Returns whether an index can serve `(a, b) > (x, y)`.
    fn compares_rows(&self) -> bool {
        true
    }

    /// Returns the condition that a row's key sorts after a place.
    fn after(&self, key: &[Column], place: &[String], add: AddParameter) -> String {
        let parts: Vec<_> = key.iter().zip(place).collect();
        if self.compares_rows() && key.iter().all(|column| column.details.operators.is_none()) {
            let values = parts.iter().map(|(column, place)| self.value_of_place(column, place, add));
            return format!(
                "({}) > ({})",
                list(key, |column| self.operand(column)),
                Vec::from_iter(values).join(", ")
            );
        }
        let mut compare = |index: usize, operator: fn(&Column) -> &str| {
            let (column, place) = parts[index];
            format!(
                "{} {} {}",
                self.operand(column),
                operator(column),
                self.value_of_place(column, place, add)
            )
        };
        // This first condition rules out no further row, but it tells an index scan where to start.
        let start = compare(0, Column::at_least);
        let differs_at = |last: usize| {
            let part = |index| compare(index, if index < last { Column::equal } else { Column::greater });
            Vec::from_iter((0..=last).map(part)).join(" AND ")
        };
        format!("{start} AND ({})", Vec::from_iter((0..parts.len()).map(differs_at)).join(" OR "))
    }

    /// Returns the condition that a row's key is at one of these places.
    fn any_of(&self, key: &[Column], places: &[&[String]], add: AddParameter) -> String {
        if let [only] = key
            && only.details.operators.is_none()
        {
            let values =
                places.iter().copied().flatten().map(|place| self.value_of_stored_place(only, place, add));
            return format!("{} IN ({})", self.operand(only), Vec::from_iter(values).join(", "));
        }
        let is_at = |place: &&[String]| {
            let equal = |(column, place): (&Column, &String)| {
                format!(
                    "{} {} {}",
                    self.operand(column),
                    column.equal(),
                    self.value_of_stored_place(column, place, add)
                )
            };
            Vec::from_iter(key.iter().zip(*place).map(equal)).join(" AND ")
        };
        Vec::from_iter(places.iter().map(is_at)).join(" OR ")
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind>;

    /// Returns an expression for one end of a range, whose text is in the parameter at `placeholder`.
    fn bound(&self, kind: StampKind, placeholder: &str) -> String;

    /// Returns a query for the database's clock in microseconds, or `None` if the database uses this process's clock.
    fn clock(&self) -> Option<String>;

    /// Returns a query with a row for each zone that the database may write stamps in. A row has the zone's offsets, in
    /// seconds, at two Unix times.
    fn zone_offsets(&self, times: [i64; 2]) -> SourceQuery;

    /// Returns two queries for a zone that a user needs a right to see. The first gives a row if the user has that
    /// right, and the second is like that of `zone_offsets`.
    fn guarded_zone_offsets(&self, _times: [i64; 2]) -> Option<(&'static str, SourceQuery)> {
        None
    }

    /// Returns how to list the unfinished transactions, if the database can. `listed` has the ids from the last list.
    fn open_transactions(&self, listed: &[&str]) -> Option<TransactionList>;

    /// Returns the statements after which a connection's reads all see one state. With `None`, the table is copied
    /// instead.
    fn begin_snapshot(&self, address: &Address) -> Option<Vec<String>>;

    /// Returns a query for the connection's user and its database, if the database has users.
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

    /// Returns the SQL that creates the trigger table, and triggers that note there each key that is deleted. When a
    /// key is changed, they note both the old key and the new.
    fn triggers(&self, table: &Table, rights: &TriggerRights) -> String;

    /// Returns a query for what [`TriggerRights`] needs, where a trigger runs with its owner's rights. The row has the
    /// table's schema and its owner. If the table has a trigger whose rights others can borrow, the row also has the
    /// schemas of the trigger's function and of the trigger table.
    fn trigger_rights(&self, _table: &Table) -> Option<SourceQuery> {
        None
    }

    /// Returns a query that gives a row if row-level security applies to the connection's role, and no policy lets that
    /// role delete.
    fn forbids_deletes(&self, _table: &str) -> Option<SourceQuery> {
        None
    }

    /// Returns a query that gives a row if the database itself sets the column at an update.
    fn stamps_updates(&self, table: &str, column: &Column) -> SourceQuery;

    /// Returns a query that gives a row if the database can write times in this zone, or `None` if there is no need to
    /// ask.
    fn knows_zone(&self, _zone: &str) -> Option<SourceQuery> {
        None
    }

    /// Describes the zone in which `stamp_trigger` writes a stamp that has no zone of its own. `zone` is the poller's
    /// setting.
    fn stamp_zone(&self, _column: &Column, zone: Option<&str>) -> String {
        zone.unwrap_or(SESSIONS_ZONE).to_owned()
    }

    /// Returns the SQL for a trigger that sets the column at each update that leaves it alone.
    fn stamp_trigger(
        &self,
        table: &Table,
        column: &Column,
        form: &StampForm,
        rights: &TriggerRights,
    ) -> String;

    /// Returns the SQL that creates an outbox table.
    fn outbox(&self, table: &str) -> String;
}
