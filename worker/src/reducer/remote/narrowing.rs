//! Finds the event at fault when a remote reducer fails a key or a whole request, so that it holds its key alone.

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

    /// A key that fails is sent again with half as many events, until one event fails alone.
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
        Some(Box::pin(self.ask_nothing()))
    }
}

impl RemoteFold {
    /// A request that fails as a whole is halved, as long as the reducer answers one with no items.
    async fn ask_in_parts(&self, items: &[FoldInput<'_>]) -> Result<Vec<Reply>> {
        let (mut replies, mut parts) = (Vec::with_capacity(items.len()), vec![items]);
        while let Some(part) = parts.pop() {
            let mut answer = self.ask(part).await?;
            if answer.is_err() {
                self.ask_nothing().await?;
                // It may have been restarting, and no event is to be blamed for that.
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

    /// The outer error is an outage. The inner one may have been caused by what was sent.
    async fn ask(&self, items: &[FoldInput<'_>]) -> Result<Result<Vec<Reply>, Failure>> {
        let may_be_the_items = |failure: &Failure| {
            failure.class == FailureClass::Decode || matches!(failure.status(), Some(400 | 413 | 422 | 500))
        };
        match self.exchange.ask(items).await {
            Err(failure) if !may_be_the_items(&failure) => Err(unavailable(failure)),
            answer => Ok(answer),
        }
    }

    async fn ask_nothing(&self) -> Result<()> {
        self.exchange.ask(&[]).await.map(drop).map_err(unavailable)
    }
}

fn unavailable(failure: Failure) -> Error {
    Error::Unavailable(format!("the remote reducer is not working: {failure}"))
}
