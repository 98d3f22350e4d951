//! The functions that follow `|`, and the tests that follow `is`.

use std::cmp::Ordering;

use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use chrono_tz::Tz;

use super::{
    EvaluationError,
    compare::{order, orderable},
    errors::ValueFlaw,
    evaluate::{Evaluator, MAX_COMPUTED_BYTES, blame, check_size},
    number::{Decimal, MAX_DIGITS, Numeral},
    operand::{Operand, plain_date},
    syntax::{BuiltIn, Term},
};

impl<'a> Evaluator<'a, '_> {
    /// Applies a function or a test to its subject. The parser has checked the number of arguments.
    pub(super) fn call(
        &self,
        term: &Term,
        function: BuiltIn,
        subject: &'a Term,
        arguments: &'a [Term],
    ) -> Result<Option<Operand<'a>>, EvaluationError> {
        let (value, text, number) = (|| self.value(subject), || self.text(subject), || self.number(subject));
        let local = || self.local_time(subject, arguments.first());
        let date = || self.local_date(subject, arguments.first());
        let owned = |text: String| check_size(term, text.len()).map(|()| Operand::Text(text.into()));
        let whole = |number: i64| Operand::Number(Decimal::whole(number));
        Ok(Some(match function {
            BuiltIn::Default | BuiltIn::Coalesce => match self.find(subject)? {
                Some(Operand::Null) if function == BuiltIn::Coalesce => return self.find(&arguments[0]),
                None => return self.find(&arguments[0]),
                Some(found) => found,
            },
            BuiltIn::Abs => Operand::Number(number()?.abs()),
            BuiltIn::Int => Operand::Number(number()?.truncated()),
            BuiltIn::Number => Operand::Number(number()?),
            BuiltIn::Round => {
                let places =
                    arguments.first().map_or(Ok(0), |places| self.count(places, MAX_DIGITS as usize))?;
                Operand::Number(
                    number()?.rounded(places as u32).ok_or(ValueFlaw::TooManyDigits).map_err(blame(term))?,
                )
            }
            BuiltIn::String => Operand::Text(text()?),
            BuiltIn::Lower => owned(text()?.to_lowercase())?,
            BuiltIn::Upper => owned(text()?.to_uppercase())?,
            BuiltIn::Trim => owned(text()?.trim().to_owned())?,
            BuiltIn::Pad => {
                let (text, width) = (text()?, self.count(&arguments[0], MAX_COMPUTED_BYTES)?);
                let is_negative = text.starts_with('-') && Numeral::parse(&text).is_some();
                let (sign, rest) = text.split_at(usize::from(is_negative));
                owned([sign, &"0".repeat(width.saturating_sub(text.chars().count())), rest].concat())?
            }
            BuiltIn::Replace => {
                let (text, old, new) = (text()?, self.text(&arguments[0])?, self.text(&arguments[1])?);
                // The size is checked first, since the result could be too large to allocate.
                let count = text.matches(&*old).count();
                check_size(term, count.saturating_mul(new.len()))?;
                owned(text.replace(&*old, &new))?
            }
            BuiltIn::Split => self.split(term, subject, arguments.first())?,
            BuiltIn::Join => self.join(term, subject, arguments.first())?,
            BuiltIn::Length => whole(value()?.into_length().map_err(blame(subject))? as i64),
            BuiltIn::First | BuiltIn::Last => {
                let mut items = value()?.into_items().map_err(blame(subject))?;
                let index = if function == BuiltIn::First { 0 } else { items.len().saturating_sub(1) };
                return items.nth(index).transpose().map_err(blame(subject));
            }
            BuiltIn::Min => return self.extreme(term, subject, Ordering::Less),
            BuiltIn::Max => return self.extreme(term, subject, Ordering::Greater),
            BuiltIn::Sum => Operand::Number(self.sum(term, subject)?),
            BuiltIn::Time => Operand::Time(local()?.fixed_offset()),
            BuiltIn::Year => whole(date()?.year().into()),
            BuiltIn::Month => owned(date().map(|date| format!("{:04}-{:02}", date.year(), date.month()))?)?,
            BuiltIn::Day => owned(
                date().map(|date| format!("{:04}-{:02}-{:02}", date.year(), date.month(), date.day()))?,
            )?,
            BuiltIn::Hour => whole(local()?.hour().into()),
            BuiltIn::Weekday => whole(date()?.weekday().number_from_monday().into()),
            BuiltIn::IsDefined => Operand::Boolean(self.find(subject)?.is_some()),
            BuiltIn::IsUndefined => Operand::Boolean(self.find(subject)?.is_none()),
            BuiltIn::IsNone => Operand::Boolean(matches!(value()?, Operand::Null)),
            BuiltIn::IsBoolean => Operand::Boolean(matches!(value()?, Operand::Boolean(_))),
            BuiltIn::IsNumber => Operand::Boolean(value()?.is_number()),
            BuiltIn::IsString => Operand::Boolean(value()?.is_string()),
            BuiltIn::IsSequence => Operand::Boolean(value()?.is_list()),
            BuiltIn::IsMapping => Operand::Boolean(value()?.is_object()),
            BuiltIn::IsStartingWith => Operand::Boolean(text()?.starts_with(&*self.text(&arguments[0])?)),
            BuiltIn::IsEndingWith => Operand::Boolean(text()?.ends_with(&*self.text(&arguments[0])?)),
        }))
    }

    /// Evaluates an argument that must be a whole number from 0 to `most`.
    fn count(&self, term: &'a Term, most: usize) -> Result<usize, EvaluationError> {
        let count = usize::try_from(self.whole_number(term)?).ok().filter(|count| *count <= most);
        count.ok_or(ValueFlaw::OutOfRange { most }).map_err(blame(term))
    }

    fn local_time(&self, subject: &'a Term, zone: Option<&'a Term>) -> Result<DateTime<Tz>, EvaluationError> {
        let time = self.value(subject)?.time().map_err(blame(subject))?;
        Ok(time.with_timezone(&self.zone(zone)?))
    }

    /// Returns the date of a time in a zone. A plain date names no instant, so no zone can move it.
    fn local_date(&self, subject: &'a Term, zone: Option<&'a Term>) -> Result<NaiveDate, EvaluationError> {
        let (value, zone) = (self.value(subject)?, self.zone(zone)?);
        match &value {
            Operand::Text(text) if let Some(date) = plain_date(text) => Ok(date),
            _ if let Ok(time) = value.time() => Ok(time.with_timezone(&zone).naive_local().date()),
            _ => {
                Err(EvaluationError::new(subject, value.is_not("a time like 2026-01-31T09:30:00Z or a date")))
            }
        }
    }

    fn zone(&self, name: Option<&'a Term>) -> Result<Tz, EvaluationError> {
        let Some(name) = name else { return Ok(Tz::UTC) };
        self.text(name)?.parse().map_err(|_| EvaluationError::new(name, ValueFlaw::UnknownZone))
    }

    fn split(
        &self,
        term: &Term,
        subject: &'a Term,
        separator: Option<&'a Term>,
    ) -> Result<Operand<'a>, EvaluationError> {
        let text = self.text(subject)?;
        check_size(term, text.len())?;
        let item = |part: &str| Operand::Text(part.to_owned().into());
        Ok(Operand::List(match separator {
            None => text.split_whitespace().map(item).collect(),
            Some(term) => match &*self.text(term)? {
                "" => return Err(EvaluationError::new(term, ValueFlaw::Empty)),
                separator => text.split(separator).map(item).collect(),
            },
        }))
    }

    fn join(
        &self,
        term: &Term,
        subject: &'a Term,
        separator: Option<&'a Term>,
    ) -> Result<Operand<'a>, EvaluationError> {
        let items = self.value(subject)?.into_items().map_err(blame(subject))?;
        let separator = separator.map(|separator| self.text(separator)).transpose()?.unwrap_or_default();
        let mut joined = String::new();
        for (index, item) in items.enumerate() {
            joined += if index == 0 { "" } else { &separator };
            joined += &item.and_then(Operand::into_text).map_err(blame_item(subject))?;
            check_size(term, joined.len())?;
        }
        Ok(Operand::Text(joined.into()))
    }

    fn sum(&self, term: &Term, subject: &'a Term) -> Result<Decimal, EvaluationError> {
        let mut items = self.value(subject)?.into_items().map_err(blame(subject))?;
        items.try_fold(Decimal::ZERO, |sum, item| {
            let number = item.and_then(|item| item.number()).map_err(blame_item(subject))?;
            sum.plus(number).ok_or(ValueFlaw::TooManyDigits).map_err(blame(term))
        })
    }

    /// Returns the first item of a list that no other is less than, or greater than. An empty list has none.
    fn extreme(
        &self,
        term: &Term,
        subject: &'a Term,
        wanted: Ordering,
    ) -> Result<Option<Operand<'a>>, EvaluationError> {
        let mut best: Option<Operand<'a>> = None;
        for item in self.value(subject)?.into_items().map_err(blame(subject))? {
            let item = item.map_err(blame_item(subject))?;
            self.count_work(term, best.as_ref().map_or(0, Operand::bytes))?;
            if best.as_ref().map_or(Ok(wanted), |best| order(&item, best)).map_err(blame(term))? == wanted {
                best = Some(item);
            }
        }
        best.map(orderable).transpose().map_err(blame_item(subject))
    }
}

/// Returns a function that makes an error which names an item of this list.
fn blame_item(list: &Term) -> impl Fn(ValueFlaw) -> EvaluationError {
    move |flaw| EvaluationError::new(&format_args!("{list}[…]"), flaw)
}
