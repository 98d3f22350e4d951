//! What an operator sees of alerts, and does with them.

use std::time::Duration;

use ensue_model::{Alert, AlertSummary, AuditAction, Concern, ConcernCause, Status, Urgency, format, record};

use super::{
    events,
    queries::{self, AlertRow},
};
use crate::{Error, Operator, Result, db::Conn, log::events::now, runtime::operator::MAX_PAGE};

const LONGEST_SILENCE: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) async fn add_to_status(conn: &mut Conn<'_>, status: &mut Status) -> Result<()> {
    let thresholds = queries::settings(conn).await?.thresholds;
    let names =
        status.observers.iter().map(|one| &one.name).chain(status.pollers.iter().map(|one| &one.name));
    let limits = names.filter_map(|name| {
        Some((name.clone(), thresholds.of_name(name).lag?.as_millis().try_into().unwrap_or(u64::MAX)))
    });
    let lag_limit_millis = limits.collect();
    status.alerts = record!(AlertSummary { open: queries::count_open(conn).await?, lag_limit_millis });
    Ok(())
}

impl Operator {
    /// Returns up to `limit` alerts, newest first. `open` selects only the open ones, or only the resolved ones. For the
    /// next page, give the last alert's id as `before`.
    pub async fn alerts(&self, open: Option<bool>, before: Option<i64>, limit: u32) -> Result<Vec<Alert>> {
        let conn = &mut self.engine.store.connect().await?;
        let rows = queries::list(conn, open, before.unwrap_or(i64::MAX), limit.clamp(1, MAX_PAGE)).await?;
        let now = now(conn).await?;
        Ok(rows.into_iter().filter_map(|row| row.into_alert(now)).collect())
    }

    /// Keeps an alert's fault from raising a new alert for this long, which is at most a year. An open alert is still
    /// resolved as usual, so that nobody is left thinking that it goes on.
    pub async fn silence_alert(&self, id: i64, time: Duration) -> Result<Alert> {
        if !(Duration::from_secs(1)..=LONGEST_SILENCE).contains(&time) {
            return Err(Error::InvalidArgument("a silence must last from a second to a year".to_owned()));
        }
        self.set_silence(id, Some(time)).await
    }

    /// Ends the silence of an alert's fault. If that fault has come back and lasted, it is raised at the next check.
    pub async fn unsilence_alert(&self, id: i64) -> Result<Alert> {
        self.set_silence(id, None).await
    }

    /// Raises an alert that is only a test. It goes to the receivers as any other does, and resolves by itself.
    pub async fn test_alert(&self) -> Result<Alert> {
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let (settings, now) = (queries::lock(conn).await?, now(conn).await?);
        let concern = Concern::of_program(
            ConcernCause::Test,
            Urgency::Ready,
            &format!("This is a test. Sender: {}", self.who),
        );
        let mut row = AlertRow { raised_at: Some(now), ..AlertRow::new(String::new(), concern, now) };
        // Each test is a fault of its own, so that a second one is sent while the first is still open.
        row.fault.clone_from(&row.stream);
        queries::put(conn, &mut row).await?;
        events::publish(&self.engine, conn, &row, settings.dashboard_url.as_deref()).await?;
        action.commit_about(AuditAction::AlertTested, None, "sent a test alert").await?;
        row.into_alert(now).ok_or_else(|| Error::NotFound("the test alert was not stored".to_owned()))
    }

    async fn set_silence(&self, id: i64, time: Option<Duration>) -> Result<Alert> {
        let missing = || Error::NotFound(format!("there is no alert {id}"));
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        queries::lock(conn).await?;
        let (row, now) = (queries::find(conn, id).await?.ok_or_else(missing)?, now(conn).await?);
        if matches!(row.concern.cause, ConcernCause::DatabaseLost | ConcernCause::Test) {
            return Err(Error::Refused(format!(
                "alert {id} cannot be silenced, since tests and a lost database are always reported"
            )));
        }
        if time.is_none() && row.silenced_until.is_none_or(|until| until <= now) {
            return Err(Error::Refused(format!("alert {id} is not silenced")));
        }
        let silenced_until = time.map(|time| now + time);
        queries::silence(conn, &row.fault, silenced_until).await?;
        let name = row.concern.name.as_deref();
        let alert = name.map_or(format!("alert {id}"), |name| format!("alert {id} of {name}"));
        let (done, what) = match time {
            Some(time) => (
                AuditAction::AlertSilenced,
                format!("silenced {alert} for {}", format::seconds(time.as_secs())),
            ),
            None => (AuditAction::AlertUnsilenced, format!("ended the silence of {alert}")),
        };
        action.commit_about(done, name, &what).await?;
        AlertRow { silenced_until, ..row }.into_alert(now).ok_or_else(missing)
    }
}
