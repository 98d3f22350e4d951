//! What the API and the dashboard share of erasures, and the answers to the dashboard's form.

use axum::{
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Redirect, Response},
};
use ensue::{Error, Operator, Result};
use ensue_app::{ErasureForm, ErasureFormStep, PostedErasure, Visit, paths};
use ensue_model::{Erasure, ErasureOrder, EventSelection};
use tokio::io::AsyncReadExt;

/// An export is gathered in memory, so that an error is never taken for its end.
const MAX_EXPORT_BYTES: u64 = 64 << 20;
const PIPE_BYTES: usize = 1 << 16;

/// Starts an erasure, and works on it in the background, so that it need not wait for a worker to notice it.
pub(super) async fn start(
    operator: Operator,
    order: ErasureOrder,
    confirmation: &str,
    consent: bool,
) -> Result<Erasure> {
    let erasure @ Erasure { id, .. } =
        operator.plan_erasure(order).await?.start(confirmation, consent).await?;
    tokio::spawn(async move { operator.finish_erasure(id).await });
    Ok(erasure)
}

/// Returns the chosen events as a file to download.
pub(super) async fn export(operator: &Operator, selection: EventSelection) -> Result<Response> {
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let gather = async move {
        let mut lines = Vec::new();
        reader.take(MAX_EXPORT_BYTES).read_to_end(&mut lines).await.map_err(Error::Io).map(|_| lines)
    };
    let (exported, lines) = tokio::join!(operator.export_selection(selection, writer), gather);
    let lines = lines?;
    if lines.len() as u64 == MAX_EXPORT_BYTES {
        let most = MAX_EXPORT_BYTES >> 20;
        return Err(Error::Refused(format!(
            "the events come to over {most} MiB; export them with the command `export`"
        )));
    }
    exported?;
    let headers =
        [(CONTENT_TYPE, "application/jsonl"), (CONTENT_DISPOSITION, "attachment; filename=\"events.jsonl\"")];
    Ok((headers, lines).into_response())
}

/// What follows the dashboard's form.
pub(super) enum FormAnswer {
    /// A download, or the way to the erasure that has been started.
    Response(Response),
    /// The form's page again, with a preview or a refusal.
    Page(Box<PostedErasure>),
}

pub(super) async fn answer(operator: Operator, visit: &Visit, form: ErasureForm) -> FormAnswer {
    let outcome = async {
        visit.check_is(form.user.as_deref()).map_err(|reason| Error::Refused(reason.to_owned()))?;
        let order = || form.order().map_err(Error::InvalidArgument);
        Ok::<_, Error>(match form.step {
            ErasureFormStep::Preview => {
                let preview = operator.plan_erasure(order()?).await?.preview().clone();
                FormAnswer::Page(Box::new(PostedErasure::new(form.clone(), Ok(preview))))
            }
            ErasureFormStep::Export => FormAnswer::Response(export(&operator, form.selection()).await?),
            ErasureFormStep::Erase => {
                start(operator, order()?, &form.confirmation, form.consent).await?;
                FormAnswer::Response(
                    Redirect::to(&format!("{}{}", visit.base, paths::ERASURES)).into_response(),
                )
            }
        })
    };
    outcome.await.unwrap_or_else(|error| FormAnswer::Page(Box::new(PostedErasure::new(form, Err(error)))))
}
