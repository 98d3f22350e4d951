//! What a swap would change.

use std::collections::{BTreeMap, HashMap};

use ensue_model::{Diff, Difference, FieldDiff, KeyDiff, record};

use super::Generations;
use crate::{
    Operator, Result, json,
    operator::MAX_PAGE,
    store::diffs::{self, Pair},
};

impl Operator {
    /// Compares a reducer's cold generation with its hot one. It counts every key, and gives the fields of up to
    /// `limit` of those that differ, starting at `from`.
    pub async fn diff(&self, reducer: &str, from: Option<&str>, limit: u32) -> Result<Diff> {
        let conn = &mut self.engine.store.connect_to_scan().await?;
        let all = Generations::of(conn, reducer).await?;
        let (hot, cold, limit) = (all.hot()?, all.cold()?, limit.min(MAX_PAGE) as usize);
        let (mut diff, mut page) = (Diff::default(), BTreeMap::new());

        let identical = diffs::compare(conn, &all.sequence, (&hot, &cold), |pair| {
            let Some(difference) = difference(&pair) else { return diff.same += 1 };
            *match difference {
                Difference::Added => &mut diff.added,
                Difference::Removed => &mut diff.removed,
                Difference::Changed => &mut diff.changed,
                Difference::Pending => &mut diff.pending,
            } += 1;
            if from.is_none_or(|from| *pair.key >= *from) {
                page.insert(pair.key.clone(), (difference, pair));
                if page.len() > limit + 1 {
                    page.pop_last();
                }
            }
        })
        .await?;
        // One that was being deleted meanwhile would look half empty.
        let after = Generations::of(conn, reducer).await?;
        after.numbered(Some(hot.generation)).and(after.numbered(Some(cold.generation)))?;

        let mut page = page.into_iter();
        let keys = page
            .by_ref()
            .take(limit)
            .map(|(key, (difference, pair))| record!(KeyDiff { key, difference, fields: fields(&pair) }));
        Ok(record!(Diff {
            same: diff.same + identical,
            keys: keys.collect(),
            next: page.next().map(|(key, _)| key),
            ..diff.into()
        }))
    }
}

fn difference(pair: &Pair) -> Option<Difference> {
    let difference = match (&pair.hot, &pair.cold) {
        (None, _) => Difference::Added,
        (_, None) => Difference::Removed,
        (Some(hot), Some(cold)) if json::alike(hot, cold) => return None,
        _ => Difference::Changed,
    };
    Some(if pair.unsettled { Difference::Pending } else { difference })
}

/// In the hot model's order, and then the cold one's.
fn fields(pair: &Pair) -> Vec<FieldDiff> {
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
