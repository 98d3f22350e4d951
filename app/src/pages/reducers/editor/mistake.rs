//! Shows where in the text a mistake is.

use leptos::prelude::*;
use web_sys::HtmlTextAreaElement;

use crate::{draft::DraftMistake, format, parts::prose};

/// Renders the cause, and the line at fault with a marker under the column.
pub(super) fn in_place(text: &str, mistake: &DraftMistake) -> AnyView {
    let place = match mistake.column {
        Some(column) => format!("Line {}, column {column}: ", mistake.line),
        None => format!("Line {}: ", mistake.line),
    };
    let (before, after) = split_at_mistake(text, mistake);
    let before = before.rsplit('\n').next().unwrap_or_default();
    let mut rest = after.split('\n').next().unwrap_or_default().chars();
    // The marker is drawn under a character and not padded with spaces, so it stays in place when the line wraps. A
    // mistake at the end of a line gets a space to mark.
    let marked = mistake.column.map(|_| rest.next().unwrap_or(' ').to_string());
    // Leptos would render an empty text as a space.
    let [before, rest] = [before, rest.as_str()].map(|part| (!part.is_empty()).then(|| part.to_owned()));
    let is_blank = before.is_none() && marked.is_none() && rest.is_none();
    view! {
        <div class="mistake" role="alert">
            <p><strong>{place}</strong>{prose(&format::sentence(&mistake.cause))}</p>
            <pre hidden=is_blank><code>{before}{marked.map(|marked| view! { <mark>{marked}</mark> })}{rest}</code></pre>
        </div>
    }
    .into_any()
}

/// Puts the caret at the mistake, unless the text has been changed since it was sent.
pub(super) fn move_caret(textarea: &HtmlTextAreaElement, text: &str, mistake: &DraftMistake) {
    if textarea.value() == text {
        let offset = split_at_mistake(text, mistake).0.encode_utf16().count() as u32;
        _ = textarea.set_selection_range(offset, offset);
        _ = textarea.focus();
    }
}

/// Splits the text at the mistake. A column beyond its line counts as the end of that line, and a line beyond the text
/// as the end of the text.
fn split_at_mistake<'a>(text: &'a str, mistake: &DraftMistake) -> (&'a str, &'a str) {
    let (lines, characters) = (mistake.line.saturating_sub(1), mistake.column.unwrap_or(1).saturating_sub(1));
    let start: usize = text.split_inclusive('\n').take(lines as usize).map(str::len).sum();
    let in_line = text[start..].chars().take_while(|c| *c != '\n').take(characters as usize);
    text.split_at(start + in_line.map(char::len_utf8).sum::<usize>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: u32, column: Option<u32>) -> (&'static str, &'static str) {
        split_at_mistake("é\n🫖ab\nc", &DraftMistake { line, column, cause: String::new() })
    }

    #[test]
    fn a_column_counts_characters_and_not_bytes() {
        assert_eq!(split(2, Some(3)), ("é\n🫖a", "b\nc"));
        assert_eq!(split(2, None), ("é\n", "🫖ab\nc"));
    }

    #[test]
    fn a_place_outside_the_text_counts_as_the_nearest_one_inside() {
        assert_eq!(split(1, Some(9)), ("é", "\n🫖ab\nc"));
        assert_eq!(split(9, Some(9)), ("é\n🫖ab\nc", ""));
        assert_eq!(split(0, Some(0)), ("", "é\n🫖ab\nc"));
    }
}
