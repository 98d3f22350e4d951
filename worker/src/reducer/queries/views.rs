//! A reducer's view, which shows the hot generation's models and their typed columns.
//!
//! A column is never taken out of a view, because Ensue cannot know which readers still select it. So a view may have
//! columns that no release declares any more. They are read back from the view's own SQL, which stays true when
//! someone else runs the migrations.

use ensue_model::Kind;

use super::{
    collections::{table_name, view_name},
    column_values,
};
use crate::{
    Result,
    db::{Conn, Dialect, Sql, migrations},
    error::Mistake,
    reducer::column::{self, Conversion, TypedColumn},
};

/// Which changes to a view are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::reducer) enum Scope {
    All,
    /// As `All`, except that a column which would move to another field stays as it is.
    SameFields,
    /// Missing columns are added, and those that the view has stay as they are.
    Additions,
}

#[derive(Clone, PartialEq)]
struct ViewColumn {
    name: String,
    field: String,
    conversion: Conversion,
}

impl From<&TypedColumn> for ViewColumn {
    fn from(column: &TypedColumn) -> Self {
        Self { name: column.name.clone(), field: column.field.clone(), conversion: column.conversion() }
    }
}

pub(super) async fn exists(conn: &mut Conn<'_>, reducer: &str) -> Result<bool> {
    migrations::exists(conn, &view_name(reducer)).await
}

/// Returns the SQL that makes a new view.
pub(super) fn definition(dialect: Dialect, reducer: &str, columns: &[TypedColumn]) -> String {
    let query = query(dialect, reducer, &Vec::from_iter(columns.iter().map(ViewColumn::from)));
    format!("CREATE VIEW {} AS {query};\n", full_name(dialect, reducer))
}

/// Returns the SQL that gives the view these columns, which is empty if it has them. It fails if that would take
/// dropping something of the user's.
pub(in crate::reducer) async fn pending(
    conn: &mut Conn<'_>,
    reducer: &str,
    wanted: &[TypedColumn],
    scope: Scope,
) -> Result<String> {
    let dialect = conn.dialect();
    if !exists(conn, reducer).await? {
        return Ok(definition(dialect, reducer, wanted));
    }
    if wanted.is_empty() {
        return Ok(String::new());
    }
    // PostgreSQL can replace a view only if its columns keep their places, so new ones go at the end.
    let present = present_columns(conn, reducer).await?;
    let mut columns = present.clone();
    for column in wanted.iter().map(ViewColumn::from) {
        match columns.iter_mut().find(|known| known.name == column.name) {
            Some(known)
                if scope == Scope::All || scope == Scope::SameFields && known.field == column.field =>
            {
                *known = column
            }
            Some(_) => {}
            None => columns.push(column),
        }
    }
    if columns == present {
        return Ok(String::new());
    }

    let (view, query) = (full_name(dialect, reducer), query(dialect, reducer, &columns));
    let retyped =
        present.iter().zip(&columns).find(|(old, new)| old.conversion.kind() != new.conversion.kind());
    match (dialect, retyped) {
        // SQLite has no grants, and a view over this one finds it by name.
        (Dialect::Sqlite, _) => Ok(format!(
            "DROP VIEW {view};\nCREATE VIEW {view} AS {query};\n{}",
            triggers(conn, reducer).await?
        )),
        (Dialect::Postgres, None) => {
            Ok(format!("CREATE OR REPLACE VIEW {view}{} AS {query};\n", options(conn, reducer).await?))
        }
        (Dialect::Postgres, Some((old, new))) => {
            let dependents = dependents(conn, reducer).await?;
            if dependents.is_empty() {
                return Ok(format!("CALL ensue._recreate_view('{view}', $query${query}$query$);\n"));
            }
            let cause = format!(
                "the column `{}` cannot change from {} to {} while the view is used by {}; give the column a new \
                 name, or drop what uses the view and create it again afterwards",
                old.name,
                old.conversion.kind().as_str(),
                new.conversion.kind().as_str(),
                dependents.join(", ")
            );
            Err(Mistake::new("columns", cause).into_error(Kind::Reducer, reducer))
        }
    }
}

fn full_name(dialect: Dialect, reducer: &str) -> String {
    match dialect {
        Dialect::Postgres => format!("ensue.\"{}\"", view_name(reducer)),
        Dialect::Sqlite => format!("ensue_{}", view_name(reducer)),
    }
}

