//! Tests how templates are rendered for each database, and which templates are refused.

use sqlx::Arguments;

use super::{Rows, Sql, check, render::Rendered, syntax::QueryMistake};
use crate::{
    db::{Dialect, Encoding},
    filter::Filter,
};

const DIALECTS: [Dialect; 2] = [Dialect::Postgres, Dialect::Sqlite];

/// Returns the query's text for PostgreSQL and for SQLite, with single spaces.
fn texts(sql: &Sql<'_>) -> [String; 2] {
    DIALECTS.map(|dialect| {
        let text = Rendered::new(sql, dialect, &Encoding::Utf8, 0).unwrap().text;
        Vec::from_iter(text.split_whitespace()).join(" ")
    })
}

#[track_caller]
fn assert_refused(sql: &Sql<'_>, mistake: QueryMistake) {
    for dialect in DIALECTS {
        match Rendered::new(sql, dialect, &Encoding::Utf8, 0) {
            Ok(rendered) => panic!("{dialect:?} got `{}`", rendered.text),
            Err(sqlx::Error::Encode(error)) => {
                assert_eq!(error.downcast_ref(), Some(&mistake), "{dialect:?}")
            }
            Err(error) => panic!("{dialect:?} failed with: {error}"),
        }
    }
}

/// Asserts that the query is refused for a kind of mistake that release builds do not look for while they render.
#[track_caller]
fn assert_refused_in_debug_builds(sql: &Sql<'_>, mistake: QueryMistake) {
    assert_eq!(check::everything(sql.text, sql).err().as_ref(), Some(&mistake));
    if cfg!(debug_assertions) {
        assert_refused(sql, mistake);
    }
}

#[test]
fn each_dialect_gets_its_own_branches_table_names_and_placeholders() {
    let sql = Sql::new(
        "SELECT {pg: least}{sqlite: min}({a}, {b}) FROM ensue._lanes {pg: WHERE id = {a} FOR UPDATE}",
    );
    let sql = sql.bind("a", 1i64).bind("b", 2i64);
    assert_eq!(
        texts(&sql),
        [
            "SELECT least($1, $2) FROM ensue._lanes WHERE id = $3 FOR UPDATE",
            "SELECT min(?, ?) FROM ensue__lanes"
        ]
    );
    let counts = DIALECTS.map(|dialect| {
        let rendered = Rendered::new(&sql, dialect, &Encoding::Utf8, 0).unwrap();
        (rendered.postgres.len(), rendered.sqlite.len())
    });
    assert_eq!(counts, [(3, 0), (0, 2)]);
}

#[test]
fn a_nested_fragment_is_a_template_and_verbatim_text_is_not() {
    let sql = Sql::new("SELECT {literal} FROM {source}")
        .verbatim("literal", "'{a: ensue._b}'")
        .nested("source", "ensue._{table} WHERE at < {now} AND until > {real_now}")
        .verbatim("table", "audit");
    assert_eq!(
        texts(&sql),
        [
            "SELECT '{a: ensue._b}' FROM ensue._audit WHERE at < (ensue._now() + $1) AND until > (ensue._now() + $2)",
            "SELECT '{a: ensue._b}' FROM ensue__audit WHERE at < ? AND until > ?",
        ]
    );
}

#[test]
fn rows_become_a_subquery_and_a_filter_a_condition() {
    let rows = Rows::default().ints("id", [1i64]).texts("name", ["a"]);
    assert_eq!(
        texts(&Sql::new("{given}").rows("given", rows)),
        [
            "(SELECT * FROM unnest($1, $2) WITH ORDINALITY AS given (id, name, n))",
            "(SELECT key + 1 AS n, value ->> 0 AS id, value ->> 1 AS name FROM json_each(?))",
        ]
    );
    assert_eq!(
        texts(&Sql::new("{filter}").filter(&Filter::new(["paid", "order.*"]))),
        [
            "(FALSE OR (e.type = $1) OR pg_catalog.starts_with(e.type, $2))",
            "(FALSE OR (e.type = ?) OR (substr(e.type, 1, 6) = ?))",
        ]
    );
}

