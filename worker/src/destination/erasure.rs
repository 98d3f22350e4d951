//! Tells a preview which destinations have had the events. A destination stores nothing of its own.

use async_trait::async_trait;
use ensue_model::Kind;

use super::feature::Destinations;
use crate::{
    Result,
    erasing::{Erasable, Eraser, ErasureScope, Findings},
    runtime::operator::confirmation::counted,
};

struct DestinationEraser;

impl Erasable for Destinations {
    const ERASER: Option<&'static dyn Eraser> = Some(&DestinationEraser);
}

#[async_trait]
impl Eraser for DestinationEraser {
    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        for (name, count) in scope.readers(Kind::Destination).await? {
            findings.name_destination(&name, &format!("up to {}", counted(count, "event")));
        }
        Ok(())
    }
}
