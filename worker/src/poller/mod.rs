//! Pollers, which publish an event for each row of a table that has changed. This file has the public builder.
//!
//! A poller stores a hash of each row that it has published, so reading a row twice makes no second event. That lets it
//! read a table in several ways that overlap:
//!
//! - A **poll** (`poll.rs`) reads the rows with a recent timestamp, and is either a look-back or a quick poll.
//! - A **look-back** reads every row that is stamped since the cursor, `Bookmark::settled`, and is the only reading
//!   that moves the cursor forward. It also covers the rows of a slow transaction that has just ended
//!   (`transactions.rs`), and those that reach a replica late (`arrivals.rs`).
//! - A **quick poll** reads only the newest rows, so that they need not wait while a look-back is under way, or while
//!   the next one is put off because the last was costly.
//! - A **sweep** (`sweep.rs`) reads the whole table in key order, and then looks up each stored key. It finds what no
//!   timestamp shows, such as deletes. A poller's first reading of its table is a sweep.
//! - The **baseline** (`baseline.rs`) is that first sweep, for a poller that starts from now. It stores hashes and
//!   publishes nothing, and polls wait until it has ended.
//!
//! One task (`reader.rs`) takes turns between these readings, a page at a time. `comparison.rs` compares each page with
//! the stored hashes, and `changes.rs` makes the events. The events, the hashes and the poller's progress
//! (`bookmark.rs`) then commit together. The poller of an outbox table (`outbox.rs`) needs neither polls nor sweeps,
//! because it deletes each row that it has published. All SQL for the table's own database is in `source/`.
//!
//! Three more words recur. A **stamp** is a row's timestamp. A row's **place** is the text that the source finds the
//! row by, whereas its **key** is the text that names its stream and its stored hash. The **trigger table** is
//! `<table>_ensue_deleted`, in which the triggers of [`Deletes::Trigger`] note each key that may be gone.

mod actions;
mod advice;
mod arrivals;
mod baseline;
mod bookmark;
mod changes;
mod comparison;
mod duplicate_keys;
mod edits;
mod erasure;
mod feature;
mod outbox;
mod planning;
mod poll;
pub(crate) mod queries;
mod reader;
mod secrets;
mod shape;
mod source;
mod stamps;
mod status;
mod sweep;
mod transactions;
mod window;
mod wiring;

use std::{sync::Arc, time::Duration};

use chrono_tz::Tz;
use ensue_model::Kind;
use secrecy::SecretString;

use self::source::Address;
use crate::{
    Failure, NewEvent, Result, Start,
    error::Mistake,
    names::{DEFAULT_SEQUENCE, check_text, find_zone},
    runtime::ProgramCode,
    template::{Language, Template},
};
pub use changes::RowChange;
pub(crate) use feature::Pollers;

const MAX_BATCH: u32 = 10_000;
/// Longer pauses and overlaps are cut to this, so that adding one to a time cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

type Map = Arc<dyn Fn(&RowChange) -> Result<Vec<NewEvent>, Failure> + Send + Sync>;

/// Watches a table by its timestamp column, and sweeps it now and then for what no timestamp shows.
///
/// For each row that is new, or whose watched columns have changed, it publishes `<name>.changed` on the
/// stream `<name>-<key>`, with the row as data. For a row that is gone it publishes `<name>.deleted`.
///
/// ```
/// # use ensue::Poller;
/// let products = Poller::new("products").watch(["name", "price"]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Poller {
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) sequence: String,
    source: Option<SecretString>,
    pub(crate) is_outbox: bool,
    column: String,
    fallback: Option<String>,
    zone: Option<String>,
    key: Vec<String>,
    columns: Vec<String>,
    watch: Vec<String>,
    filter: Option<String>,
    row_security: bool,
    /// `None` stands for the default, [`Deletes::Sweep`].
    deletes: Option<Deletes>,
    changed_type: String,
    deleted_type: String,
    stream: Option<String>,
    map: Option<Map>,
    every: Duration,
    overlap: Duration,
    sweep: Option<Duration>,
    batch: u32,
    start: Start,
}

