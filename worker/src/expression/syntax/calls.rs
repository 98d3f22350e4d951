//! Checks the names and the arguments of functions and tests.

use chrono_tz::{TZ_VARIANTS, Tz};
use minijinja::machinery::{
    Span,
    ast::{Call, CallArg, Expr, Filter, Spanned, Test},
};

use super::{
    BuiltIn, Term,
    convert::{Converter, literal_text},
    tree::{FUNCTIONS, TESTS, VARIABLES, look_up},
};
use crate::{expression::SyntaxError, names::nearest};

impl Converter<'_> {
    pub(super) fn function(&self, filter: &Spanned<Filter<'_>>, depth: usize) -> Result<Term, SyntaxError> {
        match (look_up(FUNCTIONS, filter.name), &filter.expr) {
            (Some(function), Some(subject)) => {
                self.call(function, subject, &filter.args, filter.span(), depth)
            }
            _ => Err(self.error(filter.span(), unknown(filter.name, "a function", FUNCTIONS))),
        }
    }

    pub(super) fn test(&self, test: &Spanned<Test<'_>>, depth: usize) -> Result<Term, SyntaxError> {
        match look_up(TESTS, test.name) {
            Some(function) => self.call(function, &test.expr, &test.args, test.span(), depth),
            None => Err(self.error(test.span(), unknown(test.name, "a test", TESTS))),
        }
    }

    /// Converts `attribute('name')`, which is the only call that is written with its name first.
    pub(super) fn attribute(&self, call: &Spanned<Call<'_>>) -> Result<Term, SyntaxError> {
        let cause = match (&call.expr, &call.args[..]) {
            (Expr::Var(callee), [CallArg::Pos(name)])
                if callee.id == "attribute"
                    && let Some(name) = literal_text(name) =>
            {
                let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
                if look_up(VARIABLES, name).is_some() && !matches!(name, "model" | "stream") {
                    format!("write `{name}` by itself")
                } else if (is_plain && !name.is_empty()) || name == "data_base64" {
                    return Ok(Term::Attribute(name.to_owned()));
                } else {
                    "an attribute's name has only a-z and 0-9".to_owned()
                }
            }
            (Expr::Var(callee), _) if nearest(callee.id, ["attribute"]).is_some() => {
                "write it with one name in quotes, like `attribute('tenant')`".to_owned()
            }
            (Expr::Var(callee), _) => misplaced(callee.id),
            (Expr::GetAttr(method), _) => misplaced(method.name),
            _ => "this is not a function".to_owned(),
        };
        Err(self.error(call.span(), cause))
    }

    fn call(
        &self,
        function: BuiltIn,
        subject: &Expr<'_>,
        given: &[CallArg<'_>],
        span: Span,
        depth: usize,
    ) -> Result<Term, SyntaxError> {
        let subject = Box::new(self.term(subject, depth + 1)?);
        if !function.arity().contains(&given.len()) {
            return Err(self.error(span, wrong_arity(function)));
        }
        let mut arguments = Vec::new();
        for argument in given {
            let CallArg::Pos(argument) = argument else {
                return Err(self.error(span, "write each argument by itself, with no `*` before it"));
            };
            if function.takes_zone()
                && let Expr::Const(zone) = argument
            {
                check_zone(&zone.value.to_string()).map_err(|cause| self.error(zone.span(), cause))?;
            }
            arguments.push(self.term(argument, depth + 1)?);
        }
        self.checked(span, Term::Call { function, subject, arguments })
    }
}

fn check_zone(name: &str) -> Result<(), String> {
    if name.parse::<Tz>().is_ok() {
        return Ok(());
    }
    let name = name.escape_debug().to_string();
    Err(match nearest(&name, TZ_VARIANTS.iter().map(|zone| zone.name())) {
        Some(guess) => format!("`{name}` is not a time zone; did you mean `{guess}`?"),
        None => format!("`{name}` is not a time zone, such as `Europe/Berlin` or `UTC`"),
    })
}

fn wrong_arity(function: BuiltIn) -> String {
    let count = match function.arity().into_inner() {
        (_, 0) => "no argument",
        (0, _) => "at most one argument",
        (1, _) => "one argument",
        _ => "two arguments",
    };
    let advice = if function == BuiltIn::Default { "; `coalesce` replaces a null as well" } else { "" };
    format!("`{}` takes {count}{advice}", function.name())
}

fn unknown(name: &str, what: &str, table: &[(&str, BuiltIn)]) -> String {
    match usage(name) {
        Some(usage) => format!("`{name}` is not {what}; did you mean `{usage}`?"),
        None => {
            let names = Vec::from_iter(table.iter().map(|entry| entry.0));
            format!("`{name}` is not {what}; choose from {}", names.join(", "))
        }
    }
}

/// Words the error for a function that is called as in `lower(x)` or `x.lower()`.
fn misplaced(name: &str) -> String {
    match usage(name) {
        Some(usage) => format!("a function comes after its value, like `{usage}`"),
        None => unknown(name, "a function", FUNCTIONS),
    }
}

/// Shows how to use the function or the test whose name is nearest.
fn usage(name: &str) -> Option<String> {
    let name = nearest(name, FUNCTIONS.iter().chain(TESTS).map(|entry| entry.0))?;
    let function = look_up(FUNCTIONS, name).or(look_up(TESTS, name))?;
    let arguments = if function.arity().contains(&0) { "" } else { "(…)" };
    Some(format!("x {} {name}{arguments}", if function.is_test() { "is" } else { "|" }))
}
