//! Tries a poller's source, and says what would make it work better.

use super::{Deletes, Wired, outbox, shape::Shape};
use crate::{
    Error, Result,
    store::{Store, source::Source},
};

impl Wired {
    /// Reads one row, and changes nothing.
    pub(crate) async fn advice(&self, store: &Store) -> Result<Vec<String>> {
        let (settings, source) = (&self.settings, &mut Source::open(&self.address, store).await?);
        if settings.is_outbox {
            if source.columns(&settings.table).await?.is_empty() {
                let sql = source.flavor.outbox(&settings.table);
                return Err(Error::Wiring(format!(
                    "there is no table `{}`. Make it with:\n{sql}",
                    settings.table
                )));
            }
            let table = outbox::table(source, &settings.table, &settings.key).await?;
            return table.by_key(source, &[], None, 1).await.map(|_| Vec::new());
        }

        let shape = Shape::of(settings, source).await?;
        shape.table.by_key(source, &[], None, 1).await?;
        let mut advice = Vec::new();
        for column in shape.stamp_columns().into_iter().filter(|column| column.needs_index) {
            let sql = shape.table.index_statement(column);
            advice.push(format!(
                "`{}` has no index, so each poll reads the whole table. Add one with:\n{sql}",
                column.name
            ));
        }
        if settings.deletes == Some(Deletes::Trigger) && shape.deleted.is_none() {
            let sql = source.flavor.trigger(&settings.table, &shape.deleted_name(), &shape.table.key);
            advice.push(format!(
                "its trigger is missing. Add it, and let the poller read the new table:\n{sql}"
            ));
        }
        if let Some(how) = source.flavor.open_transactions()
            && !source.texts(how.right).await.is_ok_and(|rows| !rows.is_empty())
        {
            advice.push(blind(how.grant));
        }
        Ok(advice)
    }
}

pub(super) fn blind(grant: &str) -> String {
    format!(
        "it cannot see other users' open transactions, so a row that commits later than the overlap waits for a sweep; {grant}"
    )
}
