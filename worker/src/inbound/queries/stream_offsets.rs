//! How far each inbound source has read a RabbitMQ stream.

use crate::{
    Result,
    db::{Conn, Sql},
    transport::StreamOffset,
};

pub(crate) async fn of(conn: &mut Conn<'_>, track: i64) -> Result<Vec<StreamOffset>> {
    Sql::new("SELECT stream, epoch, last_offset, last_hash FROM ensue._stream_offsets WHERE track = {track}")
        .bind("track", track)
        .all(conn, |row| {
            Ok(StreamOffset {
                stream: row.named("stream")?,
                epoch: row.named("epoch")?,
                offset: row.named("last_offset")?,
                hash: row.named("last_hash")?,
            })
        })
        .await
}

pub(crate) async fn set(conn: &mut Conn<'_>, track: i64, last: &StreamOffset) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._stream_offsets (track, stream, epoch, last_offset, last_hash)
        VALUES ({track}, {stream}, {epoch}, {offset}, {hash})
        ON CONFLICT (track, stream) DO UPDATE
        SET epoch = excluded.epoch, last_offset = excluded.last_offset, last_hash = excluded.last_hash",
    )
    .bind("track", track)
    .bind("stream", &last.stream)
    .bind("epoch", last.epoch)
    .bind("offset", last.offset)
    .bind("hash", last.hash)
    .execute(conn)
    .await
    .map(drop)
}
