//! Handles edits of a poller's settings.
//!
//! If only an edit has put a row out of the poller's scope, the row's delete is withheld until an operator confirms it.
//! If a row's hash covers a column that is no longer watched, the row gets a new hash, and that alone makes no event.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    CompiledPoller, Deletes,
    shape::Shape,
    source::{RowSelection, Source, SourceRow},
};
use crate::Result;

/// A poller's current settings, and the earlier ones that still matter. This is stored in the bookmark.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Edits {
    /// The number of the latest edit, by which a sweep or a confirmation says which edit it is for.
    pub(crate) number: i64,
    /// How many deletes wait for a confirmation.
    pub(crate) withheld: u64,
    scope: Option<RowScope>,
    /// The earlier scopes that published rows may still come from.
    earlier_scopes: Vec<RowScope>,
    watched: Vec<String>,
    /// The earlier lists of watched columns that stored hashes may still cover.
    pub(super) earlier_watched: Vec<Vec<String>>,
}

/// The settings that decide which rows a poller covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct RowScope {
    origin: RowOrigin,
    filter: Option<String>,
    soft_delete: Option<String>,
}

/// Where a poller's rows come from. The poller cannot look up a row that came from an earlier origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct RowOrigin {
    source: String,
    schema: Option<String>,
    table: String,
    viewer: Option<String>,
}

impl RowScope {
    fn of(CompiledPoller { settings, address, .. }: &CompiledPoller, shape: &Shape) -> Self {
        let soft_delete = match &settings.deletes {
            Some(Deletes::Soft(column)) => Some(column.clone()),
            _ => None,
        };
        let origin = RowOrigin {
            source: address.location(),
            schema: shape.schema().map(str::to_owned),
            table: settings.table.clone(),
            viewer: address.viewer(),
        };
        Self { origin, filter: settings.filter.clone(), soft_delete }
    }
}

impl Edits {
    /// Records the settings as they are now. Returns whether the scope has changed, which calls for a sweep.
    pub(super) fn note(&mut self, poller: &CompiledPoller, shape: &Shape, has_hashes: bool) -> bool {
        // A bookmark from 0.1.0 does not list the watched columns, and that release left out no secrets.
        if has_hashes && self.scope.is_none() {
            self.watched = shape.watched_with_secrets(&poller.settings);
        }
        let watched = shape.watched_names();
        let before = std::mem::replace(&mut self.watched, watched.clone());
        if has_hashes && before != watched {
            self.earlier_watched.push(before);
            self.earlier_watched.retain(|earlier| *earlier != watched);
            self.number += 1;
        }

        let scope = RowScope::of(poller, shape);
        let Some(before) = self.scope.replace(scope.clone()).filter(|before| *before != scope) else {
            return false;
        };
        self.earlier_scopes.push(before);
        self.earlier_scopes.retain(|earlier| *earlier != scope);
        (self.number, self.withheld) = (self.number + 1, 0);
        true
    }

    /// Records how many deletes were withheld by a sweep that began after the latest edit. Returns whether a poll has
    /// withheld a delete that turned out to need no confirmation, and which another sweep must now find.
    pub(super) fn note_sweep(&mut self, withheld: u64) -> bool {
        self.earlier_watched.clear();
        if withheld == 0 {
            self.earlier_scopes.clear();
        }
        std::mem::replace(&mut self.withheld, withheld) > 0 && withheld == 0
    }

    /// Stops withholding deletes, if the edit that an operator confirmed last is still the latest edit.
    pub(super) fn confirm(&mut self, number: i64) {
        if number == self.number {
            (self.earlier_scopes, self.withheld) = (Vec::new(), 0);
        }
    }

    /// Returns whether a row may be missing only because it came from another table, or was shown to another role.
    pub(super) fn has_origin_changed(&self) -> bool {
        let is_elsewhere =
            |earlier: &RowScope| self.scope.as_ref().is_some_and(|now| now.origin != earlier.origin);
        self.earlier_scopes.iter().any(is_elsewhere)
    }

    /// Takes rows that count as deleted, and returns for each whether an edit may be the reason. That is so if the row
    /// might still be present under earlier settings.
    pub(super) async fn may_explain(
        &self,
        shape: &Shape,
        source: &mut Source<'_>,
        rows: &[&SourceRow],
    ) -> Result<Vec<bool>> {
        let mut explained = vec![self.has_origin_changed(); rows.len()];
        let Some(now) = self.scope.as_ref().filter(|_| explained.contains(&false)) else {
            return Ok(explained);
        };
        let places: Vec<_> = rows.iter().map(|row| shape.key_place(row)).collect();
        for earlier in &self.earlier_scopes {
            // The earlier filter may name a column that is gone by now. The look-up then fails, and rules no row out.
            let found =
                shape.table.look_up(source, &places, RowSelection::new(0, earlier.filter.as_deref())).await;
            let (matching, failing): (Vec<_>, Vec<_>) =
                found.map(|page| page.rows).unwrap_or_default().into_iter().partition(|row| row.matches);
            let mut failing: HashSet<_> = failing.iter().map(|row| &*row.place).collect();
            matching.iter().for_each(|row| _ = failing.remove(&*row.place));
            for (is_explained, row) in explained.iter_mut().zip(rows) {
                let was_marked = shape.is_marked_deleted(row) && earlier.soft_delete == now.soft_delete;
                *is_explained |= !was_marked && !failing.contains(shape.key_place(row));
            }
        }
        Ok(explained)
    }
}
