//! The `[reducers.*]` sections.

use std::time::Duration;

use ensue::RemoteReducer;
use serde::Deserialize;

use super::{
    Maybe,
    columns::Columns,
    destinations::{EVENTS_EXAMPLE, URL_EXAMPLE},
    fields::{ParsedText, SecretList},
    file::TextMistake,
    keys::Group,
    section::Section,
};

/// This group is repeatable, because a reducer has a section for each of its versions.
pub(super) const GROUP: Group = Group::of::<ReducerKeys>("reducers").repeatable();

#[derive(Deserialize)]
struct ReducerKeys {
    url: Option<String>,
    events: Option<Vec<String>>,
    key: Option<Vec<String>>,
    skip_missing_key: Option<bool>,
    version: Option<u32>,
    hot_at_first: Option<bool>,
    auto_swap: Option<bool>,
    secret: SecretList,
    ca: Option<String>,
    timeout: ParsedText<Duration>,
    sequence: Option<String>,
    batch: Option<u32>,
    replay_rate: Option<u32>,
    keep_retired: Option<u32>,
    columns: Columns,
    indexes: Option<Vec<String>>,
    number_indexes: Option<Vec<String>>,
}

/// Returns the reducer with the number of its version.
pub(super) fn reducer(name: &str, section: &Section) -> Result<(RemoteReducer, u32), TextMistake> {
    let keys: ReducerKeys = section.read()?;
    let url = section.required("url", keys.url, URL_EXAMPLE)?;
    let events = section.required("events", keys.events, EVENTS_EXAMPLE)?;
    let version = keys.version.unwrap_or(1);
    let reducer = RemoteReducer::new(name, url)
        .events(events)
        .maybe(keys.key, RemoteReducer::key_fields)
        .maybe(keys.skip_missing_key, RemoteReducer::skip_missing_key)
        .version(version)
        .maybe(keys.hot_at_first.filter(|hot| *hot), |reducer, _| reducer.hot_at_first())
        .maybe(keys.auto_swap, RemoteReducer::auto_swap)
        .maybe(keys.secret, RemoteReducer::secret)
        .maybe(keys.ca, RemoteReducer::ca)
        .maybe(keys.timeout, RemoteReducer::timeout)
        .maybe(keys.sequence, RemoteReducer::sequence)
        .maybe(keys.batch, RemoteReducer::batch_size)
        .maybe(keys.replay_rate, RemoteReducer::replay_rate)
        .maybe(keys.keep_retired, RemoteReducer::keep_retired)
        .maybe(keys.indexes.unwrap_or_default(), RemoteReducer::index)
        .maybe(keys.number_indexes.unwrap_or_default(), RemoteReducer::index_number)
        .maybe(section.variables("url"), RemoteReducer::redact);
    Ok((keys.columns.add_to(reducer, RemoteReducer::column_from), version))
}
