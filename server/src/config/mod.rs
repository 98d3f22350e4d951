//! The config file. Its errors name the file, line and key, and never repeat a value, which may be a secret.

mod credentials;
mod messaging;
mod places;
mod pollers;
mod reducers;
mod section;
mod values;

use std::{fs, io::ErrorKind, net::SocketAddr, path::Path, time::Duration};

use ensue::{Builder, Database, Destination, Inbound, Poller, Registration, RemoteReducer, Retention};
pub(crate) use places::Places;
use section::{File, Section};
pub(crate) use values::{DatabaseKind, DatabaseUrl, address};

use crate::Credentials;

/// What `init` writes.
pub(crate) const STARTER: &str = include_str!("starter.toml");

const KEYS: &[&str] = &[
    "database",
    "listen",
    "inbound_listen",
    "prefix",
    "session_lifetime",
    "open_loopback",
    "migrate",
    "source",
    "lease",
    "drain_timeout",
    "unwanted_after",
    "max_event_size",
    "retention",
    "destinations",
    "inbound",
    "pollers",
    "reducers",
    "sinks",
    "users",
    "tokens",
];

const RETENTION_KEYS: &[&str] = &["keep", "despite_reducers"];

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) database: Option<DatabaseUrl>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) inbound_listen: Option<SocketAddr>,
    /// Like `/ops/ensue`, or empty.
    pub(crate) prefix: String,
    /// `None` if the file has no user and no token.
    pub(crate) credentials: Option<Credentials>,
    pub(crate) session_lifetime: Option<Duration>,
    pub(crate) open_loopback: Option<bool>,
    pub(crate) wiring: Wiring,
    pub(crate) places: Places,
}

/// What the file adds to a program's builder.
#[derive(Default)]
pub(crate) struct Wiring {
    pub(crate) migrate: Option<bool>,
    source: Option<String>,
    lease: Option<Duration>,
    drain_timeout: Option<Duration>,
    unwanted_after: Option<Duration>,
    max_event_size: Option<usize>,
    retentions: Vec<Retention>,
    destinations: Vec<Destination>,
    inbound: Vec<Inbound>,
    pollers: Vec<Poller>,
    reducers: Vec<RemoteReducer>,
    /// With the reducer that each mirrors.
    sinks: Vec<(String, reducers::AnySink)>,
}

