//! The `[sinks.*]` sections, each named after the reducer that it mirrors.

#[cfg(feature = "mongodb")]
use ensue::MongoSink;
use ensue::{Builder, Database, SequenceSink, Sink};
use serde::Deserialize;

use super::{TextMistake, keys::Group, section::Section};

pub(super) const GROUP: Group = Group::of::<SinkKeys>("sinks").repeatable();

#[derive(Deserialize)]
struct SinkKeys {
    url: Option<String>,
    collection: Option<String>,
    sequence: Option<String>,
}

pub(super) enum AnySink {
    Sequence(SequenceSink),
    #[cfg(feature = "mongodb")]
    Mongo(MongoSink),
}

pub(super) fn sink(reducer: &str, section: &Section) -> Result<AnySink, TextMistake> {
    let keys: SinkKeys = section.read()?;
    match (keys.sequence, section.keys().find(|key| *key != "sequence")) {
        (Some(sequence), None) => Ok(AnySink::Sequence(SequenceSink::new(sequence))),
        (Some(_), Some(other)) => Err(section.mistake(
            other,
            format!("a sink is a sequence or a MongoDB collection; for both, write two [[sinks.{reducer}]]"),
        )),
        (None, _) => {
            let url =
                section.required("url", keys.url, r#""mongodb://host/database", or sequence = "name""#)?;
            mongo(&url, keys.collection, reducer, section)
        }
    }
}

#[cfg(feature = "mongodb")]
fn mongo(
    url: &str,
    collection: Option<String>,
    reducer: &str,
    section: &Section,
) -> Result<AnySink, TextMistake> {
    // The URL is first tried with the default collection, so that a mistake is traced to the right key.
    let by_default = MongoSink::new(url, reducer).map_err(|error| section.mistake("url", error))?;
    let named = collection.map(|collection| MongoSink::new(url, collection.as_str())).transpose();
    Ok(AnySink::Mongo(named.map_err(|error| section.mistake("collection", error))?.unwrap_or(by_default)))
}

#[cfg(not(feature = "mongodb"))]
fn mongo(
    _url: &str,
    _collection: Option<String>,
    _reducer: &str,
    section: &Section,
) -> Result<AnySink, TextMistake> {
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
