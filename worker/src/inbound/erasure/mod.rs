//! Erases rejected messages, and the Kafka keys that inbound sources remember.

mod events;
mod message;

use async_trait::async_trait;
use ensue_model::ErasurePlace;

use self::message::RejectedMessage;
use super::{InboundSources, queries::record_streams, rejected::SEQUENCE_SUFFIX};
use crate::{
    RecordedEvent, Result,
    erasing::{Erasable, ErasedForm, Eraser, ErasureOutcome, ErasureScope, Findings, Turn},
    log,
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
        let (conn, mut by_value, mut with_rest) = (&mut scope.engine.store.connect().await?, 0, 0);
        for (sequence, chosen) in
            scope.chosen.by_sequence().into_iter().filter(|(sequence, _)| self.keeps(sequence).is_some())
        {
            let positions = Vec::from_iter(chosen.into_keys());
            let mut rest = &positions[..];
            while !rest.is_empty() {
                for kept in log::events::next_of(conn, sequence, &mut rest).await? {
                    let Some(message) = RejectedMessage::read(scope, &kept) else { continue };
                    by_value += u64::from(!message.is_selected());
                    let erased = message.erase(scope)?.and_then(|form| form.event);
                    let after = RejectedMessage::read(scope, erased.as_ref().unwrap_or(&kept));
                    with_rest += u64::from(after.is_some_and(|after| after.has_erased_value(scope)));
                }
            }
        }
        if with_rest > 0 {
            findings.out_of_reach.push(format!(
                "An erased value also stands elsewhere in {}, and stays there.",
                counted(with_rest, "rejected message")
            ));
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
