//! Erases rejected messages, and the Kafka keys that inbound sources remember.

mod message;

use async_trait::async_trait;
use ensue_model::ErasurePlace;

use self::message::RejectedMessage;
use super::{InboundSources, queries::record_streams, rejected::SEQUENCE_SUFFIX};
use crate::{
    RecordedEvent, Result,
    erasing::{Erasable, ErasedForm, Eraser, ErasureOutcome, ErasureScope, Findings, Turn},
    log::events,
    runtime::operator::confirmation::{counted, risk},
};

struct InboundEraser;

impl Erasable for InboundSources {
    const ERASER: Option<&'static dyn Eraser> = Some(&InboundEraser);
}

#[async_trait]
impl Eraser for InboundEraser {
    fn keeps(&self, sequence: &str) -> Option<ErasurePlace> {
        sequence.ends_with(SEQUENCE_SUFFIX).then_some(ErasurePlace::Rejected)
    }

    fn erase_kept(&self, scope: &ErasureScope, kept: &RecordedEvent) -> Result<Option<ErasedForm>> {
        RejectedMessage::read(scope, kept).map_or(Ok(None), |message| message.erase(scope))
    }

    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        let (conn, mut by_value) = (&mut scope.engine.store.connect().await?, 0);
        for (sequence, chosen) in
            scope.chosen.by_sequence().into_iter().filter(|(sequence, _)| self.keeps(sequence).is_some())
        {
            let positions = Vec::from_iter(chosen.into_keys());
            let mut rest = &positions[..];
            while !rest.is_empty() {
                let page = events::next_of(conn, sequence, &mut rest).await?;
                let messages = page.iter().filter_map(|kept| RejectedMessage::read(scope, kept));
                by_value += messages.filter(|message| !message.is_selected()).count() as u64;
            }
        }
        if by_value > 0 {
            let messages = counted(by_value, "rejected message");
            let text = format!(
                "an erased value is replaced in {messages} that the selection cannot be tested on, and that may be someone else's"
            );
            findings.consequences.push(risk(format!("rejected:{by_value}"), text));
        }
        let keys = record_streams::quoting(conn, |key, stream| is_erased_key(scope, key, stream)).await?;
        findings.places.add(ErasurePlace::SourceRecords, None, keys.len() as u64);
        Ok(())
    }

    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let (engine, scope) = (turn.scope.engine.clone(), &turn.scope);
        let keys = record_streams::quoting(&mut engine.store.connect().await?, |key, stream| {
            is_erased_key(scope, key, stream)
        })
        .await?;
        if !keys.is_empty() {
            let mut conn = turn.hold.begin().await?;
            for (track, key) in &keys {
                record_streams::set(&mut conn, *track, &[(&**key, None)].into()).await?;
            }
            turn.count(ErasurePlace::SourceRecords, None, keys.len() as u64);
            turn.commit(conn).await?;
        }
        Ok(ErasureOutcome::Done)
    }
}

fn is_erased_key(scope: &ErasureScope, key: &str, stream: &str) -> bool {
    scope.values.is_in(key)
        && !stream.contains(key)
        && scope.chosen.iter().any(|one| one.stream.as_deref() == Some(stream))
}
