//! Unpacks the body of a broker's message.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};

use crate::names::excerpt;

/// Returns `None` for a body that is not compressed. Clients also put a character set in this property, alone or
/// after the compression, as in `gzip:UTF-8`.
pub(super) fn unpack(encoding: &str, body: &[u8], most: usize) -> Result<Option<Vec<u8>>, String> {
    let (names, mut unpacked) = (encoding.to_ascii_lowercase(), None::<Vec<u8>>);
    for name in names.rsplit([',', ':']).map(str::trim) {
        let packed = unpacked.as_deref().unwrap_or(body);
        let decoder: Box<dyn Read> = match name {
            _ if packed.is_empty() => break,
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
            "deflate" | "zlib" => Box::new(ZlibDecoder::new(packed)),
            _ => continue,
        };
        let mut bytes = Vec::new();
        decoder
            .take(most as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| format!("the body is not valid {name}, though its encoding says so: {error}"))?;
        if bytes.len() > most {
            return Err(format!("the body is over {} MiB when it is unpacked", most >> 20));
        }
        unpacked = Some(bytes);
    }
    // There is no list of every compression, but none of them gives text.
    let is_known = |name: &str| {
        matches!(name, "" | "gzip" | "x-gzip" | "deflate" | "zlib" | "identity" | "binary")
            || ["utf", "iso-", "us-ascii", "windows-"].iter().any(|charset| name.starts_with(charset))
    };
    match names.split([',', ':']).map(str::trim).find(|name| !is_known(name)) {
        Some(name) if str::from_utf8(unpacked.as_deref().unwrap_or(body)).is_err() => Err(format!(
            "the body has the encoding `{}`, and only gzip and deflate can be unpacked",
            excerpt(name, 40)
        )),
        _ => Ok(unpacked),
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    #[test]
    fn a_body_is_unpacked_within_the_limit_and_never_passed_on_compressed() {
        let mut packed = Vec::new();
        GzEncoder::new(&[b'7'; 100][..], Compression::fast()).read_to_end(&mut packed).unwrap();
        for encoding in ["gzip", "GZIP:UTF-8", "gzip, utf-8"] {
            assert_eq!(unpack(encoding, &packed, 100), Ok(Some(vec![b'7'; 100])));
        }
        assert!(unpack("gzip", &packed, 99).unwrap_err().contains("when it is unpacked"));
        assert!(unpack("gzip", &packed[..12], 100).unwrap_err().contains("not valid gzip"));
        assert!(unpack("zstd", &packed, 100).unwrap_err().contains("`zstd`"));
        assert_eq!(unpack("binary", &packed, 100), Ok(None));
        assert_eq!(unpack("application/json", b"7", 100), Ok(None));
    }
}
