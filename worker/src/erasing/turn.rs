//! One process's turn at an erasure. After an error the turn must be dropped, since its memory may be ahead of the tables.

use ensue_model::{ErasurePlace, ErasureStep};
use serde::{Serialize, de::DeserializeOwned};

use super::{CompiledOrder, ErasedValues, Eraser, ErasureScope, Hold, chosen::ChosenEvents, rows::Plan};
use crate::{
    Error, Result,
    db::{Conn, Row, Rows, Sql},
};

pub(crate) struct Turn<'a> {
    pub(crate) hold: &'a mut Hold,
    pub(crate) plan: Plan,
    pub(crate) scope: ErasureScope,
}

impl<'a> Turn<'a> {
    /// Reads what the erasure has chosen so far.
    pub(crate) async fn begin(
        hold: &'a mut Hold,
        plan: Plan,
        erasers: Vec<&'static dyn Eraser>,
    ) -> Result<Self> {
        let engine = hold.engine.clone();
        let upcasts = engine.program.upcasts.restore(&plan.upcasts).ok_or_else(|| {
            Error::Refused("it needs a worker with the upcasts' functions that its preview had".to_owned())
        })?;
        let order = CompiledOrder::new(plan.order.clone(), upcasts, engine.store.encoding())?;
        let conn = &mut engine.store.connect().await?;
        let values = Sql::new("SELECT value FROM ensue._erasure_values WHERE erasure = {erasure}");
        let scope = ErasureScope {
            cutoff: plan.cutoff,
            values: ErasedValues::of_stored(values.bind("erasure", hold.erasure).all(conn, Row::get).await?),
            chosen: ChosenEvents::load(conn, hold.erasure).await?,
            ..ErasureScope::new(engine.clone(), erasers, order)
        };
        Ok(Self { hold, plan, scope })
    }

    /// Commits a transaction from [`Hold::begin`], together with all that has been chosen and noted.
    pub(crate) async fn commit(&mut self, mut conn: Conn<'static>) -> Result<()> {
        self.scope.save(&mut conn, self.hold.erasure).await?;
        self.hold.commit(conn).await
    }

    /// Stores all that has been chosen and noted.
    pub(crate) async fn save(&mut self) -> Result<()> {
        let conn = self.hold.begin().await?;
        self.commit(conn).await
    }

    /// Shows that the erasure has come to a step.
    pub(crate) async fn enter(&mut self, step: ErasureStep) -> Result<()> {
        match std::mem::replace(&mut self.hold.progress.step, step) == step {
            true => Ok(()),
            false => self.save().await,
        }
    }

    /// Adds to the receipt.
    pub(crate) fn count(&mut self, place: ErasurePlace, name: Option<&str>, count: u64) {
        self.hold.progress.places.add(place, name, count);
    }

    /// Returns what was last noted for a track.
    pub(crate) fn noted<T: DeserializeOwned + Default>(&self, track: i64) -> T {
        self.hold.progress.by_track.get(&track).and_then(|json| T::deserialize(json).ok()).unwrap_or_default()
    }

    pub(crate) fn note(&mut self, track: i64, progress: impl Serialize) {
        self.hold.progress.by_track.insert(track, serde_json::json!(progress));
    }
}

impl ErasureScope {
    /// Stores the events and the values that are new.
    pub(crate) async fn save(&mut self, conn: &mut Conn<'_>, erasure: i64) -> Result<()> {
        const ROWS_PER_INSERT: usize = 5000;
        for values in std::mem::take(&mut self.values.unsaved).chunks(ROWS_PER_INSERT) {
            Sql::new(
                "INSERT INTO ensue._erasure_values (erasure, value) SELECT {erasure}, text FROM {values} g WHERE TRUE
                ON CONFLICT DO NOTHING",
            )
            .bind("erasure", erasure)
            .rows("values", Rows::default().texts("text", values.iter().map(String::as_str)))
            .execute(conn)
            .await?;
        }
        self.chosen.save(conn, erasure).await
    }
}
