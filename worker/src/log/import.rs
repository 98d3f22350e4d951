use futures_util::{FutureExt, future::BoxFuture};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use uuid::Uuid;

use super::{Draft, Numbering, append};
use crate::{
    Error, Result,
    engine::Engine,
    event::cloudevent,
    limits::EventSize,
    names::{DEFAULT_SEQUENCE, DEFAULT_SOURCE, check_name},
    store::{Encoding, spans},
};

const BATCH_EVENTS: usize = 2000;
const BATCH_WEIGHT: usize = 4 * 1024 * 1024;

/// An import of JSON Lines that happens when it is awaited, in constant memory.
///
/// Each line is a CloudEvent that needs only its `type`. It stops at the first bad line, with all before it
/// stored, and running it again stores nothing twice. No handler runs inline.
#[must_use = "nothing is imported until this is awaited"]
pub struct Import<'a> {
    engine: &'a Engine,
    lines: Lines<'a>,
    sequence: String,
    on_progress: Box<dyn FnMut(Imported) + Send + 'a>,
}

/// What an import has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Events stored.
    pub stored: u64,
    /// Events that the sequence already had.
    pub duplicates: u64,
}

impl<'a> Import<'a> {
    pub(crate) fn new(engine: &'a Engine, input: impl AsyncBufRead + Send + Unpin + 'a) -> Self {
        let lines = Lines {
            input: Box::new(input),
            buffer: Vec::new(),
            number: 0,
            so_far: Sha256::new(),
            most: engine.settings.max_event_size,
            encoding: engine.store.encoding(),
        };
        Self { engine, lines, sequence: DEFAULT_SEQUENCE.to_owned(), on_progress: Box::new(drop) }
    }

    /// Imports into this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Calls this with the counts so far, after each batch.
    pub fn on_progress(self, report: impl FnMut(Imported) + Send + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    async fn run(mut self) -> Result<Imported> {
        check_name(&self.sequence).map_err(|cause| Error::InvalidEvent(format!("the sequence {cause}")))?;
        let (mut imported, mut summarised) = (Imported::default(), 0);
        let stopped =
            |line, cause, Imported { stored, duplicates }| Error::Import { line, cause, stored, duplicates };

        let mut batch = self.lines.batch(&self.sequence).await;
        loop {
            // The next batch is parsed while the database works on this one.
            let next = async {
                if batch.end.is_none() { Some(self.lines.batch(&self.sequence).await) } else { None }
            };
            let (stored, next) = tokio::join!(store(self.engine, &mut batch.drafts), next);
            stored.map_err(|error| stopped(batch.first_line, error.to_string(), imported))?;

            let duplicates = batch.drafts.iter().filter(|draft| draft.duplicate).count() as u64;
            imported.duplicates += duplicates;
            imported.stored += batch.drafts.len() as u64 - duplicates;
            (self.on_progress)(imported);
            // There may be no worker to do it. It only speeds searches, so a failure can be left to one.
            if imported.stored >= summarised + spans::BLOCK as u64 {
                summarised += spans::BLOCK as u64;
                let _ = spans::extend(&self.engine.store, &self.sequence).await;
            }

            batch = match (next, batch.end) {
                (Some(next), _) => next,
                (None, Some(Err(cause))) => return Err(stopped(self.lines.number, cause, imported)),
                (None, _) => return Ok(imported),
            };
        }
    }
}

impl<'a> IntoFuture for Import<'a> {
    type Output = Result<Imported>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

async fn store(engine: &Engine, drafts: &mut [Draft]) -> Result<()> {
    loop {
        let outcome = async {
            let mut transaction = engine.store.begin().await?;
            let outcome = append(&mut transaction, drafts, None, Numbering::Now).await;
            transaction.settle(outcome).await
        };
        match outcome.await {
            Err(error @ Error::Conflict(_)) => engine.trouble.report("importing", &error),
            outcome => {
                engine.wake_worker();
                return outcome;
            }
        }
    }
}

struct Lines<'a> {
    input: Box<dyn AsyncBufRead + Send + Unpin + 'a>,
    buffer: Vec<u8>,
    number: u64,
    /// Of the lines without their surrounding space, so that line endings and blank lines change no id.
    so_far: Sha256,
    most: EventSize,
    encoding: &'a Encoding,
}

struct Batch {
    drafts: Vec<Draft>,
    first_line: u64,
    /// The end of the input, or a bad line.
    end: Option<Result<(), String>>,
}

impl Lines<'_> {
    async fn batch(&mut self, sequence: &str) -> Batch {
        let mut batch = Batch { drafts: Vec::new(), first_line: self.number + 1, end: None };
        let mut weight = 0;
        while batch.end.is_none() && batch.drafts.len() < BATCH_EVENTS && weight < BATCH_WEIGHT {
            match self.next(sequence).await {
                Ok(Some(draft)) => {
                    weight += draft.event.weight();
                    batch.drafts.push(draft);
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
            self.so_far.update(line);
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
                let digest: [u8; 32] = self.so_far.clone().finalize().into();
                Uuid::from_bytes(std::array::from_fn(|index| digest[index])).to_string()
            });
            // Not the program's source, so that any program sees a second import as a repeat.
            return Draft::new(event, sequence, DEFAULT_SOURCE, most)
                .and_then(|draft| self.encoding.check_event(&draft.event).map(|()| Some(draft)))
                .map_err(|error| error.to_string());
        }
    }
}
