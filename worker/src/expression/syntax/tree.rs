//! The tree of an expression, and the names that it may use.

use std::ops::RangeInclusive;

/// A part of an expression. It keeps nothing of the source's layout, so two spellings of an expression are equal.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Term {
    Null,
    Boolean(bool),
    /// A number without a sign, as valid JSON.
    Number(String),
    Text(String),
    List(Vec<Term>),
    Object(Vec<(String, Term)>),
    Variable(Variable),
    /// A further attribute of the event, which is written `attribute('tenant')`.
    Attribute(String),
    /// Both `parent.name` and `parent[subscript]`.
    Child {
        parent: Box<Term>,
        subscript: Box<Term>,
    },
    Slice {
        subject: Box<Term>,
        start: Option<Box<Term>>,
        stop: Option<Box<Term>>,
    },
    Not(Box<Term>),
    Negate(Box<Term>),
    Binary {
        operator: BinaryOperator,
        left: Box<Term>,
        right: Box<Term>,
    },
    If {
        condition: Box<Term>,
        then: Box<Term>,
        otherwise: Box<Term>,
    },
    /// Both `subject | function(arguments)` and `subject is test(arguments)`.
    Call {
        function: BuiltIn,
        subject: Box<Term>,
        arguments: Vec<Term>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BinaryOperator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Join,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variable {
    Data,
    Model,
    Id,
    Source,
    Type,
    Stream,
    Time,
    CorrelationId,
    CausationId,
    SpecVersion,
    DataContentType,
    DataSchema,
}

/// A function or a test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    Default,
    Coalesce,
    Abs,
    Int,
    Number,
    Round,
    String,
    Lower,
    Upper,
    Trim,
    Pad,
    Replace,
    Split,
    Join,
    Length,
    First,
    Last,
    Min,
    Max,
    Sum,
    Time,
    Year,
    Month,
    Day,
    Hour,
    Weekday,
    IsDefined,
    IsUndefined,
    IsNone,
    IsBoolean,
    IsNumber,
    IsString,
    IsSequence,
    IsMapping,
    IsStartingWith,
    IsEndingWith,
}

// Where these tables give something two names, the first is the canonical one.

pub(super) const VARIABLES: &[(&str, Variable)] = &[
    ("data", Variable::Data),
    ("model", Variable::Model),
    ("id", Variable::Id),
    ("source", Variable::Source),
    ("type", Variable::Type),
    ("stream", Variable::Stream),
    ("subject", Variable::Stream),
    ("time", Variable::Time),
    ("correlationid", Variable::CorrelationId),
    ("causationid", Variable::CausationId),
    ("specversion", Variable::SpecVersion),
    ("datacontenttype", Variable::DataContentType),
    ("dataschema", Variable::DataSchema),
];

pub(super) const FUNCTIONS: &[(&str, BuiltIn)] = &[
    ("default", BuiltIn::Default),
    ("coalesce", BuiltIn::Coalesce),
    ("abs", BuiltIn::Abs),
    ("int", BuiltIn::Int),
    ("number", BuiltIn::Number),
    ("round", BuiltIn::Round),
    ("string", BuiltIn::String),
    ("lower", BuiltIn::Lower),
    ("upper", BuiltIn::Upper),
    ("trim", BuiltIn::Trim),
    ("pad", BuiltIn::Pad),
    ("replace", BuiltIn::Replace),
    ("split", BuiltIn::Split),
    ("join", BuiltIn::Join),
    ("length", BuiltIn::Length),
    ("first", BuiltIn::First),
    ("last", BuiltIn::Last),
    ("min", BuiltIn::Min),
    ("max", BuiltIn::Max),
    ("sum", BuiltIn::Sum),
    ("time", BuiltIn::Time),
    ("year", BuiltIn::Year),
    ("month", BuiltIn::Month),
    ("day", BuiltIn::Day),
    ("hour", BuiltIn::Hour),
    ("weekday", BuiltIn::Weekday),
];

pub(super) const TESTS: &[(&str, BuiltIn)] = &[
    ("defined", BuiltIn::IsDefined),
    ("undefined", BuiltIn::IsUndefined),
    ("none", BuiltIn::IsNone),
    ("null", BuiltIn::IsNone),
    ("boolean", BuiltIn::IsBoolean),
    ("number", BuiltIn::IsNumber),
    ("string", BuiltIn::IsString),
    ("sequence", BuiltIn::IsSequence),
    ("mapping", BuiltIn::IsMapping),
    ("startingwith", BuiltIn::IsStartingWith),
    ("endingwith", BuiltIn::IsEndingWith),
];

impl Term {
    pub(crate) fn reads_model(&self) -> bool {
        *self == Self::Variable(Variable::Model) || self.parts().into_iter().any(Self::reads_model)
    }

    /// Returns the terms that this one is directly made of.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Null | Self::Boolean(_) | Self::Number(_) | Self::Text(_) => Vec::new(),
            Self::Attribute(_) | Self::Variable(_) => Vec::new(),
            Self::List(items) => items.iter().collect(),
            Self::Object(fields) => fields.iter().map(|(_, value)| value).collect(),
            Self::Not(operand) | Self::Negate(operand) => vec![operand],
            Self::Child { parent: left, subscript: right } | Self::Binary { left, right, .. } => {
                vec![left, right]
            }
            Self::Slice { subject, start, stop } => {
                [subject].into_iter().chain(start).chain(stop).map(Box::as_ref).collect()
            }
            Self::If { condition, then, otherwise } => vec![condition, then, otherwise],
            Self::Call { subject, arguments, .. } => [&**subject].into_iter().chain(arguments).collect(),
        }
    }
}

impl Variable {
    pub(crate) fn name(self) -> &'static str {
        name_in(VARIABLES, self).unwrap_or_default()
    }
}

impl BuiltIn {
    pub(super) fn name(self) -> &'static str {
        name_in(FUNCTIONS, self).or(name_in(TESTS, self)).unwrap_or_default()
    }

    pub(super) fn is_test(self) -> bool {
        name_in(TESTS, self).is_some()
    }

    pub(super) fn takes_zone(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour | Self::Weekday)
    }

    /// Returns how many arguments it takes besides its subject.
    pub(super) fn arity(self) -> RangeInclusive<usize> {
        match self {
            Self::Replace => 2..=2,
            Self::Default | Self::Coalesce | Self::Pad | Self::IsStartingWith | Self::IsEndingWith => 1..=1,
            Self::Round | Self::Split | Self::Join => 0..=1,
            _ => 0..=usize::from(self.takes_zone()),
        }
    }
}

pub(super) fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

fn name_in<T: PartialEq>(table: &[(&'static str, T)], meaning: T) -> Option<&'static str> {
    table.iter().find(|entry| entry.1 == meaning).map(|entry| entry.0)
}
