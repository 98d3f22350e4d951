//! The application's reads of a sequence or a stream, which go page by page.

use std::ops::{Bound, RangeBounds};

use futures_util::{FutureExt, Stream, TryStreamExt, future::BoxFuture, stream};
use sqlx::Transaction;
use tokio::io::AsyncWrite;

use super::{events, numbering};
use crate::{
    Database, Error, RecordedEvent, Result,
    db::{Conn, Store},
    filter::Filter,
    names::DEFAULT_SEQUENCE,
    upcast::UpcastChain,
};

pub(super) const PAGE: u32 = 1000;

/// A read of events, in order. Await it for a `Vec`, or take it a page at a time as a stream.
#[must_use = "nothing is read until this is awaited"]
pub struct Read<'a> {
    pub(super) store: &'a Store,
    /// The transaction that the read joins, if any.
    pub(super) within: Option<Conn<'a>>,
    pub(super) sequence: String,
    upcasts: Option<&'a UpcastChain>,
    stream: Option<String>,
    /// The lower bound of the range `after < n <= until`, where `n` is a position, or a version if a stream is read.
    after: i64,
    until: i64,
}

impl<'a> Read<'a> {
    pub(crate) fn new(store: &'a Store, stream: Option<String>, range: impl RangeBounds<i64>) -> Self {
        let (after, until) = after_and_until(&range);
        let sequence = DEFAULT_SEQUENCE.to_owned();
        Self {
            store,
            within: None,
            sequence,
            upcasts: None,
            stream,
            after: after.unwrap_or(0),
            until: until.unwrap_or(i64::MAX),
        }
    }

    /// Reads this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Reads a stream inside your transaction, and so takes no second connection and sees the events that you have
    /// published. A read by position cannot join a transaction, since positions are given after commit.
    pub fn within<DB: Database>(self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        let conn = self.store.borrow::<DB>(transaction);
        self.on(Some(conn))
    }

    pub(crate) fn on(self, within: Option<Conn<'a>>) -> Self {
        Self { within, ..self }
    }

    pub(crate) fn with_upcasts(self, upcasts: &'a UpcastChain) -> Self {
        Self { upcasts: Some(upcasts), ..self }
    }

    /// Gives the events as they are stored, without the program's upcasts.
    pub fn as_stored(self) -> Self {
        Self { upcasts: None, ..self }
    }

    /// Gives the events one by one, in constant memory. A read by position ends where the log ended when the read
    /// began.
    pub fn into_stream(self) -> impl Stream<Item = Result<RecordedEvent>> + Send + Unpin + 'a {
        let upcasts = self.upcasts;
        let upcast = move |stored: RecordedEvent| {
            let Some(upcasts) = upcasts else { return Ok(stored) };
            let id = stored.meta.id().to_owned();
            upcasts.convert(stored).map_err(|failure| Error::Decode(format!("event {id}: {failure}")))
        };
        let pages = stream::once(self.bounded()).map_ok(|read| stream::try_unfold(read, Self::next_page));
        Box::pin(
            pages.try_flatten().map_ok(move |page| stream::iter(page.into_iter().map(upcast))).try_flatten(),
        )
    }

    /// Writes the events as CloudEvents, one a line, in constant memory and as they are stored. Returns how many there
    /// were.
    pub async fn export(self, to: impl AsyncWrite + Unpin) -> Result<u64> {
        super::export::export(self.as_stored(), to).await
    }

    pub(super) fn is_whole_sequence(&self) -> bool {
        (&self.stream, self.after, self.until) == (&None, 0, i64::MAX)
    }

    async fn bounded(mut self) -> Result<Self> {
        let head = match (&mut self.within, &self.stream) {
            (None, _) => numbering::settled_head(&mut self.store.connect().await?, &self.sequence).await?,
            (Some(conn), Some(stream)) => events::stream_version(conn, &self.sequence, stream).await?,
            (Some(_), None) => {
                let cause = "only a stream can be read within a transaction, since events get their positions after commit";
                return Err(Error::InvalidArgument(cause.to_owned()));
            }
        };
        // No stream is longer than its sequence, so the head is a bound for versions too.
        self.until = self.until.min(head);
        Ok(self)
    }

    async fn next_page(mut self) -> Result<Option<(Vec<RecordedEvent>, Self)>> {
        if self.after >= self.until {
            return Ok(None);
        }
        let mut taken = self.store.connect_unless(self.within.as_mut().map(Conn::lend)).await?;
        let conn = &mut taken;
        let limit = u32::try_from(self.until.saturating_sub(self.after)).map_or(PAGE, |left| left.min(PAGE));
        let (page, last) = match &self.stream {
            Some(stream) => {
                let page =
                    events::stream(conn, &self.sequence, stream, (self.after, self.until), limit).await?;
                let last = page.events.last().and_then(|event| event.meta.version).filter(|_| page.cut);
                (page, last.unwrap_or(self.until))
            }
            None => {
                let until = self.after + i64::from(limit);
                let page =
                    events::range(conn, &self.sequence, (self.after, until), &Filter::all(), limit).await?;
                let last = page.events.last().map(RecordedEvent::position).filter(|_| page.cut);
                let last = match page.events[..] {
                    // The page's events have been pruned. Millions more may have been, so the read skips to the next
                    // event that exists.
                    [] => events::next_position(conn, &self.sequence, until)
                        .await?
                        .map_or(self.until, |next| next - 1),
                    _ => last.unwrap_or(until),
                };
                (page, last)
            }
        };
        drop(taken);
        self.after = last;
        Ok(Some((page.events, self)))
    }
}

impl<'a> IntoFuture for Read<'a> {
    type Output = Result<Vec<RecordedEvent>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.into_stream().try_collect().boxed()
    }
}

/// Converts a range to the bounds in `after < n <= until`. An end that is open gives `None`.
pub(crate) fn after_and_until(range: &impl RangeBounds<i64>) -> (Option<i64>, Option<i64>) {
    let after = match range.start_bound() {
        Bound::Included(first) => Some(first.saturating_sub(1).max(0)),
        Bound::Excluded(after) => Some(*after.max(&0)),
        Bound::Unbounded => None,
    };
    let until = match range.end_bound() {
        Bound::Included(last) => Some(*last),
        Bound::Excluded(end) => Some(end.saturating_sub(1)),
        Bound::Unbounded => None,
    };
    (after, until)
}
