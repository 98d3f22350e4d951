//! An operator's orders to pollers. They are stored, and the poller's worker carries them out.

use chrono::{DateTime, Utc};
use ensue_model::Kind;

use super::{Operator, find};
use crate::{Error, Result, poller::Orders, store::pollers};

impl Operator {
    /// Has a poller poll at once, over its whole overlap.
    pub async fn poll_now(&self, poller: &str) -> Result<()> {
        self.ask(poller, Orders { polls: 1, ..Orders::default() }, None, format!("asked {poller} to poll"))
            .await
    }

    /// Has a poller compare its whole table with what it has published.
    pub async fn sweep(&self, poller: &str) -> Result<()> {
        self.ask(poller, Orders { sweeps: 1, ..Orders::default() }, None, format!("asked {poller} to sweep"))
            .await
    }

    /// Has a poller publish its rows again as they are now, changed or not: those stamped since a time, or all.
    pub async fn resend_rows(&self, poller: &str, since: Option<DateTime<Utc>>) -> Result<()> {
        let which = since.map_or("all its rows".to_owned(), |since| format!("its rows since {since}"));
        self.ask(
            poller,
            Orders { resends: 1, ..Orders::default() },
            since,
            format!("asked {poller} to send {which} again"),
        )
        .await
    }

    async fn ask(
        &self,
        poller: &str,
        more: Orders,
        mut since: Option<DateTime<Utc>>,
        what: String,
    ) -> Result<()> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let registered = find(conn, poller, Some(Kind::Poller)).await?;
        if registered.declared.details.is_outbox && more.polls == 0 {
            return Err(Error::Refused(format!(
                "`{poller}` reads an outbox, which keeps no row that it has published"
            )));
        }
        // Two orders that wait together become one, which covers both.
        let (track, (asked, earlier)) =
            (registered.live_track, pollers::orders(conn, registered.live_track).await?);
        if pollers::all(conn)
            .await?
            .get(&track)
            .is_some_and(|row| row.bookmark.obeyed.resends != asked.resends)
        {
            since = since.min(earlier);
        }
        pollers::ask(conn, track, more, since).await?;
        action.commit(poller, what).await
    }
}
