//! The events that every benchmark uses: lines of a shop's invoices.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use ensue::{Event, NewEvent};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CloudEvent {
    pub(crate) specversion: String,
    pub(crate) id: String,
    pub(crate) source: String,
    #[serde(rename = "type")]
    pub(crate) event_type: String,
    pub(crate) subject: String,
    pub(crate) time: DateTime<Utc>,
    pub(crate) data: Line,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) invoice: String,
    pub(crate) product: String,
    pub(crate) description: Option<String>,
    pub(crate) quantity: i64,
    pub(crate) unit_price: Decimal,
    pub(crate) customer: Option<u64>,
    pub(crate) country: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ordered(pub(crate) Line);

#[derive(Serialize, Deserialize)]
pub(crate) struct Cancelled(pub(crate) Line);

impl CloudEvent {
    /// Moves the event to a stream that no other event has.
    pub(crate) fn on_own_stream(self) -> Self {
        Self { subject: format!("{}-{}", self.subject, self.id), ..self }
    }
}

impl Event for Ordered {
    const TYPE: &str = "shop.line_ordered";
}

impl Event for Cancelled {
    const TYPE: &str = "shop.line_cancelled";
}

impl From<Ordered> for Line {
    fn from(Ordered(line): Ordered) -> Self {
        line
    }
}

impl From<Cancelled> for Line {
    fn from(Cancelled(line): Cancelled) -> Self {
        line
    }
}

impl From<&CloudEvent> for NewEvent {
    fn from(event: &CloudEvent) -> Self {
        let new = Self::new(&event.event_type).id(&event.id).source(&event.source);
        new.stream(&event.subject).time(event.time).data(&event.data)
    }
}

pub(crate) fn read(file: &Path) -> Result<Vec<CloudEvent>> {
    each(file)?.collect()
}

pub(crate) fn each(file: &Path) -> Result<impl Iterator<Item = Result<CloudEvent>> + use<>> {
    let lines = BufReader::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?);
    Ok(lines.lines().enumerate().map(|(index, line)| {
        serde_json::from_str(&line?).with_context(|| format!("line {} is no invoice line", index + 1))
    }))
}
