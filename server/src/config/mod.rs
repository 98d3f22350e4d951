//! The config file. Its errors name the file, line and key, and never repeat a value, which may be a secret.

mod entries;
mod places;
mod reducers;
mod section;
mod values;

use std::{fs, io::ErrorKind, net::SocketAddr, path::Path, time::Duration};

use ensue::{Builder, Database, Destination, Poller, RemoteReducer};
pub(crate) use places::Places;
use section::{File, Section};
pub(crate) use values::{DatabaseKind, DatabaseUrl, listen_address};

/// What `init` writes.
pub(crate) const STARTER: &str = include_str!("starter.toml");

const KEYS: &[&str] = &[
    "database",
    "listen",
    "migrate",
    "source",
    "lease",
    "drain_timeout",
    "destinations",
    "pollers",
    "reducers",
    "sinks",
];

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) database: Option<DatabaseUrl>,
    pub(crate) listen: Option<SocketAddr>,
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
    destinations: Vec<Destination>,
    pollers: Vec<Poller>,
    reducers: Vec<RemoteReducer>,
    /// With the reducer that each mirrors.
    sinks: Vec<(String, reducers::AnySink)>,
}

impl Config {
    /// `None` if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, String> {
        let name = path.display().to_string();
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&File { name, text }).map(Some),
            Err(error) => match error.kind() {
                ErrorKind::NotFound => Ok(None),
                ErrorKind::InvalidData => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
                _ => Err(format!("cannot read {name}: {error}")),
            },
        }
    }

    fn parse(file: &File) -> Result<Self, String> {
        let known = [
            KEYS,
            entries::DESTINATION_KEYS,
            entries::POLLER_KEYS,
            reducers::REDUCER_KEYS,
            reducers::SINK_KEYS,
        ];
        let table = file.parse(&known.concat())?;
        let top = Section::top(file, &table, KEYS)?;
        let mut config = Self {
            database: top.parsed("database", str::parse)?,
            listen: top.parsed("listen", listen_address)?,
            wiring: Wiring {
                migrate: top.flag("migrate")?,
                source: top.text("source")?,
                lease: top.parsed("lease", values::duration)?,
                drain_timeout: top.parsed("drain_timeout", values::duration)?,
                ..Wiring::default()
            },
            ..Self::default()
        };
        config.places.add_settings(&top, ["source", "lease", "drain_timeout"]);
        for (name, section) in top.entries("destinations", entries::DESTINATION_KEYS)? {
            config.wiring.destinations.push(entries::destination(name, &section)?);
            config.places.add_entry("destination", name, &section);
        }
        for (name, section) in top.entries("pollers", entries::POLLER_KEYS)? {
            config.wiring.pollers.push(entries::poller(name, &section)?);
            config.places.add_entry("poller", name, &section);
        }
        for (name, section) in top.repeatable_entries("reducers", reducers::REDUCER_KEYS)? {
            config.wiring.reducers.push(reducers::reducer(name, &section)?);
            config.places.add_entry("reducer", name, &section);
        }
        for (reducer, section) in top.repeatable_entries("sinks", reducers::SINK_KEYS)? {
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
        let builder = self.destinations.into_iter().fold(builder, Builder::destination);
        let builder = self.pollers.into_iter().fold(builder, Builder::poller);
        let builder = self.reducers.into_iter().fold(builder, Builder::remote_reducer);
        let builder =
            self.sinks.into_iter().fold(builder, |builder, (reducer, sink)| sink.add_to(builder, reducer));
        builder
            .maybe(self.migrate, Builder::migrate)
            .maybe(self.source, Builder::source)
            .maybe(self.lease, Builder::lease)
            .maybe(self.drain_timeout, Builder::drain_timeout)
    }
}

/// Calls a setter only for a key that is there, so that the defaults stay the library's.
trait Maybe: Sized {
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> Maybe for T {}
