//! One request to a remote reducer, and its answer.

use std::collections::HashMap;

use ensue_model::FailureClass;
use serde::Deserialize;
use uuid::Uuid;

use crate::{
    Failure,
    http::{Endpoint, Request, Secrets},
    json::{self, Fields, quote},
    names::excerpt,
    reducer::fold::FoldInput,
};

const MAX_ANSWER_BYTES: usize = 64 * 1024 * 1024;

pub(super) struct Exchange {
    pub(super) endpoint: Endpoint,
    pub(super) reducer: String,
    pub(super) version: u32,
}

/// The remote reducer's answer for one key: the next model, `None` for no model, or a failure.
pub(super) type Reply = Result<Option<String>, Failure>;

#[derive(Deserialize)]
struct FoldResponse<'a> {
    #[serde(borrow)]
    items: Vec<Fields<'a>>,
}

impl Exchange {
    /// Sends the items in one request, and returns a reply for each, in order.
    pub(super) async fn ask(&self, items: &[FoldInput<'_>]) -> Result<Vec<Reply>, Failure> {
        let id = Uuid::now_v7().to_string();
        let body = self.endpoint.ask(Request::json(id, self.request(items)), MAX_ANSWER_BYTES).await?;
        let secrets = self.endpoint.secrets();
        let answer: FoldResponse<'_> = serde_json::from_slice(&body).map_err(|error| {
            let error = excerpt(&secrets.excerpt(&error.to_string()), 200);
            invalid(format!(r#"the answer is not like {{"items": [{{"key", "model"}}]}}: {error}"#))
        })?;
        let by_key = answer.items.iter().filter_map(|fields| {
            let key = fields.get("key")?;
            // A loosely typed language may return the key "42" as the number 42.
            Some((json::text(key), fields))
        });
        let by_key: HashMap<String, _> = by_key.collect();
        Ok(items.iter().map(|item| reply(by_key.get(item.key).copied(), secrets)).collect())
    }

    fn request(&self, items: &[FoldInput<'_>]) -> String {
        let item = |item: &FoldInput<'_>| {
            let events: Vec<_> = item.events.iter().map(|event| event.to_cloudevent()).collect();
            let (key, model) = (quote(item.key), item.model.unwrap_or("null"));
            format!(r#"{{"key":{key},"model":{model},"events":[{}]}}"#, events.join(","))
        };
        let (reducer, items) = (quote(&self.reducer), items.iter().map(item).collect::<Vec<_>>().join(","));
        format!(r#"{{"reducer":{reducer},"version":{},"items":[{items}]}}"#, self.version)
    }
}

fn reply(fields: Option<&Fields<'_>>, secrets: &Secrets) -> Reply {
    let fields = fields.ok_or_else(|| invalid("the answer has no item for this key".to_owned()))?;
    if let Some(error) = fields.get("error").filter(|error| *error != "null") {
        return Err(Failure::permanent(secrets.excerpt(&json::text(error))));
    }
    match fields.get("model") {
        // A missing field is not taken for a deletion, because an endpoint that forgot the field would lose the model.
        None => Err(invalid(r#"the answer's item has neither "model" nor "error"; null deletes"#.to_owned())),
        Some("null") => Ok(None),
        // The model is parsed only to check it. Parsing limits the nesting, and refuses text that is not Unicode.
        Some(model) => match serde_json::from_str::<serde_json::Value>(model) {
            Ok(_) => Ok(Some(model.to_owned())),
            Err(error) => Err(invalid(format!("the answer's model cannot be stored: {error}"))),
        },
    }
}

fn invalid(cause: String) -> Failure {
    Failure::new(FailureClass::Decode, cause)
}
