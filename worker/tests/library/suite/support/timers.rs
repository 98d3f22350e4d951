//! Ways to set timers by SQL, and to look at them.

use ensue::model::{ConcernCause, Timer, TimerFilter};

use super::*;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);

/// Every timer, in the order in which they are due.
pub(crate) async fn timers(ensue: &Ensue<Db>) -> Vec<Timer> {
    ensue.operator().timers(&TimerFilter::default(), None, 1000).await.unwrap().timers
}

/// Moves the clock, and does all that is then due.
pub(crate) async fn pass(ensue: &Ensue<Db>, time: Duration) {
    ensue.advance(time).await.unwrap();
    ensue.drain().await.unwrap();
}

/// The manual's statement, given its arguments as SQL.
pub(crate) fn schedule_by_sql(arguments: &[(&str, &str)]) -> AssertSqlSafe<String> {
    let AssertSqlSafe(sql) = publish_by_sql(arguments);
    AssertSqlSafe(sql.replacen("publish", "schedule", 1))
}

/// Cancels a timer as the manual says to, and returns whether that was in time.
pub(crate) async fn cancel_by_sql(db: &mut <Db as sqlx::Database>::Connection, timer: &str) -> bool {
    let ask = match ON_POSTGRES {
        true => "SELECT ensue.cancel($1)",
        false => "SELECT EXISTS (SELECT 1 FROM ensue_schedule WHERE timer = $1)",
    };
    let was_in_time = sqlx::query_scalar(ask).bind(timer).fetch_one(&mut *db).await.unwrap();
    if !ON_POSTGRES {
        sqlx::query("INSERT INTO ensue_cancel (timer) VALUES ($1)").bind(timer).execute(db).await.unwrap();
    }
    was_in_time
}

/// The texts of the concerns that have this cause.
pub(crate) async fn concerns(ensue: &Ensue<Db>, cause: ConcernCause) -> Vec<String> {
    let all = ensue.operator().status().await.unwrap().concerns().into_iter();
    all.filter(|concern| concern.cause == cause).map(|concern| concern.text).collect()
}

/// Waits until one concern is about something overdue, and its text ends like this.
pub(crate) async fn until_overdue(ensue: &Ensue<Db>, end: &str) {
    let look = async || {
        let texts = concerns(ensue, ConcernCause::Overdue).await;
        if texts.iter().any(|text| text.ends_with(end)) { Ok(()) } else { Err(texts) }
    };
    until(Ok(()), look).await;
}
