//! The action that shows what a swap would change, by comparing the cold generation with the hot one.

use std::collections::{BTreeMap, HashMap};

use ensue_model::{Diff, Difference, FieldDiff, KeyDiff, record};

use super::Generations;
use crate::{
    Operator, Result,
    db::PAGE_BYTES,
    json,
    reducer::queries::diffs::{self, ModelPair},
    runtime::operator::MAX_PAGE,
};

impl Operator {
    /// Compares a reducer's cold generation with its hot one. It counts every key, and lists the fields of up to
    /// `limit` keys that differ, starting at `from`. The list also ends where those keys' models come to 8 MiB.
    pub async fn diff(&self, reducer: &str, from: Option<&str>, limit: u32) -> Result<Diff> {
        let conn = &mut self.engine.store.connect_to_scan().await?;
        let all = Generations::of(conn, reducer).await?;
        let (hot, cold, limit) = (all.hot()?, all.cold(self)?, limit.min(MAX_PAGE) as usize);
        let (mut diff, mut page) = (Diff::default(), DiffPage { limit, ..DiffPage::default() });

        let identical = diffs::compare(conn, &all.sequence, (&hot, &cold), |pair| {
            let Some(difference) = difference(&pair) else { return diff.same += 1 };
            *match difference {
                Difference::Added => &mut diff.added,
                Difference::Removed => &mut diff.removed,
                Difference::Changed => &mut diff.changed,
                Difference::Pending => &mut diff.pending,
            } += 1;
            if from.is_none_or(|from| *pair.key >= *from) {
                page.offer(difference, pair);
            }
        })
        .await?;
        // A generation that was being deleted during the comparison would look half empty, so both must still exist.
        let after = Generations::of(conn, reducer).await?;
        after.numbered(Some(hot.generation)).and(after.numbered(Some(cold.generation)))?;

        let keys = page
            .pairs
            .into_iter()
            .map(|(key, (difference, pair))| record!(KeyDiff { key, difference, fields: fields(&pair) }));
        Ok(record!(Diff {
            same: diff.same + identical,
            keys: keys.collect(),
            next: page.next,
            ..diff.into()
        }))
    }
}

/// A page that keeps the lowest of the keys that it is offered, in whatever order they come.
#[derive(Default)]
struct DiffPage {
    limit: usize,
    pairs: BTreeMap<String, (Difference, ModelPair)>,
    bytes: usize,
    /// The lowest key that did not fit, where the next page starts.
    next: Option<String>,
}

impl DiffPage {
    fn offer(&mut self, difference: Difference, pair: ModelPair) {
        if self.next.as_ref().is_some_and(|next| pair.key > *next) {
            return;
        }
        let size =
            |pair: &ModelPair| [&pair.hot, &pair.cold].into_iter().flatten().map(String::len).sum::<usize>();
        self.bytes += size(&pair);
        self.pairs.insert(pair.key.clone(), (difference, pair));
        while (self.pairs.len() > self.limit || self.pairs.len() > 1 && self.bytes > PAGE_BYTES)
            && let Some((key, (_, last))) = self.pairs.pop_last()
        {
            (self.bytes, self.next) = (self.bytes - size(&last), Some(key));
        }
    }
}

fn difference(pair: &ModelPair) -> Option<Difference> {
    let difference = match (&pair.hot, &pair.cold) {
        (None, _) => Difference::Added,
        (_, None) => Difference::Removed,
        (Some(hot), Some(cold)) if json::alike(hot, cold) => return None,
        _ => Difference::Changed,
    };
    Some(if pair.unsettled { Difference::Pending } else { difference })
}

/// Returns the fields that differ: first in the hot model's order, and then those that only the cold model has.
fn fields(pair: &ModelPair) -> Vec<FieldDiff> {
    let leaves = |model: &Option<String>| model.as_deref().map(json::leaves).unwrap_or_default();
    let (hot, cold) = (leaves(&pair.hot), leaves(&pair.cold));
    let mut unmatched: HashMap<_, _> = cold.iter().cloned().collect();
    let mut fields: Vec<_> = hot
        .into_iter()
        .map(|(path, hot)| record!(FieldDiff { cold: unmatched.remove(&path), hot: Some(hot), path }))
        .collect();
    fields.extend(
        cold.into_iter()
            .map(|(path, _)| record!(FieldDiff { cold: unmatched.remove(&path), hot: None, path })),
    );
    fields.retain(|field| field.hot != field.cold);
    fields
}
