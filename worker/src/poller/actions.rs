//! An operator's actions on pollers. Each is stored as a request, which the poller's worker carries out.

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, Kind};

use super::{
    bookmark::RequestCounts,
    feature::PollerDetails,
    queries::{self, Requests},
};
use crate::{
    Error, Operator, Result,
    runtime::operator::{confirmation::counted, find},
};

impl Operator {
    /// Asks a poller to poll at once, over its whole overlap.
    pub async fn poll_now(&self, poller: &str) -> Result<()> {
        self.ask(
            poller,
            RequestCounts { polls: 1, ..RequestCounts::default() },
            None,
            format!("asked {poller} to poll"),
        )
        .await
    }

    /// Asks a poller to compare its whole table with what it has published.
    pub async fn sweep(&self, poller: &str) -> Result<()> {
        self.ask(
            poller,
            RequestCounts { sweeps: 1, ..RequestCounts::default() },
            None,
            format!("asked {poller} to sweep"),
        )
        .await
    }

    /// Asks a poller to publish its rows again as they are now, changed or not: those stamped since a time, or all.
    pub async fn resend_rows(&self, poller: &str, since: Option<DateTime<Utc>>) -> Result<()> {
        let which = since.map_or("all its rows".to_owned(), |since| format!("its rows since {since}"));
        self.ask(
            poller,
            RequestCounts { resends: 1, ..RequestCounts::default() },
            since,
            format!("asked {poller} to send {which} again"),
        )
        .await
    }

    /// Asks a poller to publish the deletes that it has withheld since an edit of its `filter`, `table`, `source` or
    /// soft-delete column. Returns how many such deletes the poller has counted.
    pub async fn confirm_deletes(&self, poller: &str) -> Result<u64> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let track = find(conn, poller, Some(Kind::Poller)).await?.live_track;
        let row = queries::all(conn).await?.remove(&track).filter(|row| row.withheld_deletes() > 0);
        let row = row
            .ok_or_else(|| Error::Refused(format!("`{poller}` has no deletes that wait to be confirmed")))?;
        let count = row.withheld_deletes();
        self.check_count(count, "delete")?;
        queries::confirm_edit(conn, track, row.bookmark.edits.number).await?;
        action
            .commit(
                AuditAction::DeletesConfirmed,
                poller,
                format!("confirmed {} of {poller}", counted(count, "delete")),
            )
            .await?;
        Ok(count)
    }

    async fn ask(
        &self,
        poller: &str,
        more: RequestCounts,
        mut since: Option<DateTime<Utc>>,
        what: String,
    ) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let registered = find(conn, poller, Some(Kind::Poller)).await?;
        if registered.declared.details.get::<PollerDetails>()?.is_outbox && more.polls == 0 {
            return Err(Error::Refused(format!(
                "`{poller}` reads an outbox, which keeps no row that it has published"
            )));
        }
        // If an earlier request to resend is still waiting, the two become one request that covers both.
        let track = registered.live_track;
        let Requests { orders: asked, resend_since: earlier, .. } = queries::requests(conn, track).await?;
        if queries::all(conn)
            .await?
            .get(&track)
            .is_some_and(|row| row.bookmark.obeyed.resends != asked.resends)
        {
            since = since.min(earlier);
        }
        queries::ask(conn, track, more, since).await?;
        let done = match more {
            RequestCounts { polls: 1.., .. } => AuditAction::PollRequested,
            RequestCounts { sweeps: 1.., .. } => AuditAction::SweepRequested,
            _ => AuditAction::RowsResent,
        };
        action.commit(done, poller, what).await
    }
}