#[test]
fn the_text_tag_changes_only_what_an_encoding_with_gaps_needs() {
    let sql = Sql::new("{text: substr(e.data, {from})}").bind("from", 1i64);
    assert_eq!(texts(&sql), ["substr(e.data, $1)", "substr(e.data, ?)"]);
    let encoding = Encoding::Limited { name: "WIN1252".to_owned(), characters: ['é'].into() };
    let text = Rendered::new(&sql, Dialect::Postgres, &encoding, 0).unwrap().text;
    assert!(text.starts_with("regexp_replace(( substr(e.data, $1)) COLLATE"), "{text}");
}

#[test]
fn delete_each_looks_up_one_row_at_a_time_on_postgres() {
    let sql = Sql::delete_each("queue", "track = {track}", "position").bind("track", 1i64);
    assert_eq!(
        texts(&sql.verbatim("given", "wanted_rows")),
        [
            "DELETE FROM ensue._queue WHERE ctid = ANY(ARRAY( SELECT (SELECT ctid FROM ensue._queue t \
             WHERE track = $1 AND t.position = g.wanted) FROM wanted_rows g ))",
            "DELETE FROM ensue__queue WHERE track = ? AND position IN (SELECT wanted FROM wanted_rows g)",
        ]
    );
}

#[test]
fn an_unknown_tag_is_refused_in_either_dialects_branch() {
    let mistake = || QueryMistake::UnknownTag("postgres".to_owned());
    for text in ["SELECT 1 {postgres: FOR UPDATE}", "{pg: {postgres: 1}}", "{sqlite: {text: {postgres: 1}}}"]
    {
        assert_refused(&Sql::new(text), mistake());
        assert_eq!(check::tags(text), Err(mistake()));
    }
    assert_refused(&Sql::new("{part}").nested("part", "{postgres: 1}"), mistake());
    assert_refused_in_debug_builds(&Sql::new("{pg: {part}}").nested("part", "{postgres: 1}"), mistake());
}

#[test]
fn a_slot_with_no_value_is_refused_in_either_dialects_branch() {
    let mistake = || QueryMistake::EmptySlot("track".to_owned());
    assert_refused(&Sql::new("SELECT {track}"), mistake());
    for text in ["{pg: {track}}", "{sqlite: {track}}", "{sqlite: {part}}"] {
        assert_refused_in_debug_builds(&Sql::new(text).nested("part", "{track}"), mistake());
    }
}

#[test]
fn an_unmatched_brace_is_refused() {
    assert_refused(&Sql::new("SELECT {pg: {now}"), QueryMistake::UnmatchedBrace("{pg: {now}".to_owned()));
    assert_refused_in_debug_builds(&Sql::new("{now}}"), QueryMistake::UnmatchedBrace("{now}}".to_owned()));
}

#[test]
fn each_template_branch_and_fragment_must_close_its_own_parentheses() {
    for (text, at_fault) in [
        ("SELECT (1", "SELECT (1"),
        ("SELECT 1) + (2", "SELECT 1) + (2"),
        ("SELECT 'one", "SELECT 'one"),
        ("id {pg: = ANY(ARRAY} {sqlite: IN} (SELECT 1) {pg: )}", "= ANY(ARRAY"),
        ("{sqlite: max(1} {sqlite: )}", "max(1"),
        ("{text: lower(name}", "lower(name"),
        ("{nested} 1)", "min("),
        ("{verbatim} 1)", "max("),
    ] {
        let sql = Sql::new(text).nested("nested", "min(").verbatim("verbatim", "max(");
        assert_refused_in_debug_builds(&sql, QueryMistake::Unbalanced(at_fault.to_owned()));
    }
}

#[test]
fn parentheses_within_quotes_do_not_count() {
    let sql = Sql::new(r#"SELECT (lower({by}) || ' (', 'it''s )', '"(', "a)'", '({word}')"#);
    let [postgres, _] = texts(&sql.bind("by", "ann").verbatim("word", "held"));
    assert_eq!(postgres, r#"SELECT (lower($1) || ' (', 'it''s )', '"(', "a)'", '(held')"#);
}
