//! A destination's work: one request for each event.

use std::{sync::Arc, time::Instant};

use futures_util::future::BoxFuture;

use crate::{
    Failure, RecordedEvent, Result,
    http::Endpoint,
    key::{self, Key},
    observer::{Message, Outcome, Post, Ran, Work},
};

const CLOUDEVENT: &str = "application/cloudevents+json; charset=utf-8";

pub(super) struct Delivery(pub(super) Endpoint);

impl Work for Delivery {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        Ok(key::of_stream(event))
    }

    fn run<'a>(&'a self, batch: &'a [Arc<Message>], _: &'a Post) -> BoxFuture<'a, Result<Ran>> {
        Box::pin(async move {
            let mut outcomes = Vec::with_capacity(batch.len());
            for Message { event, .. } in batch.iter().map(|message| &**message) {
                let began = Instant::now();
                outcomes.push(match self.0.send(&event.meta.id, CLOUDEVENT, event.to_cloudevent()).await {
                    Ok(()) => Outcome::Done,
                    Err(failure) => Outcome::Failed(failure, began.elapsed()),
                });
            }
            Ok(outcomes.into())
        })
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        Some(Box::pin(self.0.probe()))
    }
}
