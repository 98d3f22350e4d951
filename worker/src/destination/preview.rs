//! Shows the request that an event would make, and sends nothing.

use std::{
    any::Any,
    time::{Duration, Instant},
};

use ensue_model::{RequestPreview, record};

use super::Delivery;
use crate::{
    Error, Failure, Operator, RecordedEvent, Result,
    db::Conn,
    http::Secrets,
    log::{events, numbering},
    names::nearest,
    runtime::Observer,
    transport::http::Http,
};

/// What stands for a header's secret. Its length is fixed, so that it tells nothing.
const STARS: &str = "********";
const POSITIONS_PER_SCAN: u32 = 1000;
const SEARCH_TIME_LIMIT: Duration = Duration::from_secs(5);

impl Operator {
    /// Returns the request that a destination would make for the event at this position, or else for the newest event
    /// that it takes. Secrets are replaced with asterisks. Nothing is sent, and no token is fetched.
    ///
    /// The destination must be one of this program's own, since its URL and templates are not stored.
    pub async fn try_destination(&self, name: &str, position: Option<i64>) -> Result<RequestPreview> {
        let mut own = self.engine.program.with_work::<Delivery>();
        let names = own.clone().map(|(observer, _)| observer.name.as_str());
        let Some((observer, delivery)) = own.find(|(observer, _)| observer.name == name) else {
            let hint =
                nearest(name, names).map(|other| format!("; did you mean `{other}`?")).unwrap_or_default();
            return Err(Error::NotFound(format!(
                "this program has no destination `{}`{hint}",
                name.escape_debug()
            )));
        };
        let (conn, sequence) = (&mut self.engine.store.connect().await?, &observer.options.sequence);
        let head = numbering::settled_head(conn, sequence).await?;
        let stored = match position {
            Some(position) => {
                events::at(conn, sequence, vec![position]).await?.events.pop().ok_or_else(|| {
                    Error::NotFound(format!(
                        "`{sequence}` has no event at position {position}; its last is {head}"
                    ))
                })?
            }
            None => newest_taken(conn, observer, head).await?,
        };
        let (position, event_type) = (stored.position(), stored.meta.event_type());
        let unsent = |cause: &str| {
            Error::Refused(format!(
                "`{name}` would not send the `{event_type}` event at position {position}: {cause}"
            ))
        };
        let event = match observer.selector.select(&stored).map_err(|failure| unsent(&failure.to_string()))? {
            Some(event) => event,
            None if observer.selector.when.is_some() && observer.filter.matches(event_type) => {
                return Err(unsent("its `when` is false"));
            }
            None => return Err(unsent("that type is not among its `events`")),
        };
        delivery.preview(&event).map_err(|failure| unsent(&failure.to_string()))
    }
}

/// Returns the newest event that the observer does not leave out, reading back from the position `head`.
async fn newest_taken(conn: &mut Conn<'_>, observer: &Observer, head: i64) -> Result<RecordedEvent> {
    let (began, mut until, sequence) = (Instant::now(), head, &observer.options.sequence);
    while until > 0 && began.elapsed() < SEARCH_TIME_LIMIT {
        let start = (until - i64::from(POSITIONS_PER_SCAN)).max(0);
        let (mut after, mut newest) = (Some(start), None);
        while let Some(from) = after {
            let page =
                events::range(conn, sequence, (from, until), &observer.filter, POSITIONS_PER_SCAN).await?;
            after = page.events.last().filter(|_| page.cut).map(RecordedEvent::position);
            newest = page.events.into_iter().rfind(|event| !observer.selector.rules_out(event)).or(newest);
        }
        match newest {
            Some(event) => return Ok(event),
            None => until = start,
        }
    }
    let (name, searched) = (&observer.name, head - until);
    Err(Error::NotFound(match until {
        0 => format!("`{sequence}` has no event that `{name}` would send; publish one first"),
        _ => format!(
            "none of the last {searched} events of `{sequence}` is one that `{name}` would send; give a position"
        ),
    }))
}

impl Delivery {
    fn preview(&self, event: &RecordedEvent) -> Result<RequestPreview, Failure> {
        let message = self.prepare(event)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (mut method, mut url, mut headers, mut body) =
            (None, None, message.headers.clone(), text(&message.body));
        let secrets = match (&*self.transport as &dyn Any).downcast_ref::<Http>() {
            Some(http) => {
                let request = http.preview(&message)?;
                (method, url) =
                    (Some(request.method().to_string()), Some(http.secrets().hide(request.url().as_str())));
                headers = request
                    .headers()
                    .iter()
                    .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                    .collect();
                body = text(request.body().and_then(|body| body.as_bytes()).unwrap_or_default());
                http.secrets()
            }
            None => {
                headers.push(("content-type".to_owned(), message.content_type));
                self.secrets.as_ref().unwrap_or(&self.marked)
            }
        };
        for (name, value) in &mut headers {
            *value = self.starred(name, value, secrets);
        }
        Ok(record!(RequestPreview {
            sequence: event.meta.sequence().to_owned(),
            position: event.position(),
            event_type: event.meta.event_type().to_owned(),
            method,
            url,
            headers,
            body: self.marked.hide(&body),
        }))
    }

    fn starred(&self, name: &str, value: &str, secrets: &Secrets) -> String {
        let headers = &self.format.headers;
        match value.split_once(' ') {
            Some((scheme @ ("Bearer" | "Basic"), _)) => format!("{scheme} {STARS}"),
            // A signature would let anyone send this one request.
            _ if headers.is_fixed(name) || name == "webhook-signature" => STARS.to_owned(),
            _ if headers.has(name) => secrets.hide(value),
            _ => value.to_owned(),
        }
    }
}
