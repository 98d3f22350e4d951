//! Pollers: they turn a table's changes into events.

mod actions;
mod advice;
mod arrivals;
mod baseline;
mod bookmark;
mod changes;
mod comparison;
mod edits;
mod feature;
mod outbox;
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
mod twins;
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
    names::{DEFAULT_SEQUENCE, check_text},
    runtime::Program,
    template::{Language, Template},
};
pub use changes::RowChange;
pub(crate) use feature::Pollers;

const MAX_BATCH: u32 = 10_000;
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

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
    /// Unset, it is [`Deletes::Sweep`].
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

/// How a poller learns of deleted rows. Unless it is `None`, a sweep also finds the rows that are gone.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletes {
    /// It publishes no deletes. A sweep forgets the rows that are gone.
    None,
    /// By the sweep alone. This is the default.
    Sweep,
    /// At the next poll, from a table that triggers fill. The `check` command prints their SQL.
    Trigger,
    /// At the next poll, when this column is no longer NULL, false, 0, empty or the zero date.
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
    /// A poller of the table with the same name, by its column `updated_at`.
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

    /// Reads from the database at this URL, in place of Ensue's own: `postgres://`, `sqlite://`, or `mysql://`
    /// with the feature `mysql`. It needs only the right to read.
    pub fn source(self, url: impl Into<String>) -> Self {
        Self { source: Some(url.into().into()), ..self }
    }

    /// The table or view to read. Except on SQLite, it may be `schema.table`.
    pub fn table(self, table: impl Into<String>) -> Self {
        Self { table: table.into(), ..self }
    }

    /// Takes the table as an outbox, whose rows are events with a `type`, `stream`, `id` and `data`. Each row is
    /// published and then deleted, so the source needs that right too. The `check` command prints the table's SQL.
    pub fn outbox(self, is_outbox: bool) -> Self {
        Self { is_outbox, ..self }
    }

    /// The column that says when a row last changed.
    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: column.into(), ..self }
    }

    /// The column to go by where that one is NULL, such as `created_at`.
    pub fn fallback(self, column: impl Into<String>) -> Self {
        Self { fallback: Some(column.into()), ..self }
    }

    /// The zone of timestamps that have none, such as `Europe/Berlin`. By default polls cover both UTC and the
    /// database's own zone.
    pub fn zone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// The columns that tell rows apart, in place of the primary key. Rows that share them make no event.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// The columns to send. The default is all but those whose name marks a secret, such as `password_digest`.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// The columns whose changes make an event. The default is all that are sent, but the timestamp.
    pub fn watch(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { watch: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// A condition in the source's own SQL, such as `status <> 'draft'`. A row that stops meeting it counts as
    /// deleted. It goes into the query as it is, so never build it from users' input.
    ///
    /// The deletes that an edit of it causes wait for [`confirm_deletes`](crate::Operator::confirm_deletes).
    pub fn filter(self, sql: impl Into<String>) -> Self {
        Self { filter: Some(sql.into()), ..self }
    }

    /// Has it read only the rows that PostgreSQL's row-level security shows its role. A row that a policy comes to
    /// hide then counts as deleted. By default a table whose policies apply to that role is an error.
    pub fn row_security(self, row_security: bool) -> Self {
        Self { row_security, ..self }
    }

    /// How it learns that a row is gone. It then publishes `<name>.deleted`, with the row's key as data.
    pub fn deletes(self, deletes: Deletes) -> Self {
        Self { deletes: Some(deletes), ..self }
    }

    /// The type of a change's event, in place of `<name>.changed`.
    pub fn changed_type(self, event_type: impl Into<String>) -> Self {
        Self { changed_type: event_type.into(), ..self }
    }

    /// The type of a delete's event, in place of `<name>.deleted`.
    pub fn deleted_type(self, event_type: impl Into<String>) -> Self {
        Self { deleted_type: event_type.into(), ..self }
    }

    /// A template for the stream, such as `order-{{ data.order_id }}`. A delete goes to its row's last stream.
    pub fn stream(self, template: impl Into<String>) -> Self {
        Self { stream: Some(template.into()), ..self }
    }

    /// Makes each change into any number of events of your own. One with no stream gets the row's.
    pub fn map(
        self,
        events: impl Fn(&RowChange) -> Result<Vec<NewEvent>, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { map: Some(Arc::new(events)), ..self }
    }

    /// The pause between polls. The default is a second.
    pub fn every(self, every: Duration) -> Self {
        Self { every: every.min(LONGEST), ..self }
    }

    /// How far back a poll looks again, for transactions that committed late. The default is 5 seconds.
    pub fn overlap(self, overlap: Duration) -> Self {
        Self { overlap: overlap.min(LONGEST), ..self }
    }

    /// The pause between sweeps. The default is an hour. With `None`, it sweeps only when asked to.
    pub fn sweep(self, every: impl Into<Option<Duration>>) -> Self {
        Self { sweep: every.into().map(|every| every.min(LONGEST)), ..self }
    }

    /// The most rows between two commits. The default is 1,000.
    pub fn batch_size(self, rows: u32) -> Self {
        Self { batch: rows, ..self }
    }

    /// Whether the rows that are there at first make events. By default they do.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    pub(crate) fn add_to(self, program: &mut Program) -> Result<()> {
        let name = self.name.clone();
        let poller = self.checked().map_err(|mistake| mistake.into_error(Kind::Poller, &name))?;
        program.feature_mut::<Pollers>().0.push(poller);
        Ok(())
    }

    fn checked(self) -> Result<CompiledPoller, Mistake> {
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
        let zone = self.zone.as_ref().map(|name| {
            name.parse().map_err(|_| format!("`{name}` is not a zone; name one like Europe/Berlin"))
        });
        let zone = zone.transpose().map_err(|cause| Mistake::new("zone", cause))?;
        let stream = self.stream.as_deref().map(|source| Template::new(source, Language::Text)).transpose();
        let stream = stream.map_err(|cause| {
            Mistake::new("stream", format!("its stream is not a valid template: {cause}"))
        })?;
        Ok(CompiledPoller { settings: self, address, zone, stream })
    }
}
