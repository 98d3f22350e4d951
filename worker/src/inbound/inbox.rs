//! The inbound routes, for any HTTP server to serve.

use std::{fmt, sync::Arc};

use ensue_model::FailureClass;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;

use super::{Entrance, Incoming, Way, admission::store};
use crate::{
    Error, Imported, Result, engine::Engine, log::Draft, names::excerpt, operator::find_in, store::lanes,
};

/// How often a request is tried when its transaction keeps meeting others.
const TRIES: u32 = 5;

/// Receives the requests to a program's [inbound](crate::Inbound::http) routes. Made by
/// [`Ensue::inbox`](crate::Ensue::inbox). `ensue_server` has a router for it.
#[derive(Clone)]
pub struct Inbox(pub(crate) Arc<Engine>);

/// Why a request stored nothing. The sender may see it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status to answer with.
    pub status: u16,
    /// The cause.
    pub detail: String,
}

impl Inbox {
    /// The longest body that a server should read for it: eight times the largest event, and at least 8 MiB.
    pub fn max_body_bytes(&self) -> usize {
        self.0.settings.max_event_size.body_bytes()
    }

    /// Checks the sender, reads the events, and appends all of them or none. They are committed when it returns.
    /// The headers are those of the `http` crate, version 1.
    pub async fn receive(&self, name: &str, headers: &HeaderMap, body: &[u8]) -> Result<Imported, Refusal> {
        let entrance = self.0.program.entrances.iter().find(|entrance| entrance.name == name);
        let Some((entrance, Way::Http(guard))) = entrance.map(|entrance| (entrance, &entrance.way)) else {
            return Err(Refusal::new(404, format!("there is no inbound route `{}`", excerpt(name, 60))));
        };
        guard
            .check(|name| headers.get(name)?.to_str().ok(), body)
            .map_err(|cause| Refusal::new(401, cause))?;

        let headers = headers.iter().map(|(name, value)| {
            let (name, value) = (name.to_string(), String::from_utf8_lossy(value.as_bytes()));
            let is_escaped = name.starts_with("ce-");
            (
                name,
                if is_escaped { percent_decode_str(&value).decode_utf8_lossy().into() } else { value.into() },
            )
        });
        let message = Incoming::new(headers, body.to_vec());
        let mut drafts = entrance.admit(&message, &self.0).map_err(|failure| {
            Refusal::new(if failure.class == FailureClass::Invalid { 422 } else { 400 }, failure)
        })?;

        let mut tries = 1;
        loop {
            match self.commit(entrance, &mut drafts).await {
                Ok(Some(stored)) => return Ok(Imported { stored, duplicates: drafts.len() as u64 - stored }),
                Ok(None) => return Err(Refusal::new(503, "this route is paused; send it again later")),
                Err(Error::Conflict(_)) if tries < TRIES => tries += 1,
                Err(error) if tries < TRIES && self.0.store.has_recovered_from(&error).await => tries += 1,
                Err(error) => {
                    self.0.trouble.report(name, &error);
                    return Err(Refusal::new(503, "it could not be stored; send it again later"));
                }
            }
        }
    }

    /// Returns how many are new, unless the route is paused.
    async fn commit(&self, entrance: &Entrance, drafts: &mut [Draft]) -> Result<Option<u64>> {
        let (engine, roster) = (&self.0, self.0.roster().await?);
        let registered = find_in(&roster, &entrance.name, None)?;
        if registered.paused {
            return Ok(None);
        }
        let mut transaction = engine.store.begin().await?;
        let stored = store(&mut transaction, drafts).await?;
        lanes::count_done(&mut transaction, registered.live_track, stored).await?;
        transaction.commit().await?;
        engine.wake_worker();
        Ok(Some(stored))
    }
}

impl Refusal {
    fn new(status: u16, detail: impl fmt::Display) -> Self {
        Self { status, detail: detail.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refusal {}
