//! Writes the events that a selection chooses, for a person's request of access.

use std::sync::Arc;

use ensue_model::{AuditAction, EventSelection};
use futures_util::TryStreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::{discovery, plan};
use crate::{Error, Operator, Result, erasing::CompiledSelection, runtime::operator::confirmation::counted};

pub(crate) async fn export(
    operator: &Operator,
    selection: EventSelection,
    to: impl AsyncWrite + Unpin,
) -> Result<u64> {
    let engine = &operator.engine;
    let selection = Arc::new(CompiledSelection::new(selection, plan::deployed_upcasts(engine).await?)?);
    let (heads, mut to) = (discovery::settled_heads(engine).await?, BufWriter::new(to));
    let (mut count, mut undecided) = (0, 0);
    for (sequence, head) in heads.iter().filter(|(sequence, _)| selection.covers(sequence)) {
        let mut search = selection.search(engine, (sequence, *head)).await?;
        while let Some(found) = search.try_next().await? {
            (count, undecided) = (count + found.events.len() as u64, undecided + found.undecided);
            for event in found.events {
                to.write_all((event.to_cloudevent() + "\n").as_bytes()).await.map_err(Error::Io)?;
            }
        }
    }
    if count == 0 {
        return Err(plan::no_match(selection.given.sequence.as_deref(), &heads, undecided));
    }
    to.flush().await.map_err(Error::Io)?;
    let what = format!("exported a selection of {}", counted(count, "event"));
    operator.begin().await?.commit_about(AuditAction::EventsExported, None, &what).await.map(|()| count)
}
