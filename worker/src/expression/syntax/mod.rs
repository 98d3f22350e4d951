//! Reads expressions and paths with MiniJinja's parser, and writes them in their canonical spelling.

mod calls;
mod convert;
mod mistakes;
mod print;
mod scan;
#[cfg(test)]
mod tests;
mod tree;

use minijinja::machinery::{ast::Expr, parse_expr};

use self::convert::Converter;
pub(super) use self::{
    print::write_path,
    tree::{BinaryOperator, BuiltIn, Term, Variable},
};
use super::{SyntaxError, Variables};

pub(super) fn parse_expression(source: &str, variables: Variables) -> Result<Term, SyntaxError> {
    let term = Converter { source, variables }.term(&parse(source)?, 1)?;
    check_canonical(&term.to_string())?;
    Ok(term)
}

/// Reads a path as its subscripts, of which there is at least one.
pub(super) fn parse_path(source: &str, variables: Variables) -> Result<Vec<Term>, SyntaxError> {
    let (rooted, root_length) = with_root(source);
    let subscripts = parse(&rooted).and_then(|tree| Converter { source: &rooted, variables }.path(&tree));
    let subscripts = subscripts.map_err(|error| {
        let offset = error.offset.saturating_sub(root_length);
        // A source with no brackets and no quotes was most likely meant as a field's name.
        if source.contains(['[', '\'', '"']) { SyntaxError { offset, ..error } } else { not_a_path(offset) }
    })?;
    check_canonical(&with_root(&std::fmt::from_fn(|f| write_path(f, &subscripts)).to_string()).0)?;
    Ok(subscripts)
}

/// Puts a variable before a path, which makes it an expression. It also returns how many characters that added.
fn with_root(path: &str) -> (String, usize) {
    let root = if path.trim_start().starts_with('[') { "_" } else { "_." };
    (format!("{root}{path}"), root.len())
}

fn not_a_path(offset: usize) -> SyntaxError {
    let cause = "this is not a field's path; write it like `total`, `address.city`, `products[data.id].units` \
        or `['first name']`";
    SyntaxError { offset, cause: cause.to_owned() }
}

fn parse(source: &str) -> Result<Expr<'_>, SyntaxError> {
    scan::check(source)?;
    parse_expr(source).map_err(|error| {
        let cause = error.detail().unwrap_or("this is not an expression");
        let is_at_end = cause.contains("end of input");
        let byte = error.range().filter(|_| !is_at_end).map_or(source.len(), |range| range.start);
        SyntaxError::new(source, byte, cause)
    })
}

/// Checks the canonical spelling against the limits too. It can be longer than the source, and it must parse when it is
/// read back from the database.
fn check_canonical(spelling: &str) -> Result<(), SyntaxError> {
    scan::check(spelling).map_err(|error| SyntaxError {
        offset: 0,
        cause: format!("in its standard spelling, {}", error.cause),
    })
}
