//! The config file. Its errors name the file, line and key, and never repeat a value, which may be a secret.
//!
//! Each kind of section is one struct that derives `Deserialize`, and its fields are the only list of its keys. A new
//! key is a field, of a type that [`fields`] allows, and a call of its setter. A new kind of section is a module like
//! [`retention`], a line in [`GROUPS`], and a loop in [`Wiring::read`].

mod alerts;
mod columns;
mod credentials;
mod delay;
mod destinations;
mod fields;
mod file;
mod inbound;
mod json;
mod keys;
mod outline;
mod places;
mod pollers;
mod preview;
mod projections;
mod read_error;
mod reader;
mod reducers;
mod retention;
mod schedules;
mod section;
mod settings;
mod shapes;
mod sinks;
mod strings;
mod timers;
mod upcasts;
mod values;
mod variables;
mod wiring;

use std::{fs, io::ErrorKind, net::SocketAddr, path::Path, time::Duration};

use ensue::Registration;
use file::File;
pub(crate) use file::TextMistake;
use keys::{Group, keys_of};
pub(crate) use outline::Outline;
pub(crate) use places::Places;
pub(crate) use preview::preview_text;
use section::Section;
use settings::{BuilderKeys, ServerKeys};
pub(crate) use values::{DatabaseKind, DatabaseUrl, address};
use wiring::Wiring;

use crate::Credentials;

/// What `init` writes.
pub(crate) const STARTER: &str = include_str!("starter.toml");

const GROUPS: &[Group] = &[
    retention::GROUP,
    destinations::GROUP,
    alerts::RECEIVERS,
    alerts::THRESHOLDS,
    inbound::GROUP,
    pollers::GROUP,
    timers::GROUP,
    schedules::GROUP,
    reducers::GROUP,
    projections::GROUP,
    upcasts::GROUP,
    sinks::GROUP,
    credentials::USERS,
    credentials::TOKENS,
];

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) database: Option<DatabaseUrl>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) inbound_listen: Option<SocketAddr>,
    /// The path prefix, like `/ops/ensue`. It is empty if the file sets none.
    pub(crate) prefix: String,
    /// The users and tokens, or `None` if the file has neither.
    pub(crate) credentials: Option<Credentials>,
    pub(crate) session_lifetime: Option<Duration>,
    pub(crate) open_loopback: Option<bool>,
    pub(crate) wiring: Wiring,
    pub(crate) places: Places,
    pub(crate) outline: Outline,
}

impl Config {
    /// Reads the config, or returns `None` if there is no such file.
    ///
    /// A `database` that is not needed may name a variable that is not set. So may a section that the command does not
    /// register, which is then left out.
    pub(crate) fn read(
        path: &Path,
        needs_database: bool,
        registration: &Registration,
    ) -> Result<Option<Self>, String> {
        let name = path.display().to_string();
        match fs::read_to_string(path) {
            Ok(text) => {
                let file = File { name, text };
                Self::parse(&file, needs_database, registration)
                    .map(Some)
                    .map_err(|mistake| file.describe(&mistake))
            }
            Err(error) => match error.kind() {
                ErrorKind::NotFound => Ok(None),
                ErrorKind::InvalidData => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
                _ => Err(format!("cannot read {name}: {error}")),
            },
        }
    }

    fn parse(file: &File, needs_database: bool, registration: &Registration) -> Result<Self, TextMistake> {
        let mut table = file.parse(&all_keys())?;
        let outline = Outline::of(&table);
        if !needs_database {
            table.remove("database");
        }

        let top = Section::top(file, &table).with_only(&top_keys())?;
        let keys: ServerKeys = top.read()?;
        let credentials =
            if registration.is_whole() { credentials::credentials(&top, keys.open_loopback)? } else { None };
        let mut places = Places::new(file);
        Ok(Self {
            database: keys.database.0,
            listen: keys.listen.0,
            inbound_listen: keys.inbound_listen.0,
            prefix: keys.prefix.0.map(|prefix| prefix.0).unwrap_or_default(),
            credentials,
            session_lifetime: keys.session_lifetime.0.map(|lifetime| lifetime.0),
            open_loopback: keys.open_loopback,
            wiring: Wiring::read(&top, registration, &mut places)?,
            places,
            outline,
        })
    }
}

fn top_keys() -> Vec<&'static str> {
    let mut keys = [keys_of::<ServerKeys>(), keys_of::<BuilderKeys>()].concat();
    keys.extend(GROUPS.iter().map(|group| group.name).chain([alerts::ALERTING]));
    keys
}

/// The keys of every kind of section, which a syntax error may safely repeat.
fn all_keys() -> Vec<&'static str> {
    let mut keys = top_keys();
    keys.extend(GROUPS.iter().flat_map(|group| (group.keys)()).chain(projections::rule_keys()).copied());
    keys.extend(alerts::alerting_keys());
    keys
}

/// Calls a setter for each value that is there, so that the defaults stay the library's.
trait Maybe: Sized {
    fn maybe<T>(self, values: impl IntoIterator<Item = T>, set: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl<T> Maybe for T {}
