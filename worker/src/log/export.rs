//! Writes events as CloudEvents, one a line.

use std::collections::HashSet;

use futures_util::TryStreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::{Read, events, numbering, read::PAGE};
use crate::{Error, RecordedEvent, Result};

struct LineWriter<W> {
    to: BufWriter<W>,
    count: u64,
    /// The serials of the events that were written before they had a position.
    staged: HashSet<i64>,
}

pub(super) async fn export(read: Read<'_>, to: impl AsyncWrite + Unpin) -> Result<u64> {
    let mut lines =
        LineWriter { to: BufWriter::with_capacity(1 << 16, to), count: 0, staged: HashSet::new() };
    if read.within.is_none() && read.is_whole_sequence() && read.store.connect().await?.leaves_staged() {
        lines.write_without_numbering(read).await?;
    } else {
        lines.write_all(read).await?;
    }
    lines.to.flush().await.map_err(Error::Io)?;
    Ok(lines.count)
}

impl<W: AsyncWrite + Unpin> LineWriter<W> {
    async fn write_all(&mut self, read: Read<'_>) -> Result<()> {
        let mut events = read.into_stream();
        while let Some(event) = events.try_next().await? {
            if !self.staged.remove(&event.serial) {
                self.write(&event).await?;
            }
        }
        Ok(())
    }

    /// Writes a whole sequence for a process that must not write to the database. Such a process cannot give positions,
    /// so the events that have none come last.
    async fn write_without_numbering(&mut self, Read { store, sequence, .. }: Read<'_>) -> Result<()> {
        let newest = events::newest_staged(&mut store.connect().await?, &sequence).await?.unwrap_or(0);
        let (mut position, mut serial) = (0, 0);
        loop {
            let mut conn = store.connect().await?;
            let staged = events::staged(&mut conn, &sequence, (serial, newest), PAGE).await?.events;
            let head = numbering::settled_head(&mut conn, &sequence).await?;
            drop(conn);
            // A worker may have numbered some staged events meanwhile. Those are written first, and the page of staged
            // events is then read again.
            if head > position {
                self.write_all(Read::new(store, None, position + 1..=head).sequence(&sequence)).await?;
                position = head;
            } else {
                for event in &staged {
                    self.write(event).await?;
                    self.staged.insert(event.serial);
                    serial = event.serial;
                }
            }
            if staged.is_empty() {
                return Ok(());
            }
        }
    }

    async fn write(&mut self, event: &RecordedEvent) -> Result<()> {
        self.count += 1;
        self.to.write_all((event.to_cloudevent() + "\n").as_bytes()).await.map_err(Error::Io)
    }
}
