//! The typed columns that a reducer declares for its view, and the checks on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Index, IndexKind};
use crate::error::Mistake;

/// The field that stands for the whole model.
const WHOLE_MODEL: &str = ".";
/// PostgreSQL would cut a longer name short.
const MAX_NAME_BYTES: usize = 63;
/// With more columns, a view's SQL could pass the length that an older SQLite accepts.
const MAX_COLUMNS: usize = 100;

/// The type of a column in a reducer's view. A value that does not fit the type shows as NULL.
///
/// ```
/// # use ensue::{ColumnType, RemoteReducer};
/// let customers = RemoteReducer::new("customers", "http://app.lan/reduce")
///     .column("total", ColumnType::Numeric)
///     .column_from("city", "address.city", ColumnType::Text)
///     .index("total");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ColumnType {
    /// A string. In an indexed column, it may be at most 2,000 bytes long.
    Text,
    /// A whole number of 64 bits with a sign, which may be written in a string.
    Integer,
    /// A number, which may be written in a string. It is exact on PostgreSQL, and a float or an integer on SQLite.
    Numeric,
    /// `true` or `false`.
    Boolean,
    /// An instant, written with its offset as in `2011-12-09T12:50:00+01:00`. It is kept to the microsecond.
    Timestamp,
    /// A day, written as in `2011-12-09`.
    Date,
    /// Any JSON value. It is `jsonb` on PostgreSQL, and text on SQLite.
    Jsonb,
}

impl ColumnType {
    const ALL: [Self; 7] =
        [Self::Text, Self::Integer, Self::Numeric, Self::Boolean, Self::Timestamp, Self::Date, Self::Jsonb];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Numeric => "numeric",
            Self::Boolean => "boolean",
            Self::Timestamp => "timestamp",
            Self::Date => "date",
            Self::Jsonb => "jsonb",
        }
    }
}

/// How a field's JSON becomes a column's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conversion {
    To(ColumnType),
    /// To a text that is short enough for an index.
    ToShortText,
}

impl Conversion {
    pub(super) fn of(kind: ColumnType, is_indexed: bool) -> Self {
        if kind == ColumnType::Text && is_indexed { Self::ToShortText } else { Self::To(kind) }
    }

    /// Returns the conversion's name in a view's SQL.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::To(kind) => kind.as_str(),
            Self::ToShortText => "short_text",
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        ColumnType::ALL.into_iter().map(Self::To).chain([Self::ToShortText]).find(|one| one.as_str() == name)
    }

    pub(super) fn kind(self) -> ColumnType {
        match self {
            Self::To(kind) => kind,
            Self::ToShortText => ColumnType::Text,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TypedColumn {
    pub(super) name: String,
    pub(super) field: String,
    #[serde(rename = "type")]
    pub(super) kind: ColumnType,
    #[serde(rename = "indexed")]
    pub(super) is_indexed: bool,
}

impl TypedColumn {
    pub(super) fn new(name: String, field: String, kind: ColumnType) -> Self {
        Self { name, field, kind, is_indexed: false }
    }

    pub(super) fn conversion(&self) -> Conversion {
        Conversion::of(self.kind, self.is_indexed)
    }

    /// Marks the columns that `indexes` names. Returns the other indexes, which are on fields, and all the columns.
    pub(super) fn claim_indexes(columns: &[Self], indexes: &[Index]) -> (Vec<Index>, Vec<Self>) {
        let (mut columns, mut of_fields) = (columns.to_vec(), Vec::new());
        for index in indexes {
            match columns
                .iter_mut()
                .find(|column| index.kind == IndexKind::Text && column.name == index.field)
            {
                Some(column) => column.is_indexed = true,
                None => of_fields.push(index.clone()),
            }
        }
        (of_fields, columns)
    }

    /// Returns the columns of all of a reducer's versions, which share one view. They are sorted by name, so that the
    /// order in which they were declared changes no fingerprint.
    pub(super) fn merge<'a>(versions: impl Iterator<Item = (u32, &'a [Self])>) -> Result<Vec<Self>, Mistake> {
        let mut merged = BTreeMap::new();
        for (version, columns) in versions {
            for column in columns {
                let (earlier, known) =
                    merged.entry(&column.name).or_insert_with(|| (version, column.clone()));
                if (known.kind, &known.field) != (column.kind, &column.field) {
                    let cause = format!(
                        "the column `{}` is {} from `{}` in version {earlier}, and {} from `{}` in version {version}; \
                         versions share one view, so make them agree, or rename one",
                        column.name,
                        known.kind.as_str(),
                        known.field,
                        column.kind.as_str(),
                        column.field
                    );
                    return Err(Mistake::new("columns", cause).in_version(version));
                }
                known.is_indexed |= column.is_indexed;
            }
        }
        if merged.len() > MAX_COLUMNS {
            let cause = format!("it has {} columns, and may have at most {MAX_COLUMNS}", merged.len());
            return Err(Mistake::new("columns", cause));
        }
        Ok(merged.into_values().map(|(_, column)| column).collect())
    }

    /// Checks one version's columns. The names and fields that pass need no escaping in SQL.
    pub(super) fn check_all(columns: &[Self]) -> Result<(), Mistake> {
        for (place, column) in columns.iter().enumerate() {
            column.check().map_err(|cause| Mistake::new("columns", cause))?;
            if columns[..place].iter().any(|earlier| earlier.name == column.name) {
                let cause = format!("the column `{}` is declared twice; keep one", column.name);
                return Err(Mistake::new("columns", cause));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        // SQLite ignores the case of a name, and PostgreSQL lowers it unless it is quoted.
        let is_name = self.name.starts_with(|c: char| c.is_ascii_lowercase())
            && self.name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
            && self.name.len() <= MAX_NAME_BYTES;
        let (name, field) = (self.name.escape_debug(), self.field.escape_debug());
        let refuse = |cause: &str| {
            Err(format!("`{name}` cannot name a column: {cause}; choose another name, and set its field"))
        };
        match &*self.name {
            "key" | "model" | "position" => refuse("every view has a column of that name"),
            "true" | "false" => refuse("SQLite would rename it"),
            _ if !is_name => refuse(&format!(
                "a name has at most {MAX_NAME_BYTES} lower-case letters, digits and _, and starts with a letter"
            )),
            _ if self.field != WHOLE_MODEL && !is_field(&self.field) => Err(format!(
                "the column `{name}` cannot show `{field}`: name a field with letters, digits and _, as in \
                 `address.city`, or write `.` for the whole model"
            )),
            _ => Ok(()),
        }
    }
}

/// Whether the text names a field, such as `address.city`, in a way that needs no escaping in SQL.
pub(super) fn is_field(field: &str) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    field.split('.').all(is_name)
}

/// Returns the names that lead from a model to a column's field. There are none for the whole model.
pub(super) fn steps(field: &str) -> impl Iterator<Item = &str> {
    field.split('.').filter(|name| !name.is_empty())
}

/// Returns the field that these names lead to.
pub(super) fn field_at(steps: &[&str]) -> String {
    if steps.is_empty() { WHOLE_MODEL.to_owned() } else { steps.join(".") }
}
