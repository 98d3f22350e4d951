//! The values that expressions compute with. They borrow from the event, the model and the expression where they can.

use std::borrow::Cow;

use chrono::{DateTime, FixedOffset, NaiveDate, SecondsFormat};

use super::{
    document::{JsonContainer, JsonNode},
    errors::ValueFlaw,
    number::{Decimal, Numeral},
    split::{field, split, unquote},
};

/// The length of a time in UTC with whole seconds, such as `2011-12-09T12:50:00Z`.
pub(super) const TIME_BYTES: usize = 20;

/// A value. Numbers, lists and objects each have several forms, and no expression can tell those apart.
#[derive(Debug, Clone)]
pub(crate) enum Operand<'a> {
    Null,
    Boolean(bool),
    Number(Decimal),
    /// A number as JSON spells it, which may be too long for arithmetic.
    Digits(&'a str),
    Text(Cow<'a, str>),
    Time(DateTime<FixedOffset>),
    /// A list or an object in the event, still as JSON text.
    Json(&'a str),
    /// A list or an object in the model.
    Stored(&'a JsonContainer),
    List(Vec<Operand<'a>>),
    Object(Vec<(&'a str, Operand<'a>)>),
}

type ListItems<'a> = Box<dyn ExactSizeIterator<Item = Result<Operand<'a>, ValueFlaw>> + 'a>;

impl<'a> Operand<'a> {
    /// Reads valid JSON that has no white space around it.
    pub(super) fn from_json(json: &'a str) -> Result<Self, ValueFlaw> {
        Ok(match json.as_bytes() {
            [b'"', ..] => Self::Text(unquote(json).ok_or(ValueFlaw::Unreadable)?),
            [b'{' | b'[', ..] => Self::Json(json),
            [b'n', ..] => Self::Null,
            [first @ (b't' | b'f'), ..] => Self::Boolean(*first == b't'),
            _ => Self::Digits(json),
        })
    }

    /// Names the kind of the value, for an error.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "a boolean",
            Self::Number(_) | Self::Digits(_) => "a number",
            Self::Text(_) => "text",
            Self::Time(_) => "a time",
            _ if self.is_list() => "a list",
            _ => "an object",
        }
    }

    pub(super) fn is_not(&self, wanted: &'static str) -> ValueFlaw {
        ValueFlaw::WrongKind { found: self.kind(), wanted }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Digits(_))
    }

    /// Returns whether this is a number, or a decimal in a string.
    pub(super) fn is_numeric(&self) -> bool {
        self.is_number() || matches!(self, Self::Text(text) if Numeral::parse(text).is_some())
    }

    /// Returns whether this is a string in JSON, as a time also is.
    pub(super) fn is_string(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Time(_))
    }

    pub(super) fn is_list(&self) -> bool {
        match self {
            Self::Json(json) => json.starts_with('['),
            Self::Stored(container) => container.is_list(),
            _ => matches!(self, Self::List(_)),
        }
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Stored(_) | Self::Object(_)) && !self.is_list()
    }

    /// Reads a number, or a decimal in a string, for arithmetic.
    pub(super) fn number(&self) -> Result<Decimal, ValueFlaw> {
        let numeral = match self {
            Self::Number(number) => return Ok(*number),
            Self::Digits(digits) => Numeral::parse(digits),
            Self::Text(text) if let Some(numeral) = Numeral::parse(text) => Some(numeral),
            _ => return Err(self.is_not("a number")),
        };
        numeral.and_then(Numeral::to_decimal).ok_or(ValueFlaw::TooManyDigits)
    }

    /// Reads a time, or a string in the form of RFC 3339.
    pub(super) fn time(&self) -> Result<DateTime<FixedOffset>, ValueFlaw> {
        match self {
            Self::Time(time) => Ok(*time),
            Self::Text(text) if let Ok(time) = DateTime::parse_from_rfc3339(text) => Ok(time),
            _ => Err(self.is_not("a time like 2026-01-31T09:30:00Z")),
        }
    }

    /// Returns text as it is, and a number, a time or a boolean as it is spelled.
    pub(super) fn into_text(self) -> Result<Cow<'a, str>, ValueFlaw> {
        Ok(match self {
            Self::Text(text) => text,
            Self::Digits(digits) => digits.into(),
            Self::Number(number) => number.to_string().into(),
            Self::Time(time) => format_time(time).into(),
            Self::Boolean(boolean) => if boolean { "true" } else { "false" }.into(),
            _ => return Err(self.is_not("text")),
        })
    }

    /// Returns the name of the child that this value selects as a subscript.
    pub(super) fn into_name(self) -> Result<Cow<'a, str>, ValueFlaw> {
        if self.is_string() || self.is_number() {
            self.into_text()
        } else {
            Err(self.is_not("text or a number"))
        }
    }

    /// Returns an object's field or a list's item. Any other value has no children.
    pub(super) fn into_child(self, name: &str) -> Result<Option<Self>, ValueFlaw> {
        match self {
            Self::Stored(container) => container.child(name)?.map(JsonNode::operand).transpose(),
            Self::Json(json) if self.is_object() => {
                field(&split(json)?, name).map(Self::from_json).transpose()
            }
            Self::Object(fields) => Ok(fields.into_iter().find(|field| field.0 == name).map(|field| field.1)),
            _ if self.is_list() => {
                let mut items = self.into_items()?;
                list_index(name, items.len()).and_then(|index| items.nth(index)).transpose()
            }
            _ => Ok(None),
        }
    }

    pub(super) fn into_items(self) -> Result<ListItems<'a>, ValueFlaw> {
        Ok(match self {
            Self::List(items) => Box::new(items.into_iter().map(Ok)),
            Self::Json(json) if self.is_list() => {
                Box::new(split(json)?.into_iter().map(|(_, item)| Self::from_json(item)))
            }
            Self::Stored(container) if self.is_list() => {
                Box::new(container.children()?.iter().map(|(_, item)| item.operand()))
            }
            _ => return Err(self.is_not("a list")),
        })
    }

    /// Counts the characters of a text, the items of a list or the fields of an object.
    pub(super) fn into_length(self) -> Result<usize, ValueFlaw> {
        Ok(match self {
            Self::Text(_) | Self::Time(_) => self.into_text()?.chars().count(),
            Self::Stored(container) => container.children()?.len(),
            Self::Json(json) => split(json)?.len(),
            Self::Object(fields) => fields.len(),
            Self::List(items) => items.len(),
            _ => return Err(self.is_not("text, a list or an object")),
        })
    }

    /// Measures the value for the limits, at about the length of its JSON.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Null | Self::Boolean(_) => "null".len(),
            Self::Number(number) => number.text_bytes(),
            Self::Digits(json) | Self::Json(json) => json.len(),
            Self::Text(text) => text.len(),
            Self::Time(_) => TIME_BYTES,
            Self::Stored(container) => container.bytes(),
            Self::List(items) => items.iter().map(|item| item.bytes() + 1).sum(),
            Self::Object(fields) => fields.iter().map(|(name, value)| name.len() + value.bytes() + 1).sum(),
        }
    }
}

pub(super) fn format_time(time: DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// Reads a date such as `2011-03-27`. It is read as part of a time, because chrono's parser for dates also takes
/// `11-3-27`.
pub(super) fn plain_date(text: &str) -> Option<NaiveDate> {
    if text.len() != "2011-03-27".len() {
        return None;
    }
    DateTime::parse_from_rfc3339(&format!("{text}T00:00:00Z")).ok().map(|time| time.date_naive())
}

/// Reads a subscript as a place in a list of this length. A negative one counts from the end.
pub(super) fn list_index(name: &str, length: usize) -> Option<usize> {
    let index: isize = name.parse().ok()?;
    if index < 0 {
        length.checked_add_signed(index)
    } else {
        Some(index as usize).filter(|index| *index < length)
    }
}
