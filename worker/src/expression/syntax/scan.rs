//! Checks the source's tokens before they are parsed.
//!
//! MiniJinja's parser recurses without a limit on `not`, `-` and `else`, and its trees are dropped by recursion. The
//! limits here keep both far from the end of the stack. This is also where habits from other languages get advice.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use crate::expression::SyntaxError;

const MAX_SOURCE_CHARACTERS: usize = 4000;
/// The most names, values, operators and brackets in one expression.
const MAX_TOKENS: usize = 1000;
/// The parser uses far more of the stack for a bracket than for any other level.
pub(super) const MAX_NESTED_BRACKETS: usize = 25;
/// The most of `-` and `not` in one expression.
const MAX_NEGATIONS: usize = 200;

const NO_BRACES: &str = "write the expression without `{{` and `}}`";

pub(super) fn check(source: &str) -> Result<(), SyntaxError> {
    if source.chars().nth(MAX_SOURCE_CHARACTERS).is_some() {
        let cause = format!("the expression is longer than {MAX_SOURCE_CHARACTERS} characters");
        return Err(SyntaxError { offset: MAX_SOURCE_CHARACTERS, cause });
    }
    let (mut previous, mut depth, mut negations, mut end) = (None, 0usize, 0, 0);
    for (index, token) in tokenize(source, true, SyntaxConfig::default()).enumerate() {
        let (token, span) = token.map_err(|error| {
            // The tokenizer reports where it stopped, but the start of the token is more useful.
            let rest = source[end..].trim_ascii_start();
            SyntaxError::new(source, source.len() - rest.len(), unreadable(rest, &error))
        })?;
        let start = span.start_offset as usize;
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth = depth.saturating_sub(1),
            Token::Minus | Token::Ident("not") => negations += 1,
            _ => {}
        }
        if index >= MAX_TOKENS {
            let cause = format!("the expression has more than {MAX_TOKENS} names, values and signs");
            return Err(SyntaxError::new(source, start, cause));
        } else if depth > MAX_NESTED_BRACKETS {
            let cause = format!("the expression has brackets more than {MAX_NESTED_BRACKETS} levels deep");
            return Err(SyntaxError::new(source, start, cause));
        } else if negations > MAX_NEGATIONS {
            let cause = format!("the expression has more than {MAX_NEGATIONS} of `-` and `not`");
            return Err(SyntaxError::new(source, start, cause));
        } else if let Some((token_before, start_before)) = &previous
            && let Some(advice) = misplaced_pair(token_before, &token)
        {
            return Err(SyntaxError::new(source, *start_before, advice));
        } else if let Some(advice) = misplaced(&token) {
            return Err(SyntaxError::new(source, start, advice));
        }
        (previous, end) = (Some((token, start)), span.end_offset as usize);
    }
    previous.map(|_| ()).ok_or_else(|| SyntaxError::new(source, 0, "the expression is empty"))
}

fn misplaced(token: &Token<'_>) -> Option<&'static str> {
    match token {
        Token::Assign => Some("write `==` to compare; `=` has no use here, and arguments have no names"),
        Token::VariableEnd => Some(NO_BRACES),
        _ => None,
    }
}

fn misplaced_pair(first: &Token<'_>, second: &Token<'_>) -> Option<&'static str> {
    Some(match (first, second) {
        (Token::BraceOpen, Token::BraceOpen | Token::Mod) => NO_BRACES,
        (Token::Pipe, Token::Pipe) => "write `or` in place of `||`",
        (Token::Lt, Token::Gt) => "write `!=` in place of `<>`",
        // MiniJinja would join the two, which hides a comma that was left out of a list.
        (Token::Str(_) | Token::String(_), Token::Str(_) | Token::String(_)) => {
            "this text is followed by another; put `,` or `~` between them, or write a quote inside text as \\'"
        }
        _ => return None,
    })
}

/// Says why no token can be read at the start of `rest`.
fn unreadable(rest: &str, error: &minijinja::Error) -> String {
    match rest.chars().next().unwrap_or_default() {
        '&' => "write `and` in place of `&&`".to_owned(),
        '!' => "write `not` in place of `!`".to_owned(),
        '?' => "there is no `?`; write `x if condition else y`, or `x | default(y)`".to_owned(),
        '‘' | '’' | '“' | '”' | '„' | '`' => {
            "write text between straight quotes, like 'this'".to_owned()
        }
        '\'' | '"' if error.detail().is_some() => "this text has no closing quote".to_owned(),
        '\'' | '"' => "this text has an escape that is not valid".to_owned(),
        '0'..='9' => "this number is not valid, or is too long".to_owned(),
        other if other.is_alphanumeric() => {
            format!("a name with `{other}` must be in brackets and quotes, like data['größe']")
        }
        other if other.is_whitespace() || matches!(other, '\u{200b}'..='\u{200f}' | '\u{feff}') => {
            format!("U+{:04X} is a no-break or invisible space; type a plain space", u32::from(other))
        }
        other => format!("unexpected character `{}`", other.escape_debug()),
    }
}
