//! The source's time, and the transactions that may still commit rows stamped before it.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{advice::blind, reader::Reader};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Open {
    pub(super) starts: Vec<DateTime<Utc>>,
    pub(super) warning: Option<String>,
}

impl Reader<'_> {
    pub(super) async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let Some(query) = self.source.flavor.clock() else { return Ok(Utc::now()) };
        let time = self.source.texts(query).await?.concat().pop().and_then(from_micros);
        time.ok_or_else(|| Error::Unavailable("its source does not tell the time".to_owned()))
    }

    pub(super) async fn open_transactions(&mut self) -> Open {
        let Some(how) = self.source.flavor.open_transactions() else { return Open::default() };
        if let Some(beat) = how.beat {
            let past = Utc::now().timestamp_millis().unsigned_abs() % beat.as_millis() as u64;
            tokio::time::sleep(beat - Duration::from_millis(past)).await;
        }
        let starts = self.source.texts(how.query).await.map_or(vec![None], |rows| rows.concat());
        let warning = starts.contains(&None).then(|| blind(how.grant));
        Open { starts: starts.into_iter().filter_map(from_micros).collect(), warning }
    }
}

fn from_micros(text: Option<String>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(text?.parse().ok()?)
}
