//! The static files, which the build script makes.

use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use ensue_app::{AssetNames, BrowserCode};

use super::NameParam;

static ASSETS: Assets = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

struct Assets {
    style: Asset,
    icon: Asset,
    code: Option<CodeAssets>,
}

struct CodeAssets {
    script: Asset,
    wasm: Asset,
}

struct Asset {
    /// The file's name. It has the content's hash in it, so a browser may keep the file for ever.
    name: &'static str,
    content_type: &'static str,
    plain: &'static [u8],
    gzip: &'static [u8],
    /// The content in Brotli. It is smaller than gzip, but browsers ask for it only over HTTPS and on localhost.
    brotli: &'static [u8],
}

pub(super) fn names() -> AssetNames {
    let code =
        ASSETS.code.as_ref().map(|code| BrowserCode { script: code.script.name, wasm: code.wasm.name });
    AssetNames { style: ASSETS.style.name, icon: ASSETS.icon.name, code }
}

pub(super) async fn serve(Path(NameParam { name }): Path<NameParam>, request: HeaderMap) -> Response {
    let code = ASSETS.code.iter().flat_map(|code| [&code.script, &code.wasm]);
    let Some(asset) = code.chain([&ASSETS.style, &ASSETS.icon]).find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    match [("br", asset.brotli), ("gzip", asset.gzip)].into_iter().find(|(name, _)| accepts(&request, name)) {
        Some((name, body)) => (headers, [(header::CONTENT_ENCODING, name)], body).into_response(),
        None => (headers, asset.plain).into_response(),
    }
}

/// Whether the request accepts this encoding. Browsers list encodings without weights, so one that has a weight, which
/// may be zero, is taken as not accepted.
fn accepts(request: &HeaderMap, wanted: &str) -> bool {
    let accepted = request.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    accepted.is_some_and(|encodings| encodings.split(',').any(|encoding| encoding.trim() == wanted))
}
