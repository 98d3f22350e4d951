//! Reducers whose code is in a client.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ensue_model::Kind;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::{
    ColumnType, Index, IndexKind,
    column::TypedColumn,
    fold::{Fold, FoldInput, Folded},
    settings::ReducerSettings,
};
use crate::{
    Client, Error, Failure, RecordedEvent, Result,
    client::{
        self, ClientLink, Seconds,
        messages::{ClientEvent, ClientFailure, ClientRequest, FoldedItem, ItemToFold, ReplyBody},
    },
    filter::Filter,
    key::{self, Key, KeyFn},
    runtime::Observer,
};

/// The options of one version of a reducer, as a client announces them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeclaredReducer {
    name: String,
    #[serde(default)]
    events: Filter,
    version: Option<u32>,
    key: Option<Vec<String>>,
    #[serde(default)]
    skip_missing_key: bool,
    #[serde(default)]
    hot_at_first: bool,
    #[serde(default)]
    auto_swap: bool,
    sequence: Option<String>,
    timeout: Option<Seconds>,
    batch: Option<u32>,
    replay_rate: Option<u32>,
    keep_retired: Option<u32>,
    #[serde(default)]
    columns: BTreeMap<String, DeclaredColumn>,
    #[serde(default)]
    indexes: Vec<String>,
    #[serde(default)]
    number_indexes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text, integer, numeric, boolean, timestamp, date or jsonb, or such a `type` with a `field`"
)]
enum DeclaredColumn {
    Type(ColumnType),
    OfField { r#type: ColumnType, field: String },
}

pub(crate) fn compile(client: &Client, declared: &Value) -> Result<Observer> {
    let declared: DeclaredReducer = client::declaration(Kind::Reducer, declared)?;
    let usual = ReducerSettings::new(declared.name);
    let columns = declared.columns.into_iter().map(|(name, column)| match column {
        DeclaredColumn::Type(of_type) => TypedColumn::new(name.clone(), name, of_type),
        DeclaredColumn::OfField { r#type, field } => TypedColumn::new(name, field, r#type),
    });
    let indexes = |fields: Vec<String>, kind| fields.into_iter().map(move |field| Index { field, kind });
    let mut settings = ReducerSettings {
        version: declared.version.unwrap_or(usual.version),
        key_fields: declared.key,
        skip_missing_key: declared.skip_missing_key,
        hot_at_first: declared.hot_at_first,
        auto_swap: declared.auto_swap,
        batch: declared.batch.unwrap_or(usual.batch),
        replay_rate: declared.replay_rate,
        keep_retired: declared.keep_retired.unwrap_or(usual.keep_retired),
        columns: columns.collect(),
        indexes: indexes(declared.indexes, IndexKind::Text)
            .chain(indexes(declared.number_indexes, IndexKind::Number))
            .collect(),
        ..usual
    };
    settings.remake_key();
    settings.options.sequence = declared.sequence.unwrap_or(settings.options.sequence);
    settings.options.timeout = declared.timeout.map_or(settings.options.timeout, |timeout| timeout.0);
    let fold = ClientFold {
        link: client.link.clone(),
        name: settings.name.clone(),
        version: settings.version,
        key: settings.key.clone(),
        timeout: settings.options.timeout,
    };
    let by_stream = settings.key.is_none();
    settings.compile(declared.events, "list them in `events`", Arc::new(fold), by_stream)
}

struct ClientFold {
    link: Arc<ClientLink>,
    name: String,
    version: u32,
    key: Option<KeyFn>,
    timeout: Duration,
}

impl Fold for ClientFold {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        self.key.as_ref().map_or_else(|| Ok(key::of_stream(event)), |key| key(event))
    }

    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>> {
        Box::pin(async move {
            let to_fold = items.iter().map(|item| ItemToFold {
                model: item.model,
                events: item.events.iter().map(|event| ClientEvent::new(event)).collect(),
            });
            let mut call = self.link.call();
            call.send(ClientRequest::Fold {
                reducer: &self.name,
                version: self.version,
                items: to_fold.collect(),
            });
            let Ok(reply) = tokio::time::timeout(self.timeout, call.reply()).await else {
                call.cancel(&self.name).await;
                return Err(Error::Unavailable(format!(
                    "its code has not folded a batch within {:?}",
                    self.timeout
                )));
            };
            let folded = match reply {
                ReplyBody::Folded { items: folded } if folded.len() == items.len() => {
                    items.iter().zip(folded).map(|(item, folded)| checked(item, folded)).collect()
                }
                _ => None,
            };
            match folded {
                Some(folded) => Ok(folded),
                None => {
                    call.give_up(
                        "the client has broken the protocol, with a reply that does not fit a fold"
                            .to_owned(),
                    )
                    .await
                }
            }
        })
    }
}

/// Returns the result for one key, unless it does not account for the key's events or its model is not JSON.
fn checked(item: &FoldInput<'_>, FoldedItem { model, applied, failure }: FoldedItem) -> Option<Folded> {
    let is_accounted =
        if failure.is_some() { applied < item.events.len() } else { applied == item.events.len() };
    let is_json =
        model.as_deref().is_none_or(|model| serde_json::from_str::<serde::de::IgnoredAny>(model).is_ok());
    (is_accounted && is_json).then(|| Folded {
        model,
        applied,
        failure: failure.map(ClientFailure::into_failure),
    })
}
