//! Undoes a request's `Content-Encoding`, and what a server leaves of its `Transfer-Encoding`.

use ensue_model::RefusalCause;
use reqwest::header::{CONTENT_ENCODING, HeaderMap, TRANSFER_ENCODING};

use super::Refusal;
use crate::{
    inbound::compression::{Compression, UnpackError},
    names::excerpt,
};

/// The most compressions that a body may have. A proxy may pack what the sender has already packed, but more layers
/// would only multiply the work.
const MOST_LAYERS: usize = 2;

/// Returns the unpacked body, which may have up to `most` bytes, or `None` if the body is not packed.
pub(super) async fn unpack(
    headers: &HeaderMap,
    body: &[u8],
    most: usize,
) -> Result<Option<Vec<u8>>, Refusal> {
    let layers = layers(headers)?;
    // Some clients name an encoding for every request, even one with no body.
    if layers.is_empty() || body.is_empty() {
        return Ok(None);
    }
    let body = body.to_vec();
    // A few kilobytes can unpack to megabytes, which takes too long for a thread of the runtime.
    let unpacking =
        move || layers.into_iter().rev().try_fold(body, |packed, layer| layer.unpack(&packed, most));
    match tokio::task::spawn_blocking(unpacking).await {
        Ok(Ok(unpacked)) => Ok(Some(unpacked)),
        Ok(Err(error @ UnpackError::Invalid { .. })) => Err(Refusal::new(RefusalCause::Unreadable, error)),
        Ok(Err(error @ UnpackError::TooLarge { .. })) => Err(Refusal::new(RefusalCause::TooLarge, error)),
        Err(_) => Err(Refusal::new(RefusalCause::Busy, "the server is stopping; send it again later")),
    }
}

/// Returns the body's compressions, in the order in which they were applied.
fn layers(headers: &HeaderMap) -> Result<Vec<Compression>, Refusal> {
    let unsupported = |detail| Err(Refusal::new(RefusalCause::Encoding, detail));
    let lists = headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING));
    let names = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    let mut layers = Vec::new();
    for name in names {
        let name = String::from_utf8_lossy(name.trim_ascii()).to_ascii_lowercase();
        match Compression::named(&name) {
            Some(layer) => layers.push(layer),
            None if matches!(&*name, "" | "identity" | "chunked") => {}
            None => {
                let name = excerpt(&name, 30);
                return unsupported(format!(
                    "the content encoding `{name}` is not supported; use gzip, deflate or none"
                ));
            }
        }
    }
    if layers.len() > MOST_LAYERS {
        return unsupported(format!(
            "the body has {} content encodings, and may have {MOST_LAYERS}",
            layers.len()
        ));
    }
    Ok(layers)
}
