//! Finds the event at fault when a remote reducer fails a key or a whole request, so that only that event fails and
//! only its key is held.

use ensue_model::FailureClass;
use futures_util::future::BoxFuture;

use super::exchange::{Exchange, Reply};
use crate::{
    Error, Failure, RecordedEvent, Result,
    key::{self, Key, KeyFn},
    reducer::fold::{Fold, FoldInput, Folded},
};

pub(super) struct RemoteFold {
    pub(super) exchange: Exchange,
    pub(super) key: Option<KeyFn>,
}

impl Fold for RemoteFold {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        self.key.as_ref().map_or_else(|| Ok(key::of_stream(event)), |key| key(event))
    }

    /// Folds in rounds. Each round sends the next events of every key that has neither finished nor failed. A key's
    /// stride is how many of its events go in one round. It starts at all of them, and is halved after each failure,
    /// until one event fails alone.
    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>> {
        Box::pin(async move {
            let mut folded: Vec<_> = items.iter().map(FoldInput::untouched).collect();
            let mut strides: Vec<_> = items.iter().map(|item| item.events.len()).collect();
            loop {
                let is_open = |&index: &usize| {
                    folded[index].failure.is_none() && folded[index].applied < items[index].events.len()
                };
                let open: Vec<_> = (0..items.len()).filter(is_open).collect();
                if open.is_empty() {
                    return Ok(folded);
                }
                let next = open.iter().map(|&index| {
                    let (item, so_far) = (items[index], &folded[index]);
                    let rest = &item.events[so_far.applied..];
                    strides[index] = strides[index].min(rest.len());
                    FoldInput { model: so_far.model.as_deref(), events: &rest[..strides[index]], ..item }
                });
                let replies = self.ask_in_parts(&next.collect::<Vec<_>>()).await?;
                for (index, reply) in open.into_iter().zip(replies) {
                    let (so_far, stride) = (&mut folded[index], &mut strides[index]);
                    match reply {
                        Ok(model) => (so_far.model, so_far.applied) = (model, so_far.applied + *stride),
                        Err(_) if *stride > 1 => *stride /= 2,
                        Err(failure) => so_far.failure = Some(failure),
                    }
                }
            }
        })
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        Some(Box::pin(self.send_empty_request()))
    }
}

impl RemoteFold {
    /// Returns a reply for each item, in order. A request that fails as a whole is halved until one item fails alone.
    ///
    /// After each such failure, a request with no items tests the endpoint. If that fails too, no item is at fault, and
    /// the error is an outage.
    async fn ask_in_parts(&self, items: &[FoldInput<'_>]) -> Result<Vec<Reply>> {
        let (mut replies, mut parts) = (Vec::with_capacity(items.len()), vec![items]);
        while let Some(part) = parts.pop() {
            let mut answer = self.ask(part).await?;
            if answer.is_err() {
                self.send_empty_request().await?;
                // The endpoint may have been restarting, so an item gets a second try before it is blamed.
                if part.len() == 1 {
                    answer = self.ask(part).await?;
                }
            }
            match answer {
                Ok(answered) => replies.extend(answered),
                Err(failure) if part.len() == 1 => replies.push(Err(failure)),
                Err(_) => {
                    let (earlier, later) = part.split_at(part.len() / 2);
                    parts.extend([later, earlier]);
                }
            }
        }
        Ok(replies)
    }

    /// Sends one request. The outer error is an outage, and the inner one may have been caused by the items.
    async fn ask(&self, items: &[FoldInput<'_>]) -> Result<Result<Vec<Reply>, Failure>> {
        let may_be_the_items = |failure: &Failure| {
            failure.class == FailureClass::Decode || matches!(failure.status(), Some(400 | 413 | 422 | 500))
        };
        match self.exchange.ask(items).await {
            Err(failure) if !may_be_the_items(&failure) => Err(unavailable(failure)),
            answer => Ok(answer),
        }
    }

    async fn send_empty_request(&self) -> Result<()> {
        self.exchange.ask(&[]).await.map(drop).map_err(unavailable)
    }
}

fn unavailable(failure: Failure) -> Error {
    Error::Unavailable(format!("the remote reducer is not working: {failure}"))
}
