//! The settings that reducers in Rust, remote reducers and projections have in common.

use std::sync::Arc;

use ensue_model::Kind;

use super::{
    Index, ReducerCode, column::TypedColumn, fold::Fold, misfits::VersionColumns, snapshot::SnapshotType,
};
use crate::{
    Error, Result, Start,
    error::Mistake,
    filter::Filter,
    key::{self, KeyFn},
    runtime::{Observer, Options},
};

pub(super) const MAX_BATCH: u32 = 5000;

pub(super) struct ReducerSettings {
    pub(super) name: String,
    pub(super) version: u32,
    pub(super) hot_at_first: bool,
    pub(super) key: Option<KeyFn>,
    /// The fields that `key` reads, if it was made from fields and not from a function.
    pub(super) key_fields: Option<Vec<String>>,
    pub(super) skip_missing_key: bool,
    pub(super) batch: u32,
    pub(super) replay_rate: Option<u32>,
    pub(super) keep_retired: u32,
    pub(super) auto_swap: bool,
    pub(super) indexes: Vec<Index>,
    pub(super) columns: Vec<TypedColumn>,
    pub(super) snapshot_type: Option<SnapshotType>,
    pub(super) options: Options,
}

impl ReducerSettings {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            version: 1,
            hot_at_first: false,
            key: None,
            key_fields: None,
            skip_missing_key: false,
            batch: 1000,
            replay_rate: None,
            keep_retired: 1,
            auto_swap: false,
            indexes: Vec::new(),
            columns: Vec::new(),
            snapshot_type: None,
            // A reducer has one runner on one lane, because each batch builds on the models of the batch before.
            options: Options { start: Start::Beginning, concurrency: 1, ..Options::default() },
        }
    }

    /// Rebuilds `key` from `key_fields` and `skip_missing_key`. Both setters call this, so that they work in either
    /// order.
    pub(super) fn remake_key(&mut self) {
        if let Some(fields) = self.key_fields.clone() {
            self.key = if self.skip_missing_key {
                key::from_fields(fields)
            } else {
                key::from_required_fields(fields)
            };
        }
    }

    /// Checks the settings, and builds the observer and its work. If the filter has no event types, the error includes
    /// `remedy`, which says how to give this kind of reducer some.
    pub(super) fn compile(
        self,
        filter: Filter,
        remedy: &str,
        fold: Arc<dyn Fold>,
        by_stream: bool,
    ) -> Result<Observer> {
        self.check()
            .and_then(|()| filter.require_events(remedy))
            .map_err(|mistake| self.wiring_error(mistake))?;
        let Self { version, hot_at_first, batch, replay_rate, keep_retired, auto_swap, .. } = self;
        let (indexes, columns) = TypedColumn::claim_indexes(&self.columns, &self.indexes);
        let columns = Arc::new(VersionColumns::new(columns));
        let code = Arc::new(ReducerCode {
            fold,
            by_stream,
            hot_at_first,
            replay_rate,
            keep_retired,
            auto_swap,
            indexes,
            columns,
            snapshot_type: self.snapshot_type,
        });
        let observer = Observer::new(Kind::Reducer, &self.name, filter, self.options.clone(), code)
            .map_err(|mistake| self.wiring_error(mistake))?;
        Ok(Observer { version, batch: batch as usize, ..observer })
    }

    pub(super) fn wiring_error(&self, mistake: Mistake) -> Error {
        mistake.in_version(self.version).into_error(Kind::Reducer, &self.name)
    }

    fn check(&self) -> Result<(), Mistake> {
        if !(1..=MAX_BATCH).contains(&self.batch) {
            Err(Mistake::new("batch", format!("its batch size must be 1 to {MAX_BATCH}, not {}", self.batch)))
        } else if self.replay_rate == Some(0) {
            Err(Mistake::new("replay_rate", "at a replay rate of 0, a replay would never end"))
        } else {
            TypedColumn::check_all(&self.columns)?;
            self.indexes.iter().try_for_each(Index::check_name)
        }
    }
}

