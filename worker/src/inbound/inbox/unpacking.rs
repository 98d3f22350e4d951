//! Undoes a request's `Content-Encoding`.

use std::io::{self, Read};

use ensue_model::RefusalCause;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, HeaderMap};

use super::Refusal;
use crate::names::excerpt;

/// A proxy may pack what the sender has already packed. More layers would only multiply the work.
const MOST_LAYERS: usize = 2;

#[derive(Clone, Copy)]
enum Encoding {
    Gzip,
    Deflate,
}

/// The unpacked body, which may have `most` bytes, or `None` if it is not packed.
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
    let unpacked = tokio::task::spawn_blocking(unpacking).await;
    unpacked
        .map_err(|_| Refusal::new(RefusalCause::Busy, "the server is stopping; send it again later"))?
        .map(Some)
}

/// In the order that they were applied.
fn layers(headers: &HeaderMap) -> Result<Vec<Encoding>, Refusal> {
    let unsupported = |detail| Err(Refusal::new(RefusalCause::Encoding, detail));
    let names =
        headers.get_all(CONTENT_ENCODING).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    let mut layers = Vec::new();
    for name in names {
        match &name.trim_ascii().to_ascii_lowercase()[..] {
            b"" | b"identity" => {}
            b"gzip" | b"x-gzip" => layers.push(Encoding::Gzip),
            b"deflate" => layers.push(Encoding::Deflate),
            other => {
                let name = excerpt(&String::from_utf8_lossy(other), 30);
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

impl Encoding {
    fn unpack(self, mut packed: &[u8], most: usize) -> Result<Vec<u8>, Refusal> {
        let (name, unpacked) = match self {
            Self::Gzip => ("gzip", read_past(MultiGzDecoder::new(&mut packed), most)),
            Self::Deflate if has_zlib_header(packed) => {
                ("deflate", read_past(ZlibDecoder::new(&mut packed), most))
            }
            // HTTP's `deflate` has zlib's wrapping, but some senders leave that out.
            Self::Deflate => ("deflate", read_past(DeflateDecoder::new(&mut packed), most)),
        };
        let corrupt = |cause: &str| {
            Refusal::new(RefusalCause::Unreadable, format!("the body is not valid {name}: {cause}"))
        };
        match unpacked {
            Err(error) => Err(corrupt(&error.to_string())),
            Ok(unpacked) if unpacked.len() > most => {
                let detail = format!("the body is over {} MiB once it is unpacked", most >> 20);
                Err(Refusal::new(RefusalCause::TooLarge, detail))
            }
            Ok(_) if !packed.is_empty() => Err(corrupt("it has bytes after its end")),
            Ok(unpacked) => Ok(unpacked),
        }
    }
}

/// Stops one byte past the limit.
fn read_past(decoder: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    decoder.take(most as u64 + 1).read_to_end(&mut unpacked)?;
    Ok(unpacked)
}

/// RFC 1950 puts the method, 8, in the low four bits of the first byte, and makes the first two bytes a multiple of 31.
fn has_zlib_header(packed: &[u8]) -> bool {
    matches!(*packed, [first, second, ..] if first & 0x0f == 8 && u16::from_be_bytes([first, second]).is_multiple_of(31))
}