/// A swap changes only which track is live. So it leaves the view alone, and blocks no reader.
fn query(dialect: Dialect, reducer: &str, columns: &[ViewColumn]) -> String {
    let columns = String::from_iter(columns.iter().map(|ViewColumn { name, field, conversion }| {
        let value = column_values::expression(dialect, field, *conversion);
        match dialect {
            Dialect::Postgres => format!(",\n    {value} AS \"{name}\""),
            Dialect::Sqlite => {
                format!(",\n    /* {name} {} {field} */ {value} AS \"{name}\"", conversion.as_str())
            }
        }
    }));
    let (own, table) =
        (if dialect == Dialect::Postgres { "ensue._" } else { "ensue__" }, table_name(reducer));
    format!(
        "SELECT key, model, position{columns} FROM {own}{table}
WHERE generation = (SELECT generation FROM {own}tracks WHERE observer = '{reducer}' AND role = 'live')"
    )
}

/// Returns the view's typed columns in order. Both databases give a view's SQL with one column on each line.
async fn present_columns(conn: &mut Conn<'_>, reducer: &str) -> Result<Vec<ViewColumn>> {
    let sql = Sql::new(
        "{pg: SELECT pg_get_viewdef(CAST({view} AS regclass))}
        {sqlite: SELECT sql FROM sqlite_master WHERE name = {view}}",
    );
    let (dialect, view) = (conn.dialect(), full_name(conn.dialect(), reducer));
    let text: String = sql.bind("view", &view).value(conn).await?;
    let parse = if dialect == Dialect::Postgres { parse_call } else { parse_comment };
    Ok(text.lines().map(str::trim).filter_map(parse).collect())
}

/// Reads a line like `ensue._as_text((ensue._readable(model) -> 'city'::text)) AS city,`. The session's settings decide
/// whether it has the schema, and whether names are quoted.
fn parse_call(line: &str) -> Option<ViewColumn> {
    let line = line.replace('"', "");
    let (conversion, rest) = line.trim_start_matches("ensue.").strip_prefix("_as_")?.split_once('(')?;
    let (argument, name) = rest.trim_end_matches(',').rsplit_once(" AS ")?;
    let field = column::field_at(&Vec::from_iter(argument.split('\'').skip(1).step_by(2)));
    Some(ViewColumn { name: name.to_owned(), field, conversion: Conversion::parse(conversion)? })
}

/// Reads a line that begins like `/* city text address.city */`.
fn parse_comment(line: &str) -> Option<ViewColumn> {
    let mut words = line.strip_prefix("/* ")?.split(' ');
    let (name, conversion, field) = (words.next()?, words.next()?, words.next()?);
    Some(ViewColumn {
        name: name.to_owned(),
        field: field.to_owned(),
        conversion: Conversion::parse(conversion)?,
    })
}

/// Returns the SQL of the user's triggers on the view, which SQLite drops with it.
async fn triggers(conn: &mut Conn<'_>, reducer: &str) -> Result<String> {
    let sql = Sql::new("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND lower(tbl_name) = {view}");
    let view = full_name(Dialect::Sqlite, reducer);
    let triggers: Vec<String> = sql.bind("view", &view).all(conn, |row| row.get()).await?;
    Ok(triggers.into_iter().map(|trigger| trigger + ";\n").collect())
}

/// Returns the clause for the options that the user has set on the view, which PostgreSQL resets when it is replaced.
async fn options(conn: &mut Conn<'_>, reducer: &str) -> Result<String> {
    let sql = Sql::new(
        "SELECT coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
        FROM pg_class WHERE oid = CAST({view} AS regclass)",
    );
    sql.bind("view", &full_name(Dialect::Postgres, reducer)).value(conn).await
}

/// Describes all that would keep PostgreSQL from dropping the view, or would be dropped with it.
async fn dependents(conn: &mut Conn<'_>, reducer: &str) -> Result<Vec<String>> {
    let sql = Sql::new(
        "SELECT DISTINCT CASE WHEN r.rulename = '_RETURN' THEN pg_describe_object(v.tableoid, r.ev_class, 0)
            ELSE pg_describe_object(d.classid, d.objid, d.objsubid) END
        FROM pg_class v JOIN pg_type t ON t.oid = v.reltype
        JOIN pg_depend d
            ON (d.refclassid, d.refobjid) IN ((v.tableoid, v.oid), (t.tableoid, t.oid), (t.tableoid, t.typarray))
        LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (d.classid, d.objid)
        WHERE v.oid = CAST({view} AS regclass) AND d.deptype IN ('n', 'a')
            AND (r.ev_class, r.rulename) IS DISTINCT FROM (v.oid, CAST('_RETURN' AS name))
        ORDER BY 1",
    );
    sql.bind("view", &full_name(Dialect::Postgres, reducer)).all(conn, |row| row.get()).await
}