impl Config {
    /// `None` if there is no such file. A `database` that is not needed may name a variable that is not set.
    /// So may a section that the command does not register, which is then left out.
    pub(crate) fn read(
        path: &Path,
        needs_database: bool,
        registration: &Registration,
    ) -> Result<Option<Self>, String> {
        let name = path.display().to_string();
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&File { name, text }, needs_database, registration).map(Some),
            Err(error) => match error.kind() {
                ErrorKind::NotFound => Ok(None),
                ErrorKind::InvalidData => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
                _ => Err(format!("cannot read {name}: {error}")),
            },
        }
    }

    fn parse(file: &File, needs_database: bool, registration: &Registration) -> Result<Self, String> {
        let known = [
            KEYS,
            RETENTION_KEYS,
            messaging::DESTINATION_KEYS,
            pollers::POLLER_KEYS,
            reducers::REDUCER_KEYS,
            reducers::SINK_KEYS,
            messaging::INBOUND_KEYS,
            credentials::USER_KEYS,
            credentials::TOKEN_KEYS,
        ];
        let table = file.parse(&known.concat())?;
        let top = Section::top(file, &table, KEYS)?;
        let mut config = Self {
            database: if needs_database { top.parsed("database", str::parse)? } else { None },
            listen: top.parsed("listen", address)?,
            inbound_listen: top.parsed("inbound_listen", address)?,
            prefix: top.parsed("prefix", values::prefix)?.unwrap_or_default(),
            credentials: if registration.is_whole() { credentials::credentials(&top)? } else { None },
            session_lifetime: top.parsed("session_lifetime", credentials::lifetime)?,
            open_loopback: top.flag("open_loopback")?,
            wiring: Wiring {
                migrate: top.flag("migrate")?,
                source: top.text("source")?,
                lease: top.parsed("lease", values::duration)?,
                drain_timeout: top.parsed("drain_timeout", values::duration)?,
                unwanted_after: top.parsed("unwanted_after", values::duration)?,
                max_event_size: top.parsed("max_event_size", values::size)?,
                ..Wiring::default()
            },
            ..Self::default()
        };
        config
            .places
            .add_settings(&top, ["source", "lease", "drain_timeout", "unwanted_after", "max_event_size"]);
        let is_needed =
            |(name, section): &(&str, Section)| registration.covers(name) || section.has_its_variables();
        for (sequence, section) in top.entries("retention", RETENTION_KEYS)? {
            let keep =
                section.parsed("keep", values::keep)?.ok_or_else(|| section.missing("keep", r#""90d""#))?;
            let despite_reducers = section.flag("despite_reducers")?;
            config
                .wiring
                .retentions
                .push(Retention::new(sequence, keep).maybe(despite_reducers, Retention::despite_reducers));
            config.places.add_entry("retention", sequence, &section);
        }
        for (name, section) in
            top.entries("destinations", messaging::DESTINATION_KEYS)?.into_iter().filter(is_needed)
        {
            config.wiring.destinations.push(messaging::destination(name, &section)?);
            config.places.add_entry("destination", name, &section);
        }
        for (name, section) in top.entries("inbound", messaging::INBOUND_KEYS)?.into_iter().filter(is_needed)
        {
            config.wiring.inbound.push(messaging::inbound(name, &section)?);
            config.places.add_entry("inbound", name, &section);
        }
        for (name, section) in top.entries("pollers", pollers::POLLER_KEYS)?.into_iter().filter(is_needed) {
            config.wiring.pollers.push(pollers::poller(name, &section)?);
            config.places.add_entry("poller", name, &section);
        }
        let (reducers, left_out): (Vec<_>, Vec<_>) = top
            .repeatable_entries("reducers", reducers::REDUCER_KEYS)?
            .into_iter()
            .partition(|reducer| *registration == Registration::Print || is_needed(reducer));
        for (name, section) in reducers {
            let reducer = reducers::reducer(name, &section)?;
            config.wiring.reducers.push(reducer.maybe(section.variables("url"), RemoteReducer::redact));
            config.places.add_entry("reducer", name, &section);
        }
        for (reducer, section) in top.repeatable_entries("sinks", reducers::SINK_KEYS)? {
            let has_all = section.has_its_variables() && left_out.iter().all(|(name, _)| *name != reducer);
            if !has_all && !registration.is_whole() && *registration != Registration::Missing {
                continue;
            }
            let sink = reducers::sink(reducer, &section)?;
            config.places.add_entry("sink", &sink.target(), &section);
            config.wiring.sinks.push((reducer.to_owned(), sink));
        }
        Ok(config)
    }
}

impl Wiring {
    /// Entries are added to the program's own, and settings win over the program's.
    pub(crate) fn add_to<DB: Database>(self, builder: Builder<DB>) -> Builder<DB> {
        builder
            .maybe(self.destinations, Builder::destination)
            .maybe(self.inbound, Builder::inbound)
            .maybe(self.pollers, Builder::poller)
            .maybe(self.reducers, Builder::remote_reducer)
            .maybe(self.sinks, |builder, (reducer, sink)| sink.add_to(builder, reducer))
            .maybe(self.retentions, Builder::retention)
            .maybe(self.max_event_size, Builder::max_event_size)
            .maybe(self.migrate, Builder::migrate)
            .maybe(self.source, Builder::source)
            .maybe(self.lease, Builder::lease)
            .maybe(self.drain_timeout, Builder::drain_timeout)
            .maybe(self.unwanted_after, Builder::unwanted_after)
    }
}

/// Calls a setter for each value that is there, so that the defaults stay the library's.
trait Maybe: Sized {
    fn maybe<T>(self, values: impl IntoIterator<Item = T>, set: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl<T> Maybe for T {}
