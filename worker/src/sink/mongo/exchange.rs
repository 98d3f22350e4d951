//! Models that have exchanged unique values, so that each waits for another's old document to go.

use std::collections::{HashMap, HashSet};

use mongodb::{
    Collection,
    bson::{Document, doc},
};

use super::{
    failure,
    writing::{WriteRefusal, Writer},
};
use crate::Failure;

impl Writer {
    /// Writes the refused documents that only keep each other out, and returns the rest. Their old documents are
    /// deleted first, and are put back if any new one is refused after all.
    pub(super) async fn exchange(
        &self,
        mut refusals: Vec<WriteRefusal>,
    ) -> Result<Vec<WriteRefusal>, Failure> {
        if refusals.iter().filter(|refusal| refusal.is_duplicate()).count() < 2 {
            return Ok(refusals);
        }
        let mut holders = HashMap::new();
        for refusal in &refusals {
            let holder = self.holder(refusal).await?;
            holders.extend(holder.map(|holder| (key(&refusal.document).to_owned(), holder)));
        }
        loop {
            keep_circles(&mut holders);
            let is_in = |refusal: &WriteRefusal| holders.contains_key(key(&refusal.document));
            let due =
                refusals.iter().filter(|refusal| is_in(refusal)).map(|refusal| refusal.document.clone());
            let refused = self.try_exchange(due.collect()).await?;
            if refused.is_empty() {
                refusals.retain(|refusal| !is_in(refusal));
                return Ok(refusals);
            }
            refused.iter().for_each(|refusal| _ = holders.remove(key(&refusal.document)));
        }
    }

    /// The key of the document that has the unique value which this one wants.
    async fn holder(
        &self,
        WriteRefusal { document, error }: &WriteRefusal,
    ) -> Result<Option<String>, Failure> {
        let Ok(values) = error.get_document("keyValue") else { return Ok(None) };
        let mut filter: Document =
            values.iter().map(|(name, value)| (name.clone(), doc! { "$eq": value }.into())).collect();
        filter.insert("_id", doc! { "$ne": key(document) });
        filter.insert("_position", doc! { "$exists": true });
        let holder = self.documents().find_one(filter).projection(doc! { "_id": 1 }).await;
        Ok(holder.map_err(failure)?.map(|holder| key(&holder).to_owned()))
    }

    /// Writes all of them or none.
    async fn try_exchange(&self, due: Vec<Document>) -> Result<Vec<WriteRefusal>, Failure> {
        let (keys, mut old) = (Vec::from_iter(due.iter().map(key)), Vec::new());
        for key in &keys {
            old.extend(self.documents().find_one(doc! { "_id": key }).await.map_err(failure)?);
        }
        // A marker gets the revision before this batch's, so that its model can still replace it.
        let before = self.revision - 1;
        self.delete(keys, before).await?;
        let refusals = self.replace_in_any_order(due.clone()).await?;
        if !refusals.is_empty() {
            // Each new document goes before any old one returns, since it has an old one's value.
            let own = doc! { "$in": [before, self.revision] };
            for document in &due {
                let filter = doc! { "_id": key(document), "_revision": &own };
                self.documents().delete_one(filter).await.map_err(failure)?;
            }
            for document in old {
                let update =
                    doc! { "q": { "_id": key(&document), "_revision": &own }, "u": document, "upsert": true };
                // It is refused only if a later batch has been written meanwhile, or the user's rules have changed.
                self.update(vec![update], false).await?;
            }
        }
        Ok(refusals)
    }

    fn documents(&self) -> Collection<Document> {
        self.database.collection(&self.collection)
    }
}

/// Keeps the keys that both wait for one that is kept, and are waited for by one.
fn keep_circles(holders: &mut HashMap<String, String>) {
    loop {
        let waiting: HashSet<_> = holders.keys().cloned().collect();
        let awaited: HashSet<_> = holders.values().cloned().collect();
        holders.retain(|key, holder| waiting.contains(holder) && awaited.contains(key));
        if holders.len() == waiting.len() {
            return;
        }
    }
}

fn key(document: &Document) -> &str {
    document.get_str("_id").unwrap_or_default()
}
