//! The inbound routes, for any HTTP server to serve.

mod headers;
mod refusal;
mod unpacking;

use std::{fmt, sync::Arc};

use ensue_model::{FailureClass, RefusalCause};
use reqwest::header::HeaderMap;
use serde::Serialize;
use tracing::Instrument;

use super::{
    InboundSources, Origin, Provider,
    guard::{Guard, GuardVerdict},
    refusal_counts::RefusalCounts,
    source::{InboundSource, store},
};
use crate::{
    Error, Result,
    log::{Draft, trace_publish},
    names::excerpt,
    runtime::{Engine, lanes, operator::find_in},
    transport::Incoming,
};
pub use refusal::Refusal;

/// How many times a request's transaction is tried, when it conflicts with others or meets a session that was left
/// read-only.
const MOST_TRIES: u32 = 5;

/// Receives the requests to a program's [inbound](crate::Inbound::http) routes. [`Ensue::inbox`](crate::Ensue::inbox)
/// makes one, and `ensue_server` has a router for it.
#[derive(Clone)]
pub struct Inbox(pub(crate) Arc<Engine>);

/// What a request has stored. Answer with a 200, whose body is the `reply` if there is one, and otherwise this as JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Received {
    /// How many events were stored.
    pub stored: u64,
    /// How many events the sequence already had.
    pub duplicates: u64,
    /// The plain text that the sender expects as the answer's body, such as the answer to Slack's challenge.
    #[serde(skip)]
    pub reply: Option<String>,
}

impl Inbox {
    /// Returns the length of the longest body that a server should read: eight times the largest event, and at least 8
    /// MiB. A compressed body may be this long once it is unpacked.
    pub fn max_body_bytes(&self) -> usize {
        self.0.settings.max_event_size.body_bytes()
    }

    /// Checks the sender, reads the events, and appends all of them or none. The events are committed when this
    /// returns, and a refusal is counted.
    ///
    /// The headers are those of the `http` crate, version 1. Pass the body as it was sent.
    pub async fn receive(&self, name: &str, headers: &HeaderMap, body: &[u8]) -> Result<Received, Refusal> {
        let Some((inbound, guard)) = self.route(name) else { return Err(self.refuse_unknown(name)) };
        let received = self.receive_at(inbound, guard, headers, body);
        received.await.inspect_err(|refusal| self.count_refusal(Some(name), refusal.cause))
    }

    /// Counts a request that your server refuses itself, such as one that is too large to read, and returns the answer
    /// to send. Call it within the Tokio runtime.
    pub fn refuse(&self, name: &str, cause: RefusalCause, detail: impl fmt::Display) -> Refusal {
        if self.route(name).is_none() {
            return self.refuse_unknown(name);
        }
        self.count_refusal(Some(name), cause);
        Refusal::new(cause, detail)
    }

    /// Writes the counts of refusals now. Ensue writes them every second anyway, so call this only when your server
    /// stops.
    pub async fn flush(&self) -> Result<()> {
        RefusalCounts::of(&self.0).save(&self.0.store).await
    }

    fn route(&self, name: &str) -> Option<(&InboundSource, &Guard)> {
        let inbound = InboundSources::of(&self.0).get(name)?;
        let Origin::Http(guard) = &inbound.origin else { return None };
        Some((inbound, guard))
    }

    fn count_refusal(&self, route: Option<&str>, cause: RefusalCause) {
        RefusalCounts::of(&self.0).count(&self.0, route, cause);
    }

    fn refuse_unknown(&self, name: &str) -> Refusal {
        self.count_refusal(None, RefusalCause::UnknownRoute);
        Refusal::new(RefusalCause::UnknownRoute, format!("there is no inbound route `{}`", excerpt(name, 60)))
    }

    async fn receive_at(
        &self,
        inbound: &InboundSource,
        guard: &Guard,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Received, Refusal> {
        let provider = inbound.plain.as_ref().and_then(|plain| plain.provider);
        let mut received = Received { reply: provider.and_then(Provider::reply), ..Received::default() };
        if provider.is_some_and(|provider| provider.is_unsigned_test(body)) {
            return Ok(received);
        }
        let body = self.verified_body(guard, headers, body).await?;
        if let Some(challenge) = provider.and_then(|provider| provider.challenge(&body)) {
            return Ok(Received { reply: Some(challenge), ..received });
        }
        let mut drafts = self.read(inbound, headers, body)?;
        let span = trace_publish(&mut drafts);
        received.stored = self.store(inbound, &mut drafts).instrument(span).await?;
        received.duplicates = drafts.len() as u64 - received.stored;
        Ok(received)
    }

    /// Checks the sender, and returns the unpacked body.
    async fn verified_body(
        &self,
        guard: &Guard,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        // Some senders sign the bytes that they send, and others sign first and compress afterwards. So the body of a
        // sender who is not yet admitted is unpacked only if it has a well-formed signature, which may match the
        // unpacked bytes.
        let verdict = guard.check(headers, body)?;
        let unpacked = unpacking::unpack(headers, body, self.max_body_bytes()).await?;
        match (verdict, &unpacked) {
            (GuardVerdict::Admitted, _) => {}
            (GuardVerdict::WrongSignature, Some(unpacked)) => {
                guard.check(headers, unpacked)?.into_result()?
            }
            (GuardVerdict::WrongSignature, None) => verdict.into_result()?,
        }

        Ok(unpacked.unwrap_or_else(|| body.to_vec()))
    }

    fn read(
        &self,
        inbound: &InboundSource,
        headers: &HeaderMap,
        body: Vec<u8>,
    ) -> Result<Vec<Draft>, Refusal> {
        let describing = headers::read(headers, inbound.plain.is_some())
            .map_err(|cause| Refusal::new(RefusalCause::Unreadable, cause))?;
        let message = Incoming::new(describing.into_iter(), body);
        inbound.admit(&message, headers, &self.0).map_err(|failure| match failure.class {
            FailureClass::Invalid => Refusal::new(RefusalCause::Invalid, failure),
            _ => Refusal::new(RefusalCause::Unreadable, failure),
        })
    }

    /// Returns how many of the events are new.
    async fn store(&self, inbound: &InboundSource, drafts: &mut [Draft]) -> Result<u64, Refusal> {
        let mut tries = 1;
        loop {
            match self.commit(inbound, drafts).await {
                Ok(Some(stored)) => return Ok(stored),
                Ok(None) => {
                    return Err(Refusal::new(
                        RefusalCause::Paused,
                        "this route is paused; send it again later",
                    ));
                }
                Err(error @ Error::Unguarded { .. }) => {
                    return Err(Refusal::new(RefusalCause::Invalid, error));
                }
                Err(Error::Conflict(_)) if tries < MOST_TRIES => tries += 1,
                Err(error) if tries < MOST_TRIES && self.0.store.has_recovered_from(&error).await => {
                    tries += 1
                }
                Err(error) => {
                    self.0.errors.report(&inbound.name, &error);
                    return Err(Refusal::new(
                        RefusalCause::NotStored,
                        "it could not be stored; send it again later",
                    ));
                }
            }
        }
    }

    /// Appends the events in one transaction. Returns how many of them are new, or `None` if the route is paused.
    async fn commit(&self, inbound: &InboundSource, drafts: &mut [Draft]) -> Result<Option<u64>> {
        let (engine, all_registered) = (&self.0, self.0.registered().await?);
        let registered = find_in(&all_registered, &inbound.name, None)?;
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
