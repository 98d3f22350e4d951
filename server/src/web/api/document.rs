//! The OpenAPI document.

use std::sync::Arc;

use axum::{Extension, Json};
use utoipa::{
    OpenApi as _,
    openapi::{
        Content, OpenApi, Ref, ResponseBuilder, Server,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::routes;

use super::{ROOT, Routes};
use crate::web::{
    mount::BasePath,
    problem::{self, Problem},
};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Ensue",
        description = "Publish events, see what came of them, and put it right. A viewer may use GET and the \
                       previews, a publisher POST /events, /timers and /timers/cancel, an operator all but POST under \
                       /erasures, and an eraser everything. \
                       Any role may wait for a publish. \
                       A server whose config has no credentials generates a token, which the command \
                       `dashboard --token` prints."
    ),
    // utoipa does not find a type that only a query uses, so such types are listed here.
    components(schemas(Problem, ensue_model::MessageState, ensue_model::Period)),
    security(("token" = []))
)]
struct DocumentBase;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(openapi))
}

/// Makes the whole document from the routes' descriptions, by adding the security scheme and the error response that
/// all routes share.
pub(super) fn completed(routes: OpenApi) -> Extension<Arc<OpenApi>> {
    let mut document = DocumentBase::openapi().nest(ROOT, routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);

    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let failure =
        ResponseBuilder::new().description("Why it failed").content(problem::MEDIA_TYPE, content).build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
    }
    Extension(Arc::new(document))
}

/// This document
#[utoipa::path(
    get, path = "/openapi.json", tag = "records",
    responses((status = OK, description = "The document", body = Object))
)]
async fn openapi(
    Extension(document): Extension<Arc<OpenApi>>,
    Extension(BasePath(base)): Extension<BasePath>,
) -> Json<OpenApi> {
    let mut document = OpenApi::clone(&document);
    document.servers = Some(vec![Server::new(if base.is_empty() { "/" } else { &base })]);
    Json(document)
}
