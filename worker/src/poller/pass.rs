//! One poll is a pass over the rows that changed since a little before the last one began, a page at a time.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Poller, shape::Shape};
use crate::{
    Error, NewEvent, Result, Start,
    key::Key,
    log::{Draft, Numbering, append},
    names::excerpt,
    observer::Post,
    store::{Conn, events, hashes, pollers, tables::TableRow},
};

pub(super) enum Pass {
    Unfinished,
    Finished,
}

/// Where a poller is. It is committed with each page's events; a page that had none need not be, since
/// reading it again would find the same hashes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Bookmark {
    /// The oldest timestamp worth reading. There is none until the first pass has ended.
    since: Option<DateTime<Utc>>,
    /// When the pass under way began, by the database's clock, and the last row that it read.
    under_way: Option<(DateTime<Utc>, String)>,
}

/// What a poller keeps between pages.
pub(super) struct Reader {
    bookmark: Bookmark,
    /// Looked up for each pass, so that a change to the table needs no restart.
    shape: Option<Shape>,
}

/// Reads one page. After an error `reader` is empty, and the next step starts from what was committed.
pub(super) async fn step(poller: &Poller, post: &Post, reader: &mut Option<Reader>) -> Result<Pass> {
    let mut conn = post.engine.store.connect_for_chore().await?;
    let Reader { bookmark, shape } = match reader.take() {
        Some(reader) => reader,
        None => Reader { bookmark: stored_bookmark(&mut conn, post).await?, shape: None },
    };
    let shape = match shape {
        Some(shape) => shape,
        None => Shape::of(poller, &mut conn).await?,
    };
    let (began, place) = match &bookmark.under_way {
        Some((began, place)) => (*began, Some(place.as_str())),
        None => (events::now(&mut conn).await?, None),
    };
    let rows = shape.pager.page(&mut conn, bookmark.since, place, poller.batch).await?;

    let next = match rows.last().filter(|_| rows.len() == poller.batch as usize) {
        Some(last) => Bookmark { since: bookmark.since, under_way: Some((began, last.place.clone())) },
        None => {
            let since = TimeDelta::from_std(poller.overlap)
                .ok()
                .and_then(|overlap| began.checked_sub_signed(overlap));
            Bookmark { since: since.max(Some(DateTime::UNIX_EPOCH)), under_way: None }
        }
    };
    let (hashes, mut drafts) = changes(poller, post, &shape, &mut conn, rows).await?;
    drop(conn);

    let is_first_pass = bookmark.since.is_none();
    if is_first_pass && poller.start == Start::Now {
        drafts.clear();
    }
    if is_first_pass || !hashes.is_empty() {
        commit(post, &next, &hashes, &mut drafts).await?;
    }
    let pass = if next.under_way.is_some() { Pass::Unfinished } else { Pass::Finished };
    *reader = Some(Reader { shape: next.under_way.is_some().then_some(shape), bookmark: next });
    Ok(pass)
}

async fn stored_bookmark(conn: &mut Conn<'_>, post: &Post) -> Result<Bookmark> {
    let json = pollers::all(conn).await?.remove(&post.track.id).and_then(|poller| poller.bookmark);
    let bookmark = json.as_deref().map(serde_json::from_str).transpose();
    Ok(bookmark
        .map_err(|error| Error::Decode(format!("its bookmark cannot be read: {error}")))?
        .unwrap_or_default())
}

/// The new hashes of the rows that have changed, and their events.
async fn changes(
    poller: &Poller,
    post: &Post,
    shape: &Shape,
    conn: &mut Conn<'_>,
    rows: Vec<TableRow>,
) -> Result<(HashMap<Key, i64>, Vec<Draft>)> {
    let (mut hashes, mut drafts) = (HashMap::new(), Vec::new());
    if rows.is_empty() {
        return Ok((hashes, drafts));
    }
    let unfit = |place: &str, cause: String| {
        Error::InvalidEvent(format!("the row of `{}` at {}: {cause}", poller.table, excerpt(place, 200)))
    };
    let identities =
        rows.iter().map(|row| shape.identify(&row.json).map_err(|cause| unfit(&row.place, cause)));
    let identities = identities.collect::<Result<Vec<_>>>()?;
    let known = hashes::of(conn, post.track.id, identities.iter().map(|(key, _)| &**key).collect()).await?;

    for ((row, (key, hash)), known) in rows.into_iter().zip(identities).zip(known) {
        if known != Some(hash) {
            let mut event =
                NewEvent::new(format!("{}.changed", poller.name)).stream(format!("{}-{key}", poller.name));
            event.data = Some(row.json);
            event.check().map_err(|cause| unfit(&row.place, cause))?;
            drafts.push(Draft::new(event, &poller.sequence, &post.engine.settings.source)?);
            hashes.insert(key, hash);
        }
    }
    Ok((hashes, drafts))
}

async fn commit(
    post: &Post,
    bookmark: &Bookmark,
    hashes: &HashMap<Key, i64>,
    drafts: &mut [Draft],
) -> Result<()> {
    let mut transaction = post.engine.store.begin_chore(post.lease).await?;
    hashes::put(&mut transaction, post.track.id, hashes).await?;
    let bookmark = serde_json::json!(bookmark).to_string();
    pollers::advance(&mut transaction, post.track.id, &bookmark, drafts.len() as u32).await?;
    append(&mut transaction, drafts, None, Numbering::Now).await?;
    transaction.commit().await?;
    post.engine.wake_worker();
    Ok(())
}
