//! The extractors and inputs that the routes share. Every query and body refuses a field that it does not know, since a
//! misspelt filter would otherwise select everything.

use axum::{
    Extension,
    extract::{FromRequest, FromRequestParts, Request, rejection::ExtensionRejection},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use ensue::Operator;
use ensue_model::{Expected, record};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _},
};
use utoipa::{IntoParams, ToSchema};

use crate::web::{SharedState, access::guard::Visitor, problem::Problem};

/// Extracts the operator, with its actions recorded under the caller's name.
pub(super) struct Caller(pub(super) Operator);

/// Extracts a body that is a JSON object, whatever its content type says. An empty body counts as an empty object.
pub(super) struct JsonBody<T>(pub(super) T);

/// The body of an action that has no fields. It refuses any field, so that the action does not seem to have obeyed one.
pub(super) type NoBody = JsonBody<NoFields>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoFields {}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct IdParam {
    /// Its id.
    pub(super) id: i64,
}

/// What the caller saw of a generation.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SeenGeneration {
    /// The number of the generation to act on. The action is refused if it would be another.
    pub(super) generation: Option<u32>,
}

/// What the caller saw of a count.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SeenCount {
    /// The action is refused if it would cover more than this.
    pub(super) count: Option<u64>,
}

impl Caller {
    /// Returns an operator that acts only on this generation, and only with the consequences whose codes the caller
    /// accepts.
    pub(super) fn expecting_generation(
        &self,
        generation: Option<u32>,
        accept: Option<Vec<String>>,
    ) -> Operator {
        self.0.expecting(record!(Expected { generation, accept, ..Expected::default().into() }))
    }

    /// Returns an operator that refuses an action which would cover more than this count.
    pub(super) fn expecting_count(&self, count: Option<u64>) -> Operator {
        self.0.expecting(Expected::default().count(count))
    }
}

/// Returns the size of a page for a caller who gives none.
pub(super) fn page_size() -> u32 {
    100
}

/// Reads a boolean in a query, in the spellings that HTTP clients give it. Python's write `True`, and PHP's write `1`.
pub(super) fn read_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let text = String::deserialize(deserializer)?;
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(D::Error::custom(format!("`{text:.60}` is not a boolean; write true or false"))),
    }
}

impl FromRequestParts<SharedState> for Caller {
    type Rejection = ExtensionRejection;

    async fn from_request_parts(request: &mut Parts, shared: &SharedState) -> Result<Self, Self::Rejection> {
        let Extension(visitor) = Extension::<Visitor>::from_request_parts(request, shared).await?;
        Ok(Self(visitor.operator_for(&shared.operator, "API")))
    }
}

impl<T: DeserializeOwned> FromRequest<SharedState> for JsonBody<T> {
    type Rejection = Response;

    async fn from_request(request: Request, shared: &SharedState) -> Result<Self, Response> {
        let refuse = |detail: String| Problem::new(StatusCode::BAD_REQUEST, detail).into_response();
        if request.uri().query().is_some_and(|query| !query.is_empty()) {
            return Err(refuse("this route takes no query; send its fields as a JSON body".to_owned()));
        }
        let text = String::from_request(request, shared).await.map_err(IntoResponse::into_response)?;
        let json = Some(text.trim()).filter(|json| !json.is_empty()).unwrap_or("{}");
        // Serde would also accept an array, and fill the fields from it in order.
        if !json.starts_with('{') {
            return Err(refuse("the body must be a JSON object".to_owned()));
        }
        serde_json::from_str(json)
            .map(Self)
            .map_err(|error| refuse(format!("the body does not fit: {error}")))
    }
}
