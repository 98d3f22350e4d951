//! Unpacks compressed bodies, within a limit on their size.

use std::{fmt, io::Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Deflate,
}

#[derive(Debug)]
pub(super) enum UnpackError {
    Invalid { name: &'static str, cause: String },
    TooLarge { most: usize },
}

impl Compression {
    /// Returns the compression that has this name, which must be in lower case.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" | "zlib" => Some(Self::Deflate),
            _ => None,
        }
    }

    /// Unpacks the bytes, and fails if the result would be longer than `most` bytes.
    pub(super) fn unpack(self, mut packed: &[u8], most: usize) -> Result<Vec<u8>, UnpackError> {
        let (limit, mut unpacked) = (most as u64 + 1, Vec::new());
        let (name, read) = match self {
            Self::Gzip => ("gzip", MultiGzDecoder::new(&mut packed).take(limit).read_to_end(&mut unpacked)),
            Self::Deflate => {
                ("deflate", ZlibDecoder::new(&mut packed).take(limit).read_to_end(&mut unpacked))
            }
        };
        let invalid = |cause: String| Err(UnpackError::Invalid { name, cause });
        match read {
            Err(error) => invalid(error.to_string()),
            Ok(length) if length > most => Err(UnpackError::TooLarge { most }),
            Ok(_) if !packed.is_empty() => invalid("it has bytes after its end".to_owned()),
            Ok(_) => Ok(unpacked),
        }
    }
}

impl fmt::Display for UnpackError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid { name, cause } => write!(f, "the body is not valid {name}: {cause}"),
            Self::TooLarge { most } => write!(f, "the body is over {} MiB once it is unpacked", most >> 20),
        }
    }
}

/// Unpacks a broker's message, or returns `None` if it is not compressed. Clients also put a character set in the
/// content encoding, alone or after the compression, as in `gzip:UTF-8`. So a name that is not known as a compression
/// is ignored.
pub(super) fn unpack_message(encoding: &str, body: &[u8], most: usize) -> Result<Option<Vec<u8>>, String> {
    let (encoding, mut unpacked) = (encoding.to_ascii_lowercase(), None::<Vec<u8>>);
    for name in encoding.rsplit([',', ':']).map(str::trim).filter(|_| !body.is_empty()) {
        let packed = unpacked.as_deref().unwrap_or(body);
        if let Some(compression) = Compression::named(name) {
            unpacked = Some(compression.unpack(packed, most).map_err(|error| error.to_string())?);
        } else if matches!(name, "br" | "bzip2" | "compress" | "lz4" | "lzma" | "snappy" | "xz" | "zstd") {
            return Err(format!(
                "the body has the encoding `{name}`, and only gzip and deflate can be unpacked"
            ));
        }
    }
    Ok(unpacked)
}

#[cfg(test)]
mod tests {
    use flate2::read::GzEncoder;

    use super::*;

    #[test]
    fn a_message_is_unpacked_within_the_limit_and_never_passed_on_compressed() {
        let mut packed = Vec::new();
        GzEncoder::new(&[b'7'; 100][..], flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        for encoding in ["gzip", "GZIP:UTF-8", "gzip, utf-8"] {
            assert_eq!(unpack_message(encoding, &packed, 100), Ok(Some(vec![b'7'; 100])));
        }
        assert!(unpack_message("gzip", &packed, 99).unwrap_err().contains("once it is unpacked"));
        assert!(unpack_message("gzip", &packed[..12], 100).unwrap_err().contains("not valid gzip"));
        assert!(unpack_message("zstd", &packed, 100).unwrap_err().contains("`zstd`"));
        assert_eq!(unpack_message("binary", &packed, 100), Ok(None));
        assert_eq!(unpack_message("application/json", b"7", 100), Ok(None));
    }
}
