//! Takes erased values out of alerts, whose texts may quote an error or a receiver's answer.

use async_trait::async_trait;
use ensue_model::{ALERTS_SEQUENCE, ErasurePlace};

use super::events::{RAISED, RESOLVED};
use crate::{
    RecordedEvent, Result,
    erasing::{ErasedForm, Eraser, ErasureScope, QuotingColumn},
};

const TEXT_FIELDS: &[&str] = &["text"];

pub(crate) struct AlertEraser;

#[async_trait]
impl Eraser for AlertEraser {
    fn keeps(&self, sequence: &str) -> Option<ErasurePlace> {
        (sequence == ALERTS_SEQUENCE).then_some(ErasurePlace::Quotes)
    }

    fn erase_kept(&self, scope: &ErasureScope, kept: &RecordedEvent) -> Result<Option<ErasedForm>> {
        let data = kept.json().filter(|_| [RAISED, RESOLVED].contains(&kept.meta.event_type()));
        let scrubbed = data.and_then(|json| scope.values.scrub_json(json, TEXT_FIELDS));
        Ok(scrubbed.map(|json| ErasedForm {
            event: Some(kept.with_erased_fields(Some(json))),
            ..ErasedForm::default()
        }))
    }

    fn quoting_columns(&self) -> &'static [QuotingColumn] {
        const { &[QuotingColumn::new("alerts", "concern").in_json(TEXT_FIELDS)] }
    }
}
