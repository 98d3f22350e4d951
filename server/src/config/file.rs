//! The text of the file, its syntax errors, and the line and column of a mistake.

use std::fmt::Display;

use toml::{Spanned, de::DeTable};

#[derive(Clone, Default)]
pub(super) struct File {
    pub(super) name: String,
    pub(super) text: String,
}

/// A mistake in the text of a config.
#[derive(Debug)]
pub(crate) struct TextMistake {
    /// The line, from 1.
    pub(crate) line: u32,
    /// The column in characters, from 1. A mistake has one if it is in the TOML's syntax or inside an expression.
    pub(crate) column: Option<u32>,
    /// The key at fault, and what is wrong with it.
    pub(crate) cause: String,
}

impl File {
    /// Parses the file. A syntax error names the key on its line only if that is a known one, since the line may be a
    /// pasted secret.
    pub(super) fn parse(&self, known: &[&str]) -> Result<DeTable<'_>, TextMistake> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let text = self.text.lines().nth(self.line_at(offset) as usize - 1).unwrap_or_default();
            let key = text.split(['=', ':']).next().map(str::trim).filter(|key| known.contains(key));
            let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
            let cause = format!("{key}not valid TOML: {}{}", error.message(), lookalike_in(text));
            self.mistake_with_column(offset, cause)
        })
    }

    /// Makes a mistake on the line that has the byte at this offset.
    pub(super) fn mistake(&self, offset: usize, cause: impl Display) -> TextMistake {
        TextMistake { line: self.line_at(offset), column: None, cause: cause.to_string() }
    }

    pub(super) fn mistake_with_column(&self, offset: usize, cause: impl Display) -> TextMistake {
        let line = self.before(offset).rsplit('\n').next().unwrap_or_default();
        // An editor does not show a byte-order mark, so it takes no column.
        let characters = line.trim_start_matches('\u{feff}').chars().count();
        TextMistake { column: Some(characters as u32 + 1), ..self.mistake(offset, cause) }
    }

    /// Returns a message like `ensue.toml:3: destinations.billing.url: it is required`.
    pub(super) fn describe(&self, TextMistake { line, column, cause }: &TextMistake) -> String {
        let column = column.map(|column| format!(":{column}")).unwrap_or_default();
        format!("{}:{line}{column}: {cause}", self.name)
    }

    fn line_at(&self, offset: usize) -> u32 {
        1 + self.before(offset).matches('\n').count() as u32
    }

    fn before(&self, offset: usize) -> &str {
        &self.text[..self.text.floor_char_boundary(offset)]
    }
}

/// Returns a hint if the line has an unusual space or quote. A line that was pasted from a web page may look right and
/// still be wrong.
fn lookalike_in(line: &str) -> &'static str {
    if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; the line has a no-break or other unusual space, so type its spaces again"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, so type its quotes again"
    } else {
        ""
    }
}
