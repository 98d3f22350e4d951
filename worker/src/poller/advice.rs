//! Tries a poller's source, and says what would make it work better.

use super::{Deletes, Wired, outbox, shape::Shape, twins::SHARED_KEY};
use crate::{
    Error, Result,
    names::excerpt,
    store::{Store, source::Source},
};

impl Wired {
    /// Changes nothing.
    pub(crate) async fn advice(&self, store: &Store) -> Result<Vec<String>> {
        let settings = &self.settings;
        let source = &mut Source::open(&self.address, store, &settings.table).await?;
        if settings.is_outbox {
            return self.try_outbox(source).await.map(|()| Vec::new());
        }

        let shape = Shape::of(settings, source).await?;
        shape.table.by_key(source, &[], None, 1).await?;
        let mut advice = missing_indexes(&shape);
        advice.extend(shared_key(&shape, source).await?);
        let rights = shape.table.trigger_rights(source).await?;
        advice.extend(rights.repair.as_ref().map(|sql| {
            format!("its trigger lets other roles run code with the rights of the trigger's owner. Mend it with:\n{sql}")
        }));
        if let Some((record, _)) = &shape.deleted {
            record.by_key(source, &[], None, 1).await?;
        } else if settings.deletes == Some(Deletes::Trigger) {
            let grant = source.grant(&shape.table.record_name()).await;
            let sql =
                Vec::from_iter([shape.table.trigger_statements(&rights)].into_iter().chain(grant)).join("\n");
            advice.push(format!(
                "its trigger is missing, or it may not see the trigger's table. Add them with:\n{sql}"
            ));
        }
        if let Some(how) = source.flavor.open_transactions()
            && !source.texts(how.right).await.is_ok_and(|rows| !rows.is_empty())
        {
            advice.push(blind(how.grant));
        }
        Ok(advice)
    }

    async fn try_outbox(&self, source: &mut Source<'_>) -> Result<()> {
        let name = &self.settings.table;
        if source.describe(name).await?.columns.is_empty() {
            let sql = [source.flavor.outbox(name)].into_iter().chain(source.grant(name).await);
            return Err(Error::Wiring(format!(
                "it sees no outbox table `{name}`; make it in the application's database with:\n{}",
                Vec::from_iter(sql).join("\n")
            )));
        }
        let table = outbox::table(source, name, &self.settings.key).await?;
        table.by_key(source, &[], None, 1).await?;
        table.try_delete(source).await
    }
}

fn missing_indexes(shape: &Shape) -> Vec<String> {
    let advice = shape.timelines().filter_map(|(timeline, _)| {
        let (column, sql) = (&timeline.time.name, timeline.missing_index()?);
        Some(match timeline.has_any_index() {
            true => format!(
                "the index on `{column}` does not go on with the key, so a bulk update is slow to read. Add one with:\n{sql}"
            ),
            false => format!("`{column}` has no index, so each poll reads the whole table. Add one with:\n{sql}"),
        })
    });
    advice.collect()
}

async fn shared_key(shape: &Shape, source: &mut Source<'_>) -> Result<Option<String>> {
    if shape.table.has_unique_key() {
        return Ok(None);
    }
    let keys = shape.choose_among(shape.table.repeated(source).await?).shared_keys;
    Ok(keys.first().map(|key| format!("the row `{}` makes no event: {SHARED_KEY}", excerpt(key, 100))))
}

pub(super) fn blind(grant: &str) -> String {
    format!(
        "it cannot see other users' open transactions, so a row that commits later than the overlap waits for a sweep; {grant}"
    )
}
