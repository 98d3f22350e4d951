//! What the routes take. Every query and body refuses a field that it does not know, since a misspelt filter
//! would otherwise select everything.

use axum::{
    Extension,
    extract::{FromRequest, FromRequestParts, Request, rejection::ExtensionRejection},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use ensue::Operator;
use ensue_model::{Expected, record};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::{IntoParams, ToSchema};

use crate::web::{Shared, access::guard::Visitor, problem::Problem};

/// The operator, under the caller's name.
pub(super) struct By(pub(super) Operator);

/// A JSON object, whatever its content type says. No body at all is an empty object.
pub(super) struct Body<T>(pub(super) T);

/// For an action that has no fields, and must not seem to heed one.
pub(super) type NoBody = Body<Nothing>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct Numbered {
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

impl By {
    /// The operator, held to a generation and to the codes of the consequences that the caller accepts.
    pub(super) fn confirming(&self, generation: Option<u32>, accept: Option<Vec<String>>) -> Operator {
        self.0.expecting(record!(Expected { generation, accept, ..Expected::default().into() }))
    }

    /// The operator, held to a count.
    pub(super) fn counting(&self, count: Option<u64>) -> Operator {
        self.0.expecting(Expected::default().count(count))
    }
}

/// The size of a page, where the caller names none.
pub(super) fn page_size() -> u32 {
    100
}

impl FromRequestParts<Shared> for By {
    type Rejection = ExtensionRejection;

    async fn from_request_parts(request: &mut Parts, shared: &Shared) -> Result<Self, Self::Rejection> {
        let Extension(visitor) = Extension::<Visitor>::from_request_parts(request, shared).await?;
        Ok(Self(visitor.acting(&shared.operator, "API")))
    }
}

impl<T: DeserializeOwned> FromRequest<Shared> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, shared: &Shared) -> Result<Self, Response> {
        let refuse = |detail: String| Problem::new(StatusCode::BAD_REQUEST, detail).into_response();
        if request.uri().query().is_some_and(|query| !query.is_empty()) {
            return Err(refuse("this route takes no query; send its fields as a JSON body".to_owned()));
        }
        let text = String::from_request(request, shared).await.map_err(IntoResponse::into_response)?;
        let json = Some(text.trim()).filter(|json| !json.is_empty()).unwrap_or("{}");
        // Serde would take an array too, field by field.
        if !json.starts_with('{') {
            return Err(refuse("the body must be a JSON object".to_owned()));
        }
        serde_json::from_str(json)
            .map(Self)
            .map_err(|error| refuse(format!("the body does not fit: {error}")))
    }
}
