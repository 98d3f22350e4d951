//! Takes erased values out of columns of free text, such as errors that quote an event.

use std::{collections::BTreeMap, ops::ControlFlow};

use super::ErasedValues;
use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

/// A column whose texts may quote events' data.
pub(crate) struct QuotingColumn {
    table: &'static str,
    column: &'static str,
    /// If the column holds JSON, the names of its fields of free text.
    json_fields: &'static [&'static str],
    /// The SQL condition on the rows that may quote anything.
    rows: &'static str,
}

impl QuotingColumn {
    pub(crate) const fn new(table: &'static str, column: &'static str) -> Self {
        Self { table, column, json_fields: &[], rows: "TRUE" }
    }

    pub(crate) const fn in_json(self, json_fields: &'static [&'static str]) -> Self {
        Self { json_fields, ..self }
    }

    pub(crate) const fn only_where(self, rows: &'static str) -> Self {
        Self { rows, ..self }
    }

    /// Returns each different text that quotes a value, with what it is to become.
    pub(crate) async fn find(
        &self,
        conn: &mut Conn<'_>,
        values: &ErasedValues,
    ) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        let texts = self.sql("SELECT {column} FROM ensue._{table} WHERE {column} IS NOT NULL AND {rows}");
        let scrub = |text: &str| match self.json_fields {
            [] => values.scrub(text),
            fields => values.scrub_json(text, fields),
        };
        let visit = texts.visit(conn, |row| {
            let text: String = row.get()?;
            found.extend(scrub(&text).map(|scrubbed| (text, scrubbed)));
            Ok(ControlFlow::Continue(()))
        });
        visit.await.map(|()| found)
    }

    /// Replaces texts that [`find`](Self::find) has given.
    pub(crate) async fn replace(&self, conn: &mut Conn<'_>, texts: &[(String, String)]) -> Result<()> {
        let given = Rows::default()
            .texts("old_text", texts.iter().map(|(old, _)| old.as_str()))
            .texts("new_text", texts.iter().map(|(_, new)| new.as_str()));
        let sql = self.sql(
            "UPDATE ensue._{table} SET {column} = (SELECT new_text FROM {given} g WHERE g.old_text = {column})
            WHERE {rows} AND {column} IN (SELECT old_text FROM {given} g)",
        );
        sql.rows("given", given).execute(conn).await.map(drop)
    }

    fn sql(&self, text: &'static str) -> Sql<'_> {
        Sql::new(text).verbatim("table", self.table).verbatim("column", self.column).nested("rows", self.rows)
    }
}
