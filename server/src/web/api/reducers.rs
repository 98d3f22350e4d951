//! The routes that read, compare and rebuild a reducer's models.

use axum::{
    Json,
    extract::{Path, Query},
    response::NoContent,
};
use ensue_model::{Diff, History, StoredModel};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Result, Routes,
    input::{Caller, JsonBody, NoBody, page_size},
    lists::ModelPage,
};
use crate::web::NameParam;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_models))
        .routes(routes!(read_history))
        .routes(routes!(read_diff))
        .routes(routes!(replay_key))
        .routes(routes!(reindex))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ModelsQuery {
    /// The default is the hot one.
    generation: Option<u32>,
    /// The first key, such as the `next` of the page before.
    from: Option<String>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// List a reducer's models, in the order of their keys
#[utoipa::path(
    get, path = "/reducers/{name}/models", tag = "reducers", params(NameParam, ModelsQuery),
    responses((status = OK, description = "A page of them", body = ModelPage))
)]
async fn list_models(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(page): Query<ModelsQuery>,
) -> Result<Json<ModelPage>> {
    let models = operator.models(&name, page.generation, page.from.as_deref(), page.limit).await?;
    let mut next = None;
    // Large models can end a page early, so a short page may not be the last. A second read looks for a next key.
    if let Some(last) = models.last() {
        let from_last = operator.models(&name, page.generation, Some(&last.key), 2).await?;
        next = from_last.into_iter().map(|model| model.key).find(|key| *key != last.key);
    }
    Ok(Json(ModelPage { models, next }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct HistoryQuery {
    /// The model's key.
    key: String,
    /// The default is the hot one.
    generation: Option<u32>,
    /// The `next` of the page before.
    #[serde(default)]
    from: i64,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Read one key's model after each of its events
#[utoipa::path(
    get, path = "/reducers/{name}/history", tag = "reducers", params(NameParam, HistoryQuery),
    responses((status = OK, description = "A page of the history", body = History))
)]
async fn read_history(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(page): Query<HistoryQuery>,
) -> Result<Json<History>> {
    Ok(Json(operator.history(&name, page.generation, &page.key, page.from, page.limit).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct DiffQuery {
    /// The `next` of the page before.
    from: Option<String>,
    /// The size of the page: 100, and at most 1,000.
    #[serde(default = "page_size")]
    limit: u32,
}

/// Compare the cold generation with the hot one
#[utoipa::path(
    get, path = "/reducers/{name}/diff", tag = "reducers", params(NameParam, DiffQuery),
    responses((status = OK, description = "What a swap would change", body = Diff))
)]
async fn read_diff(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    Query(page): Query<DiffQuery>,
) -> Result<Json<Diff>> {
    Ok(Json(operator.diff(&name, page.from.as_deref(), page.limit).await?))
}

/// One model to build afresh.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KeyToReplay {
    /// Its key.
    key: String,
    /// Agrees to every risk, such as leaving out the events that the reducer fails on.
    #[serde(default)]
    consent: bool,
    /// The number of the hot generation. The action is refused if it is another.
    generation: Option<u32>,
    /// The codes of the risks to agree to. With any other, the action fails with the code `unconfirmed`.
    accept: Option<Vec<String>>,
}

/// What a key has after its replay.
#[derive(Serialize, ToSchema)]
struct ReplayedKey {
    /// Null if its events leave it no model.
    model: Option<StoredModel>,
}

/// Build one model of the hot generation afresh
#[utoipa::path(
    post, path = "/reducers/{name}/replay-key", tag = "reducers", params(NameParam), request_body = KeyToReplay,
    responses((status = OK, description = "It is stored", body = ReplayedKey))
)]
async fn replay_key(
    caller: Caller,
    Path(NameParam { name }): Path<NameParam>,
    JsonBody(wanted): JsonBody<KeyToReplay>,
) -> Result<Json<ReplayedKey>> {
    let operator = caller.expecting_generation(wanted.generation, wanted.accept);
    Ok(Json(ReplayedKey { model: operator.replay_key(&name, &wanted.key, wanted.consent).await? }))
}

/// Rebuild the index from keys to events
#[utoipa::path(
    post, path = "/reducers/{name}/reindex", tag = "reducers", params(NameParam),
    responses((status = NO_CONTENT, description = "It is rebuilt"))
)]
async fn reindex(
    Caller(operator): Caller,
    Path(NameParam { name }): Path<NameParam>,
    _: NoBody,
) -> Result<NoContent> {
    operator.reindex(&name).await?;
    Ok(NoContent)
}
