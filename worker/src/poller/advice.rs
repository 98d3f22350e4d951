//! Tries a poller's source for the `check` command, and says what would make the poller work better.

use super::{
    CompiledPoller, Deletes,
    changes::Changes,
    duplicate_keys::SHARED_KEY,
    outbox,
    shape::Shape,
    source::{Source, StampForm, TriggerRights},
    stamps,
    wiring::wiring_error,
};
use crate::{Result, db::Store};

impl CompiledPoller {
    /// Tries to read the table, and returns advice on any index, trigger or grant that is missing. It changes nothing.
    pub(crate) async fn advice(&self, store: &Store) -> Result<Vec<String>> {
        let settings = &self.settings;
        let source = &mut Source::open(&self.address, store, &settings.table).await?;
        if settings.is_outbox {
            return self.try_outbox(source).await.map(|()| Vec::new());
        }

        let shape = Shape::of(settings, source).await?;
        let mut advice = missing_indexes(&shape);
        advice.extend(unfit_row(&shape, source).await?);
        advice.extend(left_out(&shape));
        let rights = shape.table.trigger_rights(source).await?;
        advice.extend(rights.repair.as_ref().map(|sql| {
            format!("its trigger lets other roles run code with the rights of the trigger's owner. Fix it with:\n{sql}")
        }));
        if let Some((record, _)) = &shape.trigger_table {
            record.page_by_key(source, &[], None, 1).await?;
        } else if settings.deletes == Some(Deletes::Trigger) {
            let grant = source.grant(&shape.table.trigger_table_name()).await;
            let sql =
                Vec::from_iter([shape.table.trigger_statements(&rights)].into_iter().chain(grant)).join("\n");
            advice.push(format!(
                "its trigger is missing, or it may not see the trigger's table. Add them with:\n{sql}"
            ));
        }
        advice.extend(source.open_transactions(&[]).await?.err().map(hidden_transactions_warning));
        advice.extend(self.missing_stamp_trigger(&shape, source, &rights).await?);
        Ok(advice)
    }

    /// Advises a trigger that sets the timestamp at each update, unless the database sets it already. There is no
    /// advice for a view, which can have no such trigger, or for a column that is not meant to change, such as a part
    /// of the key or a time of creation.
    async fn missing_stamp_trigger(
        &self,
        shape: &Shape,
        source: &mut Source<'_>,
        rights: &TriggerRights,
    ) -> Result<Option<String>> {
        let Some((timeline, kind)) = shape.timelines().next() else { return Ok(None) };
        let name = &timeline.time.name;
        let is_fixed = ["creat", "insert"].iter().any(|word| name.to_lowercase().contains(word));
        if is_fixed
            || shape.table.indexes.is_none()
            || shape.key_names().contains(name)
            || timeline.is_set_by_updates(source).await?
        {
            return Ok(None);
        }
        let sample = timeline.extremes(source).await?.pop();
        let form = stamps::form(kind, sample.as_deref(), timeline.time.is_integer(), self.zone);
        let remedy = match &form {
            StampForm::Local(Some(zone)) if !timeline.knows_zone(source, zone).await? => format!(
                "A trigger could set it, but the server does not know the zone `{zone}`. Load its zone tables with \
                `mysql_tzinfo_to_sql`, and run `check` again"
            ),
            _ => format!(
                "Have the database set it with:\n{}",
                timeline.stamp_trigger(&form, self.zone.map(|zone| zone.name()), rights)
            ),
        };
        Ok(Some(format!(
            "an update that leaves `{name}` alone, as Django's `queryset.update` and Rails's `update_all` do, \
            waits for a sweep. {remedy}"
        )))
    }

    async fn try_outbox(&self, source: &mut Source<'_>) -> Result<()> {
        let name = &self.settings.table;
        if source.describe(name).await?.columns.is_empty() {
            let sql = [source.flavor.outbox(name)].into_iter().chain(source.grant(name).await);
            return Err(wiring_error(
                "table",
                format!(
                    "it sees no outbox table `{name}`; make it in the application's database with:\n{}",
                    Vec::from_iter(sql).join("\n")
                ),
            ));
        }
        let table = outbox::table(source, name, &self.settings.key).await?;
        table.page_by_key(source, &[], None, 1).await?;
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

/// Looks for a row that cannot be published, and returns the cause. It tries the first row, and reads the whole table
/// for a shared key unless an index rules that out.
async fn unfit_row(shape: &Shape, source: &mut Source<'_>) -> Result<Option<String>> {
    let mut changes = Changes::default();
    changes.note_faults(&shape.table.page_by_key(source, &[], None, 1).await?.faults);
    if !shape.table.has_unique_key() {
        let places = shape.table.repeated_keys(source).await?;
        let counts =
            shape.count_rows(source, &Vec::from_iter(places.iter().map(Vec::as_slice)), &mut changes).await?;
        let shared = counts.values().filter(|count| count.present > 1).map(|count| &count.key);
        shared.min().into_iter().for_each(|key| changes.note_unfit(key, SHARED_KEY));
    }
    Ok(changes.unfit)
}

fn left_out(shape: &Shape) -> Option<String> {
    let names = Vec::from_iter(shape.left_out.iter().map(|name| format!("`{name}`"))).join(", ");
    (!names.is_empty()).then(|| {
        format!("it leaves out what looks like a secret: {names}. To choose the columns yourself, list them in `columns`")
    })
}

pub(super) fn hidden_transactions_warning(grant: &str) -> String {
    format!(
        "it cannot see other users' open transactions, so a row that commits later than the overlap waits for a sweep; {grant}"
    )
}
