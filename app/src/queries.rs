//! What the pages read beyond the status.

use ensue_model::{Diff, FailedMessage, History, JournalFilter, StoredModel};
use leptos::{prelude::*, server_fn::codec::Json};
use serde::{Deserialize, Serialize};

use crate::command::Refusal;

/// Part of a longer list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// The first row of the next page.
    pub next: Option<T>,
}

#[cfg(feature = "ssr")]
impl<T> Page<T> {
    /// From a query that asked for one row more than `size`.
    fn of(mut rows: Vec<T>, size: u32) -> Self {
        let next = if rows.len() > size as usize { rows.pop() } else { None };
        Self { rows, next }
    }
}

#[server(prefix = "/functions", endpoint = "failed", input = Json)]
pub async fn failed(filter: JournalFilter, before: Option<i64>) -> Result<Page<FailedMessage>, Refusal> {
    const SIZE: u32 = 25;
    Ok(Page::of(expect_context::<ensue::Operator>().failed(&filter, before, SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", endpoint = "models", input = Json)]
pub async fn models(
    reducer: String,
    generation: Option<u32>,
    from_key: Option<String>,
) -> Result<Page<StoredModel>, Refusal> {
    const SIZE: u32 = 8;
    let operator = expect_context::<ensue::Operator>();
    Ok(Page::of(operator.models(&reducer, generation, from_key.as_deref(), SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", name = ReadDiff, endpoint = "diff", input = Json)]
pub async fn diff(reducer: String, from_key: Option<String>) -> Result<Diff, Refusal> {
    const SIZE: u32 = 8;
    Ok(expect_context::<ensue::Operator>().diff(&reducer, from_key.as_deref(), SIZE).await?)
}

#[server(prefix = "/functions", name = ReadHistory, endpoint = "history", input = Json)]
pub async fn history(
    reducer: String,
    generation: Option<u32>,
    key: String,
    from_position: i64,
) -> Result<History, Refusal> {
    const SIZE: u32 = 10;
    Ok(expect_context::<ensue::Operator>().history(&reducer, generation, &key, from_position, SIZE).await?)
}
