//! The values and rows that can be bound to a query.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<&'a str>),
}

/// Many rows that fill one slot, and that a query selects from like a table. The column `n` numbers them in order.
#[derive(Default)]
pub(crate) struct Rows<'a>(pub(crate) Vec<(&'static str, Cells<'a>)>);

pub(crate) enum Cells<'a> {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<&'a str>>),
}

impl<'a> Rows<'a> {
    pub(crate) fn ints<T: Into<Option<i64>>>(
        mut self,
        name: &'static str,
        cells: impl IntoIterator<Item = T>,
    ) -> Self {
        self.0.push((name, Cells::Ints(cells.into_iter().map(Into::into).collect())));
        self
    }

    pub(crate) fn texts<T: Into<Option<&'a str>>>(
        mut self,
        name: &'static str,
        cells: impl IntoIterator<Item = T>,
    ) -> Self {
        self.0.push((name, Cells::Texts(cells.into_iter().map(Into::into).collect())));
        self
    }
}

/// Writes the rows as a JSON array of arrays, for SQLite to take apart.
impl Serialize for Rows<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Cell<'a> {
            Int(Option<i64>),
            Text(Option<&'a str>),
        }

        let row = |index: usize| -> Option<Vec<Cell<'_>>> {
            let cells = self.0.iter().map(|(_, cells)| match cells {
                Cells::Ints(ints) => ints.get(index).copied().map(Cell::Int),
                Cells::Texts(texts) => texts.get(index).copied().map(Cell::Text),
            });
            cells.collect::<Option<Vec<_>>>().filter(|row| !row.is_empty())
        };
        serializer.collect_seq((0..).map_while(row))
    }
}

/// Converts a duration to microseconds, as the tables hold it. The result is capped at a century, which is as good as
/// for ever, and cannot overflow a sum.
pub(crate) fn micros(duration: Duration) -> i64 {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    duration.min(CENTURY).as_micros() as i64
}

macro_rules! value_from {
    ($($given:ty => $convert:expr;)+) => {$(
        impl<'a> From<$given> for Value<'a> {
            fn from(given: $given) -> Self {
                $convert(given)
            }
        }
    )+};
}

value_from! {
    i64 => |int| Value::Int(Some(int));
    u32 => |int: u32| Value::Int(Some(int.into()));
    Option<i64> => Value::Int;
    Duration => |duration| Value::Int(Some(micros(duration)));
    bool => Value::Bool;
    &'a str => |text| Value::Text(Some(text));
    &'a String => |text: &'a String| Value::Text(Some(text));
    Option<&'a str> => Value::Text;
}
