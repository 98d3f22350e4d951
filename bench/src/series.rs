//! An endless series of events. It repeats a sample, with new ids and invoices each time.

use std::{
    collections::HashSet,
    io::{BufWriter, Write},
    ops::Range,
    path::Path,
};

use anyhow::{Result, ensure};
use chrono::{DateTime, TimeDelta};
use ensue::Event;
use rust_decimal::Decimal;
use tempfile::{NamedTempFile, TempPath};

use crate::events::{self, Cancelled, CloudEvent, Line, Ordered};

pub(crate) struct Series(Vec<CloudEvent>);

/// A part of the series in a file, with the totals that a trial of it must report.
pub(crate) struct EventFile {
    pub(crate) file: TempPath,
    pub(crate) events: u64,
    pub(crate) quantity: i64,
    pub(crate) streams: u64,
}

impl Series {
    pub(crate) fn of(sample: &Path) -> Result<Self> {
        let events = events::read(sample)?;
        ensure!(!events.is_empty(), "{} has no events", sample.display());
        Ok(Self(events))
    }

    /// Generates a sample in the proportions of the retail data: 21 lines to an invoice, and one line in 60 cancelled.
    pub(crate) fn generated() -> Self {
        let (mut random, mut invoice) = (fastrand::Rng::with_seed(1), 536_365);
        let event = |number| {
            invoice += u32::from(random.u8(..21) == 0);
            let (product, is_cancelled) = (random.u32(20_000..24_000), random.u8(..60) == 0);
            CloudEvent {
                specversion: "1.0".to_owned(),
                id: String::new(),
                source: "retail".to_owned(),
                event_type: if is_cancelled { Cancelled::TYPE } else { Ordered::TYPE }.to_owned(),
                subject: String::new(),
                time: DateTime::from_timestamp_nanos(0)
                    + TimeDelta::days(15_000)
                    + TimeDelta::minutes(number),
                data: Line {
                    invoice: invoice.to_string(),
                    product: product.to_string(),
                    description: Some(format!("SET OF PAINTED TINS {product}")),
                    quantity: random.i64(1..20) * if is_cancelled { -1 } else { 1 },
                    unit_price: Decimal::new(random.i64(10..900), 2),
                    customer: (invoice % 4 > 0).then_some(u64::from(12_000 + invoice % 4_400)),
                    country: "United Kingdom".to_owned(),
                },
            }
        };
        Self((0..100_000).map(event).collect())
    }

    pub(crate) fn event(&self, number: u64) -> CloudEvent {
        let (round, place) = (number / self.0.len() as u64, number % self.0.len() as u64);
        let mut event = self.0[place as usize].clone();
        if round > 0 {
            event.data.invoice = format!("{round}-{}", event.data.invoice);
        }
        event.id = (number + 1).to_string();
        event.subject = format!("invoice-{}", event.data.invoice);
        event.time += TimeDelta::days(375 * round as i64);
        event
    }

    pub(crate) fn write(&self, numbers: Range<u64>, folder: &Path) -> Result<EventFile> {
        let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
        let (mut file, mut quantity, mut streams) = (BufWriter::new(file), 0, HashSet::new());
        for event in numbers.clone().map(|number| self.event(number)) {
            serde_json::to_writer(&mut file, &event)?;
            file.write_all(b"\n")?;
            quantity += event.data.quantity;
            streams.insert(event.subject);
        }
        // The file is flushed now. Otherwise it would be written to disk during the trial, and slow the database's
        // commits.
        file.into_inner()?.sync_all()?;
        Ok(EventFile {
            file: path,
            events: numbers.end - numbers.start,
            quantity,
            streams: streams.len() as u64,
        })
    }
}
