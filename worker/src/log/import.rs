//! Reads CloudEvents, one a line, into batches that are ready to append.

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use uuid::Uuid;

use super::Draft;
use crate::{Result, db::Encoding, event::cloudevent, limits::EventSize, names::DEFAULT_SOURCE};

const BATCH_EVENTS: usize = 2000;
const BATCH_BYTES: usize = 4 * 1024 * 1024;

/// What an import has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many events were stored.
    pub stored: u64,
    /// How many events the sequence already had.
    pub duplicates: u64,
}

pub(crate) struct LineReader<'a> {
    input: Box<dyn AsyncBufRead + Send + Unpin + 'a>,
    buffer: Vec<u8>,
    /// The number of the line that was read last.
    pub(crate) number: u64,
    /// The hash of the lines so far, which gives an id to an event that has none. Each line is hashed without its
    /// surrounding space, so that line endings and blank lines change no id.
    hash_so_far: Sha256,
    most: EventSize,
    encoding: &'a Encoding,
}

pub(crate) struct ImportBatch {
    pub(crate) drafts: Vec<Draft>,
    pub(crate) first_line: u64,
    /// The line of each draft.
    pub(crate) lines: Vec<u64>,
    /// Why no batch follows this one, if none does: `Ok` at the end of the input, and `Err` at a bad line.
    pub(crate) end: Option<Result<(), String>>,
}

impl<'a> LineReader<'a> {
    pub(crate) fn new(
        input: impl AsyncBufRead + Send + Unpin + 'a,
        most: EventSize,
        encoding: &'a Encoding,
    ) -> Self {
        Self {
            input: Box::new(input),
            buffer: Vec::new(),
            number: 0,
            hash_so_far: Sha256::new(),
            most,
            encoding,
        }
    }

    pub(crate) async fn batch(&mut self, sequence: &str) -> ImportBatch {
        let mut batch =
            ImportBatch { drafts: Vec::new(), first_line: self.number + 1, lines: Vec::new(), end: None };
        let mut weight = 0;
        while batch.end.is_none() && batch.drafts.len() < BATCH_EVENTS && weight < BATCH_BYTES {
            match self.next(sequence).await {
                Ok(Some(draft)) => {
                    weight += draft.event.weight();
                    batch.drafts.push(draft);
                    batch.lines.push(self.number);
                }
                end => batch.end = Some(end.map(drop)),
            }
        }
        batch
    }

    async fn next(&mut self, sequence: &str) -> Result<Option<Draft>, String> {
        loop {
            self.buffer.clear();
            self.number += 1;
            let (most, longest) = (self.most, self.most.line_bytes());
            let mut bounded = (&mut self.input).take(longest as u64);
            match bounded.read_until(b'\n', &mut self.buffer).await.map_err(|error| error.to_string())? {
                0 => return Ok(None),
                length if length == longest => {
                    return Err(format!(
                        "the line is over {}, and an event may be at most {most}",
                        EventSize(longest)
                    ));
                }
                _ => {}
            }
            let line = str::from_utf8(&self.buffer)
                .map_err(|_| "not UTF-8 text; save the file as UTF-8, or if it is compressed, unpack it")?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() {
                continue;
            }
            self.hash_so_far.update(line);
            let mut event = cloudevent::read(line).map_err(|cause| match line {
                _ if line.starts_with('[') => {
                    "a JSON array; give one event a line, as `jq -c '.[]'` does".to_owned()
                }
                "{" => "an event over several lines; give one event a line, as `jq -c .` does".to_owned(),
                _ if line.contains("}\r") => {
                    "its lines end with CR alone; save the file with LF or CRLF".to_owned()
                }
                _ => cause,
            })?;
            event.id.get_or_insert_with(|| {
                let digest: [u8; 32] = self.hash_so_far.clone().finalize().into();
                Uuid::from_bytes(std::array::from_fn(|index| digest[index])).to_string()
            });
            // The default source is used in place of the program's, so that any program sees a second import as a
            // repeat.
            return Draft::new(event, sequence, DEFAULT_SOURCE, most)
                .and_then(|draft| self.encoding.check_event(&draft.event).map(|()| Some(draft)))
                .map_err(|error| error.to_string());
        }
    }
}
