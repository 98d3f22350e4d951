//! Publishing for an interface that has events only as text, such as the API.

use crate::{Error, Operator, Publish, Result, event::cloudevent};

impl Operator {
    /// Publishes one CloudEvent in JSON, or an array of up to 10,000, all or none. Each needs only its `type`.
    ///
    /// This works like the application's own publish, in a transaction of its own. Sync handlers run inline, and the
    /// publish is not recorded as an operator's action.
    pub fn publish_json(&self, json: &str) -> Result<Publish<'_, ()>> {
        let json = json.trim_start_matches('\u{feff}').trim();
        let read = |json: &str| {
            let event = cloudevent::read(json)?;
            event.check_limits(self.engine.settings.max_event_size).map(|()| event)
        };
        let events = if json.starts_with('[') {
            cloudevent::read_batch(json, read)
        } else {
            read(json).map(|one| vec![one])
        };
        Ok(Publish::new(&self.engine, events.map_err(Error::InvalidEvent)?))
    }

    /// Works like [`publish_json`](Self::publish_json), and records the publish in the audit, in the same transaction.
    pub fn publish_as_operator(&self, json: &str) -> Result<Publish<'_, ()>> {
        Ok(self.publish_json(json)?.audited(&self.who))
    }

    /// Cancels the timer with this name, as the application would, and returns whether it had yet to fire. Unlike
    /// [`cancel_timer`](Self::cancel_timer), it is not recorded as an operator's action.
    pub async fn cancel_as_publisher(&self, timer: &str) -> Result<bool> {
        crate::Cancel::<()>::new(&self.engine, timer.to_owned()).await
    }

    /// The longest request that a server should read: eight times the largest event, and at least 8 MiB.
    pub fn max_body_bytes(&self) -> usize {
        self.engine.settings.max_event_size.body_bytes()
    }
}
