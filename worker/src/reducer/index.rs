//! Declared indexes on models' fields.

use serde::{Deserialize, Serialize};

use super::{ColumnType, column::is_field, declaring::ReducerDetails};
use crate::{
    Failure, Result,
    db::Dialect,
    error::Mistake,
    json,
    names::excerpt,
    runtime::{Engine, registry::observers::Registered},
};

/// The greatest length of an indexed value. PostgreSQL's own limit on an index entry is a little higher.
pub(super) const MAX_VALUE_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Index {
    pub(crate) field: String,
    pub(crate) kind: IndexKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum IndexKind {
    Text,
    Number,
    /// The index of a typed column. Every model fits it, so it is never in a declaration's list of indexes, where an
    /// earlier release of Ensue could not read it.
    #[serde(skip)]
    Column(ColumnType),
}

impl ReducerDetails {
    /// Returns the indexes of both fields and columns.
    pub(super) fn all_indexes(&self) -> Vec<Index> {
        let indexed = self.columns.iter().filter(|column| column.is_indexed);
        let of_columns =
            indexed.map(|column| Index { field: column.field.clone(), kind: IndexKind::Column(column.kind) });
        let mut all = Vec::from_iter(self.indexes.iter().cloned().chain(of_columns));
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Returns the indexes that are never built, but are kept if the table has them. Each is what a name in `indexes`
    /// meant before a column took that name, and the application's queries of `model` may still rely on it.
    pub(super) fn spared_indexes(&self) -> Vec<Index> {
        let indexed = self.columns.iter().filter(|column| column.is_indexed);
        indexed.map(|column| Index { field: column.name.clone(), kind: IndexKind::Text }).collect()
    }
}

impl Index {
    /// Returns the indexes that a version's models must fit: its `own`, and on PostgreSQL all others of the reducer's
    /// table. That table holds every generation, and PostgreSQL refuses a row that any of its indexes cannot hold.
    pub(crate) fn enforced(
        engine: &Engine,
        all_registered: &[Registered],
        reducer: &str,
        own: &[Self],
    ) -> Result<Vec<Self>> {
        let mut indexes = if engine.store.dialect() == Dialect::Postgres {
            Self::of(all_registered, reducer)?
        } else {
            Vec::new()
        };
        indexes.retain(|index| !own.contains(index));
        Ok([own, &indexes].concat())
    }

    /// Returns the indexes that the reducer's table has, according to its stored declaration.
    pub(crate) fn of(all_registered: &[Registered], reducer: &str) -> Result<Vec<Self>> {
        let registered = all_registered.iter().find(|registered| registered.declared.name == reducer);
        registered.map_or(Ok(Vec::new()), |registered| Ok(ReducerDetails::of(&registered.declared)?.indexes))
    }

    /// Returns the fields that the reducer has indexed, either directly or through a column.
    pub(crate) fn fields(all_registered: &[Registered], reducer: &str) -> Result<Vec<String>> {
        let Some(registered) = all_registered.iter().find(|one| one.declared.name == reducer) else {
            return Ok(Vec::new());
        };
        let indexes = ReducerDetails::of(&registered.declared)?.all_indexes().into_iter();
        let mut fields = Vec::from_iter(indexes.map(|index| index.field).filter(|field| is_field(field)));
        fields.dedup();
        Ok(fields)
    }

    pub(super) fn check_name(&self) -> Result<(), Mistake> {
        if is_field(&self.field) {
            return Ok(());
        }
        let field = self.field.escape_debug();
        let setting = match self.kind {
            IndexKind::Text | IndexKind::Column(_) => "indexes",
            IndexKind::Number => "number_indexes",
        };
        let cause = format!(
            "`{field}` cannot be indexed: name a field with letters, digits and _, as in `address.city`"
        );
        Err(Mistake::new(setting, cause))
    }

    /// Fails if the model does not fit one of the indexes. The database would refuse such a model, and with it the
    /// whole batch.
    pub(super) fn check_all(indexes: &[Self], model: Option<&str>) -> Result<(), Failure> {
        let Some(model) = model.filter(|_| !indexes.is_empty()) else { return Ok(()) };
        if model.replace(r"\\", "").contains(r"\u0000") {
            return Err(Failure::permanent("a model with an index cannot have a NUL character in any text"));
        }
        indexes.iter().try_for_each(|index| index.check(model).map_err(Failure::permanent))
    }

    fn check(&self, model: &str) -> Result<(), String> {
        let field = &self.field;
        match json::field(model, field) {
            None | Some("null") => Ok(()),
            Some(value) if value.len() > MAX_VALUE_BYTES => {
                Err(format!("`{field}` is indexed, so it may be at most {MAX_VALUE_BYTES} bytes long"))
            }
            Some(value) if self.kind == IndexKind::Number && !is_number(value.trim_matches('"')) => {
                Err(format!("`{field}` is indexed as a number, and is {}", excerpt(value, 60)))
            }
            Some(_) => Ok(()),
        }
    }
}

/// Whether the text is a number within the range of both databases. The exponent is checked too, since a number that is
/// too small would parse as zero.
fn is_number(text: &str) -> bool {
    let exponent = text.split_once(['e', 'E']).map_or(Ok(0), |(_, exponent)| exponent.parse::<i32>());
    text.parse::<f64>().is_ok_and(f64::is_finite)
        && exponent.is_ok_and(|exponent| exponent.unsigned_abs() < 400)
}
