//! Imports events from JSON Lines, in one transaction for each batch.

use futures_util::{FutureExt, future::BoxFuture};
use tokio::io::AsyncBufRead;

use crate::{
    Error, Imported, Result,
    log::{Draft, Numbering, append, flows, import::LineReader, spans},
    names::{DEFAULT_SEQUENCE, check_name},
    runtime::Engine,
};

/// An import of JSON Lines that happens when it is awaited, in constant memory.
///
/// Each line is a CloudEvent that needs only its `type`. The import stops at the first bad line, with all the lines
/// before it stored, and running it again stores nothing twice. No handler runs inline, so an event that needs a guard
/// is a bad line.
#[must_use = "nothing is imported until this is awaited"]
pub struct Import<'a> {
    engine: &'a Engine,
    lines: LineReader<'a>,
    sequence: String,
    on_progress: Box<dyn FnMut(Imported) + Send + 'a>,
}

impl<'a> Import<'a> {
    pub(crate) fn new(engine: &'a Engine, input: impl AsyncBufRead + Send + Unpin + 'a) -> Self {
        let lines = LineReader::new(input, engine.settings.max_event_size, engine.store.encoding());
        Self { engine, lines, sequence: DEFAULT_SEQUENCE.to_owned(), on_progress: Box::new(drop) }
    }

    /// Imports into this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Calls `report` with the counts so far, after each batch.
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
            let refused = stored.map_err(|error| stopped(batch.first_line, error.to_string(), imported))?;
            batch.drafts.truncate(refused.as_ref().map_or(usize::MAX, |(index, _)| *index));

            let duplicates = batch.drafts.iter().filter(|draft| draft.duplicate).count() as u64;
            imported.duplicates += duplicates;
            imported.stored += batch.drafts.len() as u64 - duplicates;
            (self.on_progress)(imported);
            if let Some((index, cause)) = refused {
                return Err(stopped(batch.lines[index], cause, imported));
            }
            // The import summarises full blocks itself, since there may be no worker to do it. Summaries only serve
            // searches and the catalogue, so after a failure the block is left to a worker.
            if imported.stored >= summarised + spans::BLOCK as u64 {
                summarised += spans::BLOCK as u64;
                let _ = spans::extend(&self.engine.store, &self.sequence).await;
                let _ = flows::extend(&self.engine.store, &self.sequence, i64::MAX).await;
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

/// Stores the drafts that come before the first which needs a guard. Returns that one's index and its refusal.
async fn store(engine: &Engine, mut drafts: &mut [Draft]) -> Result<Option<(usize, String)>> {
    let mut refused = None;
    loop {
        let outcome = async {
            let mut transaction = engine.store.begin().await?;
            let outcome = append(&mut transaction, drafts, None, Numbering::Now).await;
            transaction.settle(outcome).await
        };
        match outcome.await {
            Err(error @ Error::Conflict(_)) => engine.errors.report("importing", &error),
            Err(ref error @ Error::Unguarded { ref event_type, .. }) => {
                let is_refused =
                    |draft: &Draft| !draft.duplicate && draft.event.meta.event_type() == event_type;
                let index = drafts.iter().position(is_refused).unwrap_or(0);

                (drafts, refused) = (&mut drafts[..index], Some((index, error.to_string())));
            }
            outcome => {
                engine.wake_worker();
                return outcome.map(|()| refused);
            }
        }
    }
}
