//! The canonical spelling of terms and paths. Stored definitions are compared in this spelling, so it must not change.

use std::fmt::{self, Write};

use super::{BinaryOperator, Term};

/// How tightly a term holds together in MiniJinja's grammar, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    If,
    Or,
    And,
    Not,
    /// A test also counts as a comparison. It binds more tightly in the grammar, but there it would take a following
    /// `if`, `in` or `-` as the start of its argument.
    Comparison,
    Sum,
    Join,
    Product,
    Function,
    Negation,
    /// A number needs parentheses before a dot, which would otherwise be read as its decimal point.
    Number,
    Primary,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("none"),
            Self::Boolean(boolean) => write!(f, "{boolean}"),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) => write!(f, "{}", quoted(text)),
            Self::List(items) => write!(f, "[{}]", listed(items.iter())),
            Self::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| format!("{}: {value}", quoted(name)));
                write!(f, "{{{}}}", listed(fields))
            }
            Self::Variable(variable) => f.write_str(variable.name()),
            Self::Attribute(name) => write!(f, "attribute({})", quoted(name)),
            Self::Child { parent, subscript } => {
                write!(f, "{}", parent.at_least(Precedence::Primary))?;
                write_subscript(f, ".", subscript)
            }
            Self::Slice { subject, start, stop } => {
                let [start, stop] = [start, stop].map(|bound| listed(bound.iter()));
                write!(f, "{}[{start}:{stop}]", subject.at_least(Precedence::Primary))
            }
            Self::Not(operand) if operand.has_negative_form() => operand.write_operation(f, "not "),
            Self::Not(operand) => write!(f, "not {}", operand.at_least(Precedence::Sum)),
            Self::Negate(operand) => write!(f, "-{}", operand.at_least(Precedence::Number)),
            Self::If { condition, then, otherwise } => {
                let (then, condition) = (then.at_least(Precedence::Sum), condition.at_least(Precedence::Or));
                write!(f, "{then} if {condition} else {otherwise}")
            }
            Self::Binary { .. } | Self::Call { .. } => self.write_operation(f, ""),
        }
    }
}

pub(crate) fn write_path<'a>(
    f: &mut fmt::Formatter<'_>,
    subscripts: impl IntoIterator<Item = &'a Term>,
) -> fmt::Result {
    let mut subscripts = subscripts.into_iter().enumerate();
    subscripts
        .try_for_each(|(index, subscript)| write_subscript(f, if index == 0 { "" } else { "." }, subscript))
}

impl Term {
    fn precedence(&self) -> Precedence {
        match self {
            Self::If { .. } => Precedence::If,
            Self::Binary { operator, .. } => operator.grammar().1,
            Self::Not(operand) if operand.has_negative_form() => Precedence::Comparison,
            Self::Not(_) => Precedence::Not,
            Self::Call { function, .. } if function.is_test() => Precedence::Comparison,
            Self::Call { .. } => Precedence::Function,
            Self::Negate(_) => Precedence::Negation,
            Self::Number(_) => Precedence::Number,
            _ => Precedence::Primary,
        }
    }

    /// Returns whether the term's opposite is written with `not in` or `is not`.
    fn has_negative_form(&self) -> bool {
        matches!(self, Self::Binary { operator: BinaryOperator::In, .. })
            || matches!(self, Self::Call { function, .. } if function.is_test())
    }

    /// Displays the term, in parentheses if it is looser than `least`.
    fn at_least(&self, least: Precedence) -> impl fmt::Display {
        self.enclosed_if(self.precedence() < least)
    }

    fn enclosed_if(&self, is_enclosed: bool) -> impl fmt::Display {
        fmt::from_fn(move |f| if is_enclosed { write!(f, "({self})") } else { write!(f, "{self}") })
    }

    fn write_operation(&self, f: &mut fmt::Formatter<'_>, negation: &str) -> fmt::Result {
        if let Self::Binary { operator, left, right } = self {
            // Operators group from the left, except for comparisons, which cannot be chained.
            let (sign, own) = operator.grammar();
            let left = left.at_least(if own == Precedence::Comparison { Precedence::Sum } else { own });
            write!(f, "{left} {negation}{sign} {}", right.enclosed_if(right.precedence() <= own))?;
        } else if let Self::Call { function, subject, arguments } = self {
            let sign = if function.is_test() { "is" } else { "|" };
            write!(f, "{} {sign} {negation}{}", subject.at_least(Precedence::Function), function.name())?;
            if !arguments.is_empty() {
                write!(f, "({})", listed(arguments.iter()))?;
            }
        }
        Ok(())
    }
}

impl BinaryOperator {
    fn grammar(self) -> (&'static str, Precedence) {
        match self {
            Self::Or => ("or", Precedence::Or),
            Self::And => ("and", Precedence::And),
            Self::Equal => ("==", Precedence::Comparison),
            Self::NotEqual => ("!=", Precedence::Comparison),
            Self::Less => ("<", Precedence::Comparison),
            Self::LessOrEqual => ("<=", Precedence::Comparison),
            Self::Greater => (">", Precedence::Comparison),
            Self::GreaterOrEqual => (">=", Precedence::Comparison),
            Self::In => ("in", Precedence::Comparison),
            Self::Add => ("+", Precedence::Sum),
            Self::Subtract => ("-", Precedence::Sum),
            Self::Join => ("~", Precedence::Join),
            Self::Multiply => ("*", Precedence::Product),
            Self::Divide => ("/", Precedence::Product),
            Self::FloorDivide => ("//", Precedence::Product),
            Self::Remainder => ("%", Precedence::Product),
        }
    }
}

fn write_subscript(f: &mut fmt::Formatter<'_>, dot: &str, subscript: &Term) -> fmt::Result {
    match subscript {
        Term::Text(name) if is_identifier(name) => write!(f, "{dot}{name}"),
        _ => write!(f, "[{subscript}]"),
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn listed(items: impl Iterator<Item = impl fmt::Display>) -> String {
    Vec::from_iter(items.map(|item| item.to_string())).join(", ")
}

fn quoted(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('\'')?;
        for character in text.chars() {
            match character {
                '\'' | '\\' => write!(f, "\\{character}")?,
                '\n' => f.write_str("\\n")?,
                '\t' => f.write_str("\\t")?,
                _ if character.is_control() => write!(f, "\\u{:04x}", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('\'')
    })
}
