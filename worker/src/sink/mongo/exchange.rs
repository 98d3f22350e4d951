//! Writes models that have exchanged unique values, as when two customers swap email addresses. A unique index refuses
//! each of their new documents for as long as another's old document is there.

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
    /// Writes the refused documents that only keep each other out, and returns the remaining refusals.
    ///
    /// Each refused key waits for the key that holds the unique value it wants. No order of writes can resolve a cycle
    /// of such keys, so their old documents are deleted first. If a new document is refused after all, the old ones are
    /// put back. The exchange is then tried again without that key, and without the rest of its cycle.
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
            keep_cycles(&mut holders);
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

    /// Returns the key of the document that holds the unique value which the refused document wants.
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

    /// Writes all of the documents, or else puts the old ones back and returns the refusals.
    async fn try_exchange(&self, due: Vec<Document>) -> Result<Vec<WriteRefusal>, Failure> {
        let (keys, mut old) = (Vec::from_iter(due.iter().map(key)), Vec::new());
        for key in &keys {
            old.extend(self.documents().find_one(doc! { "_id": key }).await.map_err(failure)?);
        }
        // The markers get the revision before this batch's, so that the batch's models can still replace them.
        let before = self.revision - 1;
        self.delete(keys, before).await?;
        let refusals = self.replace_in_any_order(due.clone()).await?;
        if !refusals.is_empty() {
            // All the new documents are deleted before any old one is put back, since they hold the old ones' values.
            let own = doc! { "$in": [before, self.revision] };
            for document in &due {
                let filter = doc! { "_id": key(document), "_revision": &own };
                self.documents().delete_one(filter).await.map_err(failure)?;
            }
            for document in old {
                let update =
                    doc! { "q": { "_id": key(&document), "_revision": &own }, "u": document, "upsert": true };
                // The result is ignored. The old document is refused only if a later batch has been written meanwhile,
                // or the user's rules have changed.
                self.update(vec![update], false).await?;
            }
        }
        Ok(refusals)
    }

    fn documents(&self) -> Collection<Document> {
        self.database.collection(&self.collection)
    }
}

/// Keeps only the keys that are on a cycle. `holders` maps each key to the key that it waits for.
fn keep_cycles(holders: &mut HashMap<String, String>) {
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