/// Defines the setters that `Reducer` and `RemoteReducer` share, for a builder with a `settings` field.
macro_rules! reducer_settings {
    () => {
        /// Stores models under this key in place of the stream, for every event type that has no key of its own.
        pub fn key<K: serde::Serialize>(
            mut self,
            key: impl Fn(&$crate::RecordedEvent) -> K + Send + Sync + 'static,
        ) -> Self {
            (self.settings.key, self.settings.key_fields) = (Some($crate::key::from_any(key)), None);
            self
        }

        /// Sets the [`key`](Self::key) to fields of the events' data, such as `customer` or `address.city`. Several
        /// fields make a composite key. An event that lacks one of them fails, and an event that has `null` there is
        /// skipped.
        pub fn key_fields(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.settings.key_fields = Some(fields.into_iter().map(Into::into).collect());
            self.settings.remake_key();
            self
        }

        /// With `true`, an event that lacks one of the [`key_fields`](Self::key_fields) is skipped, and does not fail.
        pub fn skip_missing_key(mut self, skip: bool) -> Self {
            self.settings.skip_missing_key = skip;
            self.settings.remake_key();
            self
        }

        /// Sets the version of the reducer's code. Raise it when the fold changes: a generation is updated only by the
        /// version that built it, and a program may register several versions. The default is 1.
        pub fn version(mut self, version: u32) -> Self {
            self.settings.version = version;
            self
        }

        /// Makes this version the hot one on a new database, in place of the highest.
        pub fn hot_at_first(mut self) -> Self {
            self.settings.hot_at_first = true;
            self
        }

        $crate::reducer::settings::shared_settings!();
    };
}

/// Defines the setters that projections have too.
macro_rules! shared_settings {
    () => {
        /// Follows this sequence in place of `main`.
        pub fn sequence(mut self, name: impl Into<String>) -> Self {
            self.settings.options.sequence = name.into();
            self
        }

        /// Adds a column to the reducer's view, which shows the models' field of the same name as this type. The column
        /// is NULL where the field is missing, or does not fit the type.
        pub fn column(self, name: impl Into<String>, column_type: $crate::ColumnType) -> Self {
            let name = name.into();
            self.column_from(name.clone(), name, column_type)
        }

        /// Adds a [`column`](Self::column) that shows a field of another name, such as `address.city`. The field `.`
        /// is the whole model.
        pub fn column_from(
            mut self,
            name: impl Into<String>,
            field: impl Into<String>,
            column_type: $crate::ColumnType,
        ) -> Self {
            let column = $crate::reducer::column::TypedColumn::new(name.into(), field.into(), column_type);
            self.settings.columns.push(column);
            self
        }

        /// Indexes the [`column`](Self::column) of this name. If there is none, it indexes a field of the models that
        /// holds text, such as `country` or `address.city`.
        pub fn index(self, field: impl Into<String>) -> Self {
            self.index_as(field.into(), $crate::reducer::IndexKind::Text)
        }

        /// Indexes a field that holds a number, or a decimal in a string, for comparing and sorting.
        pub fn index_number(self, field: impl Into<String>) -> Self {
            self.index_as(field.into(), $crate::reducer::IndexKind::Number)
        }

        /// Sets the most events that are folded between two commits. The default is 5,000, and 1,000 for a remote
        /// reducer.
        pub fn batch_size(mut self, events: u32) -> Self {
            self.settings.batch = events;
            self
        }

        /// Limits a replay to this many events a second. The default, `None`, is no limit.
        pub fn replay_rate(mut self, events_a_second: impl Into<Option<u32>>) -> Self {
            self.settings.replay_rate = events_a_second.into();
            self
        }

        /// Sets how many retired generations a swap keeps, for a rollback. The default is one.
        pub fn keep_retired(mut self, generations: u32) -> Self {
            self.settings.keep_retired = generations;
            self
        }

        /// With `true`, the replay that a change of rules or upcasts starts is swapped in when it has caught up, unless
        /// the swap needs consent. By default it waits for an operator.
        pub fn auto_swap(mut self, swap: bool) -> Self {
            self.settings.auto_swap = swap;
            self
        }

        fn index_as(mut self, field: String, kind: $crate::reducer::index::IndexKind) -> Self {
            self.settings.indexes.push($crate::reducer::index::Index { field, kind });
            self
        }
    };
}

pub(super) use reducer_settings;
pub(super) use shared_settings;
