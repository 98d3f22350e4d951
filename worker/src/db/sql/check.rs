//! Finds the mistakes in a template that rendering it for one dialect would not meet.

use crate::db::sql::{
    Part, Sql,
    syntax::{Piece, QueryMistake, next_piece},
};

/// Fails on an unknown tag at any depth. Every build runs this on the branches that it leaves out.
pub(super) fn tags(mut template: &str) -> Result<(), QueryMistake> {
    while let Some(piece) = next_piece(&mut template)? {
        if let Piece::Branch(_, body) | Piece::Readable(body) = piece {
            tags(body)?;
        }
    }
    Ok(())
}

/// Fails unless, in both dialects' branches, every tag is known, every slot has a value, and each branch and fragment
/// closes its own parentheses. Only debug builds run this, since it reads the whole query a second time.
pub(super) fn everything(template: &str, sql: &Sql<'_>) -> Result<(), QueryMistake> {
    let (mut rest, mut balance) = (template, Balance::default());
    while let Some(piece) = next_piece(&mut rest)? {
        match piece {
            Piece::Plain(text) if text.contains('}') => {
                return Err(QueryMistake::UnmatchedBrace(template.to_owned()));
            }
            Piece::Plain(text) => balance.read(text),
            Piece::Branch(_, body) | Piece::Readable(body) => everything(body, sql)?,
            Piece::Now | Piece::RealNow => {}
            Piece::Slot(name) => match sql.part(name)? {
                Part::Nested(fragment) => everything(fragment, sql)?,
                Part::Verbatim(text) => {
                    let mut own = Balance::default();
                    own.read(text);
                    own.finish(text)?;
                }
                Part::Value(_) | Part::Rows(_) | Part::Filter(_) => {}
            },
        }
    }
    balance.finish(template)
}

/// Counts the parentheses of SQL that are outside its string literals and quoted names.
#[derive(Default)]
struct Balance {
    open: usize,
    has_closed_too_many: bool,
    /// The quote that is open. A doubled quote closes it and opens it again, and so needs no case of its own.
    quote: Option<u8>,
}

impl Balance {
    fn read(&mut self, text: &str) {
        for &byte in text.as_bytes() {
            match (self.quote, byte) {
                (Some(quote), _) if quote == byte => self.quote = None,
                (None, b'\'' | b'"') => self.quote = Some(byte),
                (None, b'(') => self.open += 1,
                (None, b')') if self.open == 0 => self.has_closed_too_many = true,
                (None, b')') => self.open -= 1,
                _ => {}
            }
        }
    }

    fn finish(self, whole: &str) -> Result<(), QueryMistake> {
        if self.open > 0 || self.has_closed_too_many || self.quote.is_some() {
            return Err(QueryMistake::Unbalanced(whole.trim().to_owned()));
        }
        Ok(())
    }
}
