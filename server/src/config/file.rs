//! The text of the file, and its syntax errors.

use toml::{Spanned, de::DeTable};

pub(super) struct File {
    pub(super) name: String,
    pub(super) text: String,
}

impl File {
    /// Parses the file. A syntax error names the key on its line only if that is a known one, since the line may be a
    /// pasted secret.
    pub(super) fn parse(&self, known: &[&str]) -> Result<DeTable<'_>, String> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            let text = self.text.lines().nth(line - 1).unwrap_or_default();
            let key = text.split(['=', ':']).next().map(str::trim).filter(|key| known.contains(key));
            let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
            format!("{}:{line}: {key}not valid TOML: {}{}", self.name, error.message(), lookalike_in(text))
        })
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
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
