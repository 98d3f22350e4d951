//! The `[reducers.*]` and `[sinks.*]` sections.

#[cfg(feature = "mongodb")]
use ensue::MongoSink;
use ensue::{Builder, Database, RemoteReducer, SequenceSink, Sink};

use super::{Maybe, section::Section, values::duration};

pub(super) const REDUCER_KEYS: &[&str] = &[
    "url",
    "events",
    "key",
    "skip_missing_key",
    "version",
    "hot_at_first",
    "secret",
    "ca",
    "timeout",
    "sequence",
    "batch",
    "replay_rate",
    "keep_retired",
    "indexes",
    "number_indexes",
];

pub(super) const SINK_KEYS: &[&str] = &["url", "collection", "sequence"];

pub(super) enum AnySink {
    Sequence(SequenceSink),
    #[cfg(feature = "mongodb")]
    Mongo(MongoSink),
}

pub(super) fn reducer(name: &str, section: &Section) -> Result<RemoteReducer, String> {
    let (url, events) = section.url_and_events()?;
    Ok(RemoteReducer::new(name, url)
        .events(events)
        .maybe(section.list("key")?, RemoteReducer::key_fields)
        .maybe(section.flag("skip_missing_key")?, RemoteReducer::skip_missing_key)
        .maybe(section.number("version")?, RemoteReducer::version)
        .maybe(section.flag("hot_at_first")?.filter(|hot| *hot), |reducer, _| reducer.hot_at_first())
        .maybe(section.secrets("secret")?, RemoteReducer::secret)
        .maybe(section.text("ca")?, RemoteReducer::ca)
        .maybe(section.parsed("timeout", duration)?, RemoteReducer::timeout)
        .maybe(section.text("sequence")?, RemoteReducer::sequence)
        .maybe(section.number("batch")?, RemoteReducer::batch_size)
        .maybe(section.number("replay_rate")?, RemoteReducer::replay_rate)
        .maybe(section.number("keep_retired")?, RemoteReducer::keep_retired)
        .maybe(section.list("indexes")?.unwrap_or_default(), RemoteReducer::index)
        .maybe(section.list("number_indexes")?.unwrap_or_default(), RemoteReducer::index_number))
}

pub(super) fn sink(reducer: &str, section: &Section) -> Result<AnySink, String> {
    match (section.text("sequence")?, section.keys().find(|key| *key != "sequence")) {
        (Some(sequence), None) => Ok(AnySink::Sequence(SequenceSink::new(sequence))),
        (Some(_), Some(other)) => Err(section.mistake(
            other,
            format!("a sink is a sequence or a MongoDB collection; for both, write two [[sinks.{reducer}]]"),
        )),
        (None, _) => {
            let example = r#""mongodb://host/database", or sequence = "name""#;
            let url = section.text("url")?.ok_or_else(|| section.missing("url", example))?;
            mongo(&url, reducer, section)
        }
    }
}

#[cfg(feature = "mongodb")]
fn mongo(url: &str, reducer: &str, section: &Section) -> Result<AnySink, String> {
    let named = |collection: &str| MongoSink::new(url, collection).map_err(|error| error.to_string());
    let by_default = named(reducer).map_err(|cause| section.mistake("url", cause))?;
    Ok(AnySink::Mongo(section.parsed("collection", named)?.unwrap_or(by_default)))
}

#[cfg(not(feature = "mongodb"))]
fn mongo(_url: &str, _reducer: &str, section: &Section) -> Result<AnySink, String> {
    Err(section.mistake("url", "this build has no MongoDB client; build with `--features mongodb`"))
}

impl AnySink {
    pub(super) fn target(&self) -> String {
        match self {
            Self::Sequence(sink) => sink.target(),
            #[cfg(feature = "mongodb")]
            Self::Mongo(sink) => sink.target(),
        }
    }

    pub(super) fn add_to<DB: Database>(self, builder: Builder<DB>, reducer: String) -> Builder<DB> {
        match self {
            Self::Sequence(sink) => builder.sink(reducer, sink),
            #[cfg(feature = "mongodb")]
            Self::Mongo(sink) => builder.sink(reducer, sink),
        }
    }
}