/// How a poller learns of deleted rows. With any choice but `None`, a sweep also publishes the rows that are gone as
/// deletes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletes {
    /// The poller publishes no deletes. A sweep forgets the rows that are gone.
    None,
    /// Only sweeps find deletes. This is the default.
    Sweep,
    /// The next poll finds a delete, in a table that triggers fill. The `check` command prints the triggers' SQL.
    Trigger,
    /// The next poll takes a row as deleted once this column is no longer NULL, false, 0, empty or the zero date.
    Soft(String),
}

/// A poller whose settings have been checked.
pub(crate) struct CompiledPoller {
    pub(crate) settings: Poller,
    address: Address,
    zone: Option<Tz>,
    stream: Option<Template>,
}

impl Poller {
    /// Creates a poller that reads the table with the same name, by its column `updated_at`.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            table: name.clone(),
            sequence: DEFAULT_SEQUENCE.to_owned(),
            source: None,
            is_outbox: false,
            column: "updated_at".to_owned(),
            fallback: None,
            zone: None,
            key: Vec::new(),
            columns: Vec::new(),
            watch: Vec::new(),
            filter: None,
            row_security: false,
            deletes: None,
            changed_type: format!("{name}.changed"),
            deleted_type: format!("{name}.deleted"),
            stream: None,
            map: None,
            every: Duration::from_secs(1),
            overlap: Duration::from_secs(5),
            sweep: Some(Duration::from_secs(3600)),
            batch: 1000,
            start: Start::Beginning,
            name,
        }
    }

    /// Reads from the database at this URL, in place of Ensue's own: `postgres://`, `sqlite://`, or `mysql://` with the
    /// feature `mysql`. The poller needs only the right to read.
    pub fn source(self, url: impl Into<String>) -> Self {
        Self { source: Some(url.into().into()), ..self }
    }

    /// Sets the table or view to read. Except on SQLite, the name may be `schema.table`.
    pub fn table(self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self }
    }

    /// Treats the table as an outbox, whose rows are events with a `type`, `stream`, `id` and `data`. Each row is
    /// published and then deleted, so the poller also needs the right to delete. The `check` command prints the table's
    /// SQL.
    pub fn outbox(self, is_outbox: bool) -> Self {
        Self { is_outbox, ..self }
    }

    /// Sets the timestamp column, which says when a row last changed. The default is `updated_at`.
    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: column.into(), ..self }
    }

    /// Sets the column to use for rows whose timestamp column is NULL, such as `created_at`.
    pub fn fallback(self, column: impl Into<String>) -> Self {
        Self { fallback: Some(column.into()), ..self }
    }

    /// Sets the time zone of timestamps that are stored without one, such as `Europe/Berlin`. By default polls cover
    /// both UTC and the database's own zone.
    pub fn zone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// Sets the columns that identify a row, in place of the primary key. Rows that share a key make no event.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the columns to send. The default is all but those whose name marks a secret, such as `password_digest`.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the columns whose changes make an event. The default is all that are sent, except the timestamp column.
    pub fn watch(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { watch: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets a condition that rows must meet, in the source's own SQL, such as `status <> 'draft'`. A row that stops
    /// meeting the condition counts as deleted. The text goes into the query as it is, so never build it from users'
    /// input.
    ///
    /// If you edit the filter, the deletes that this causes wait for
    /// [`confirm_deletes`](crate::Operator::confirm_deletes).
    pub fn filter(self, sql: impl Into<String>) -> Self {
        Self { filter: Some(sql.into()), ..self }
    }

    /// Reads only the rows that PostgreSQL's row-level security shows to the poller's role. A row that a policy starts
    /// to hide then counts as deleted. By default, it is an error if the table's policies apply to that role.
    pub fn row_security(self, row_security: bool) -> Self {
        Self { row_security, ..self }
    }

    /// Sets how the poller learns that a row is gone. It then publishes `<name>.deleted`, with the row's key as data.
    pub fn deletes(self, deletes: Deletes) -> Self {
        Self { deletes: Some(deletes), ..self }
    }

    /// Sets the type of a change's event, in place of `<name>.changed`.
    pub fn changed_type(self, event_type: impl Into<String>) -> Self {
        Self { changed_type: event_type.into(), ..self }
    }

    /// Sets the type of a delete's event, in place of `<name>.deleted`.
    pub fn deleted_type(self, event_type: impl Into<String>) -> Self {
        Self { deleted_type: event_type.into(), ..self }
    }

    /// Sets a template for the stream, such as `order-{{ data.order_id }}`. A delete goes to the stream of the row's
    /// last event.
    pub fn stream(self, template: impl Into<String>) -> Self {
        Self { stream: Some(template.into()), ..self }
    }

    /// Turns each change into any number of events of your own. An event with no stream gets the row's stream.
    pub fn map(
        self,
        events: impl Fn(&RowChange) -> Result<Vec<NewEvent>, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { map: Some(Arc::new(events)), ..self }
    }

    /// Sets the pause between polls. The default is a second.
    pub fn every(self, every: Duration) -> Self {
        Self { every: every.min(MAX_DURATION), ..self }
    }

    /// Sets how far back a poll reads again, to find transactions that committed late. The default is 5 seconds.
    pub fn overlap(self, overlap: Duration) -> Self {
        Self { overlap: overlap.min(MAX_DURATION), ..self }
    }

    /// Sets the pause between sweeps. The default is an hour. With `None`, the poller sweeps only when asked to, after
    /// its first reading of the table.
    pub fn sweep(self, every: impl Into<Option<Duration>>) -> Self {
        Self { sweep: every.into().map(|every| every.min(MAX_DURATION)), ..self }
    }

    /// Sets the most rows between two commits. The default is 1,000.
    pub fn batch_size(self, rows: u32) -> Self {
        Self { batch: rows, ..self }
    }

    /// Sets whether the rows that are already in the table make events. By default they do.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let name = self.name.clone();
        let poller = self.compile().map_err(|mistake| mistake.into_error(Kind::Poller, &name))?;
        program.feature_mut::<Pollers>().0.push(poller);
        Ok(())
    }

    fn compile(self) -> Result<CompiledPoller, Mistake> {
        check_text("the table's name", &self.table).map_err(|cause| Mistake::new("table", cause))?;
        check_text("its type", &self.changed_type).map_err(|cause| Mistake::new("type", cause))?;
        check_text("its deleted type", &self.deleted_type)
            .map_err(|cause| Mistake::new("deleted_type", cause))?;
        let shapes_rows = [&self.columns, &self.watch].iter().any(|list| !list.is_empty())
            || self.deletes.as_ref().is_some_and(|deletes| *deletes != Deletes::None)
            || self.filter.is_some()
            || self.stream.is_some()
            || self.map.is_some();
        if !(1..=MAX_BATCH).contains(&self.batch) {
            return Err(Mistake::new(
                "batch",
                format!("its batch size must be 1 to {MAX_BATCH}, not {}", self.batch),
            ));
        } else if self.every.is_zero() || self.sweep.is_some_and(|pause| pause.is_zero()) {
            let setting = if self.every.is_zero() { "every" } else { "sweep" };
            return Err(Mistake::new(setting, format!("`{setting}` is zero; give it a pause")));
        } else if self.is_outbox && self.source.is_none() {
            let cause = "an outbox is for another database; give it a source, or publish by SQL";
            return Err(Mistake::new("outbox", cause));
        } else if self.is_outbox && (shapes_rows || self.start == Start::Now) {
            let cause = "an outbox publishes all of its rows as they are; remove the options that choose or shape them";
            return Err(Mistake::new("outbox", cause));
        }
        let address =
            self.source.as_ref().map_or(Ok(Address::OWN), |url| Address::parse(url, self.is_outbox));
        let mut address = address.map_err(|cause| Mistake::new("source", cause))?;
        address.row_security = self.row_security;
        let zone =
            self.zone.as_deref().map(find_zone).transpose().map_err(|cause| Mistake::new("zone", cause))?;
        let stream = self.stream.as_deref().map(|source| Template::new(source, Language::Text)).transpose();
        let stream = stream.map_err(|cause| {
            Mistake::new("stream", format!("its stream is not a valid template: {cause}"))
        })?;
        Ok(CompiledPoller { settings: self, address, zone, stream })
    }
}
