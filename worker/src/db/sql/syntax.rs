//! Splits a query's template into its pieces.

use crate::db::Dialect;

/// A mistake in one of Ensue's own templates. No input can cause one.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum QueryMistake {
    #[error("a query has an unmatched brace in `{0}`")]
    UnmatchedBrace(String),
    #[error("a query has the unknown tag `{0}`; the tags are `pg`, `sqlite` and `text`")]
    UnknownTag(String),
    #[error("a query was given no `{0}`")]
    EmptySlot(String),
    #[error("a query has an unmatched parenthesis or quote in `{0}`")]
    Unbalanced(String),
}

pub(super) enum Piece<'t> {
    Plain(&'t str),
    /// The body of `{pg: …}` or `{sqlite: …}`, which is kept only for that dialect.
    Branch(Dialect, &'t str),
    /// The body of `{text: …}`, which gives a text that may have unreadable characters.
    Readable(&'t str),
    Now,
    RealNow,
    Slot(&'t str),
}

/// Takes the first piece off a template. The body of a tag is a template in turn, and is not looked into.
pub(super) fn next_piece<'t>(template: &mut &'t str) -> Result<Option<Piece<'t>>, QueryMistake> {
    let Some(rest) = template.strip_prefix('{') else {
        let (plain, after) = template.split_at(template.find('{').unwrap_or(template.len()));
        *template = after;
        return Ok((!plain.is_empty()).then_some(Piece::Plain(plain)));
    };
    let (inside, after) =
        split_at_closing_brace(rest).ok_or_else(|| QueryMistake::UnmatchedBrace((*template).to_owned()))?;
    *template = after;
    Ok(Some(match inside.split_once(':') {
        Some(("pg", body)) => Piece::Branch(Dialect::Postgres, body),
        Some(("sqlite", body)) => Piece::Branch(Dialect::Sqlite, body),
        Some(("text", body)) => Piece::Readable(body),
        Some((tag, _)) => return Err(QueryMistake::UnknownTag(tag.to_owned())),
        None if inside == "now" => Piece::Now,
        None if inside == "real_now" => Piece::RealNow,
        None => Piece::Slot(inside),
    }))
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}
