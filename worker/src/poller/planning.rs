//! Fits a poller's bookmark to its table's present shape, and to what operators have asked for.

use std::time::Instant;

use chrono::{TimeDelta, Utc};

use super::{
    bookmark::{Bookmark, Purpose, Stage, Sweep},
    queries::{self, Requests},
    reader::Reader,
    shape::Shape,
    wiring::wiring_error,
};
use crate::{Result, Start, log::events};

impl Reader<'_> {
    /// Looks up the table's shape, and adjusts the bookmark to any change in the table or in the poller's settings.
    /// Fails if the key's columns have changed, since the stored hashes go by the old key.
    pub(super) async fn load_shape(&mut self) -> Result<Shape> {
        let (mut shape, bookmark) =
            (Shape::of(&self.poller.settings, &mut self.source).await?, &mut self.bookmark);
        let has_hashes = !bookmark.key.is_empty();
        if has_hashes && bookmark.key != shape.key_names() {
            let before = bookmark.key.join(", ");
            return Err(wiring_error(
                "key",
                format!("its key was `{before}`; for another key, give the poller a new name"),
            ));
        }
        bookmark.owes_sweep |= bookmark.edits.note(self.poller, &shape, has_hashes);
        shape.include_earlier(&bookmark.edits.earlier_watched);

        let stamps: Vec<_> = shape.stamp_columns().iter().map(|column| column.signature()).collect();
        if bookmark.stamps != stamps {
            (bookmark.look_back, bookmark.arrivals) = (None, None);
        }
        (bookmark.key, bookmark.stamps, bookmark.left_out) =
            (shape.key_names(), stamps, shape.left_out.clone());
        let key_types: Vec<_> = shape.table.key.iter().map(|column| column.signature()).collect();
        let before = std::mem::replace(&mut bookmark.key_types, key_types);
        if !before.is_empty() && before != bookmark.key_types {
            self.forget_places();
        }
        Ok(shape)
    }

    /// Loads the shape for a new reader, and checks that the source still accepts the places in the bookmark. The last
    /// reader may have failed at such a place, as when an enum has lost a label.
    pub(super) async fn load_first_shape(&mut self) -> Result<Shape> {
        let (shape, Bookmark { sweep, look_back, .. }) = (self.load_shape().await?, &self.bookmark);
        let swept = sweep.iter().filter_map(|sweep| match &sweep.stage {
            Stage::Rows(after) => after.clone(),
            Stage::Hashes(_) => None,
        });
        let places =
            Vec::from_iter(swept.chain(look_back.iter().filter_map(|look| look.progress.after.clone())));
        for place in places {
            if !shape.table.accepts(&mut self.source, shape.table.key_place(&place)).await? {
                self.forget_places();
            }
        }
        let now = Utc::now();
        self.learn_zones(&shape, [now, now]).await?;
        Ok(shape)
    }

    /// Makes any look-back or sweep that is under way begin again, because the keys no longer sort as they did.
    fn forget_places(&mut self) {
        (self.bookmark.look_back, self.last_key, self.owes_look_back) = (None, None, true);
        if let Some(sweep) = &mut self.bookmark.sweep {
            *sweep = Sweep { purpose: sweep.purpose, edit: sweep.edit, ..Sweep::default() };
        }
    }

    /// Takes up operators' requests, and starts a sweep if one is due.
    pub(super) async fn plan(&mut self) -> Result<()> {
        let settings = &self.poller.settings;
        if self.bookmark.settled.is_none() {
            let purpose =
                if settings.start == Start::Now { Purpose::Baseline(None) } else { Purpose::Compare };
            self.bookmark.sweep = Some(Sweep { purpose, ..Sweep::default() });
            return Ok(());
        }
        let conn = &mut self.context.engine.store.connect_for_bookkeeping().await?;
        let (Requests { orders: asked, resend_since, confirmed_edit }, now) =
            (queries::requests(conn, self.context.track.id).await?, events::now(conn).await?);
        let Bookmark { obeyed, sweep, swept_at, edits, owes_sweep, .. } = &mut self.bookmark;
        if std::mem::replace(&mut obeyed.polls, asked.polls) != asked.polls {
            (self.owes_look_back, self.gap_check_at) = (true, Instant::now());
        }
        // A sweep that is under way may be past the row that the operator has in mind. So a request for a sweep stays
        // pending, and starts another sweep when this one has ended.
        if sweep.is_some() {
            return Ok(());
        }
        edits.confirm(confirmed_edit);
        let pause = settings.sweep.and_then(|pause| TimeDelta::from_std(pause).ok());
        let is_time = pause.zip(*swept_at).is_some_and(|(pause, last)| *owes_sweep || last + pause <= now);
        if is_time || *obeyed != asked {
            let purpose = if obeyed.resends == asked.resends {
                Purpose::Compare
            } else {
                Purpose::Resend(resend_since)
            };
            *sweep = Some(Sweep { purpose, edit: edits.number, ..Sweep::default() });
            (*obeyed, *owes_sweep) = (asked, false);
        }
        Ok(())
    }
}
