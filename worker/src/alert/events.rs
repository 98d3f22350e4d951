//! The events by which an alert is raised and resolved.

use ensue_model::ALERTS_SEQUENCE;
use serde_json::json;

use super::queries::AlertRow;
use crate::{
    NewEvent, Result,
    db::Conn,
    log::{Draft, Numbering, append},
    names::excerpt,
    runtime::Engine,
};

pub(super) const RAISED: &str = "ensue.alert.raised";
pub(super) const RESOLVED: &str = "ensue.alert.resolved";
/// The longest text of an event. PagerDuty refuses a summary of over 1,024 characters.
const MAX_TEXT_BYTES: usize = 1000;

/// Returns the event that says what an alert's row now is: resolved, or else raised.
pub(super) fn draft(engine: &Engine, row: &AlertRow, dashboard_url: Option<&str>) -> Result<Draft> {
    let (concern, (remedy, page)) = (&row.concern, row.concern.remedy());
    let data = json!({
        "id": row.id,
        "cause": concern.cause,
        "kind": concern.kind,
        "name": concern.name,
        "urgency": concern.urgency,
        "text": excerpt(&concern.text, MAX_TEXT_BYTES),
        "remedy": remedy,
        "link": dashboard_url.map(|url| format!("{url}{page}")),
        "since": row.since,
        "raised_at": row.raised_at,
        "resolved_at": row.resolved_at,
    });
    let event = NewEvent::new(if row.resolved_at.is_some() { RESOLVED } else { RAISED });
    let event = event.stream(&row.stream).time(row.resolved_at.or(row.raised_at).unwrap_or(row.since));
    // The data is added after the draft's checks, so that a low limit on the size of events cannot keep an alert back.
    let mut draft = engine.settings.draft(event, ALERTS_SEQUENCE)?;
    draft.event.data = Some(data.to_string());
    Ok(draft)
}

/// Appends the event for an alert's row, in the transaction that has changed that row.
pub(super) async fn publish(
    engine: &Engine,
    conn: &mut Conn<'_>,
    row: &AlertRow,
    dashboard_url: Option<&str>,
) -> Result<()> {
    append(conn, &mut [draft(engine, row, dashboard_url)?], None, Numbering::AfterCommit).await
}

/// Logs that an alert has been raised or resolved.
pub(super) fn log(row: &AlertRow) {
    match row.resolved_at {
        None => tracing::warn!(alert = row.id, "alert raised: {}", row.concern.text),
        Some(_) => tracing::info!(alert = row.id, "alert resolved: {}", row.concern.text),
    }
}
