//! Writes a batch to a collection that may have the user's own indexes and validator.

use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};

use super::{constraints, document, failure};
use crate::{Failure, names::excerpt, sink::SinkChange};

/// The most bytes of updates in one command. MongoDB allows 16 MiB for the whole command.
const COMMAND_BYTES: usize = 15 * 1024 * 1024;
const FAILED_VALIDATION: i32 = 121;
const DUPLICATE_KEY: i32 = 11000;
/// The codes of the write errors that do not mean that the document is at fault. Those that do are too many to list,
/// since each kind of index has its own.
#[rustfmt::skip]
const SERVER_ERROR_CODES: &[i32] = &[
    // The server is at fault, or out of memory, disk or quota.
    1, 8, 146, 292, 8000, 12501, 14031,
    // The user may not write, or nobody may.
    13, 18, 20, 371,
    // The collection has gone or changed.
    26, 166, 175,
    // A wait ran out, or the write met another or was interrupted.
    24, 46, 50, 64, 89, 112, 117, 202, 262, 11601,
    // A server cannot be reached, is stopping, or is not the primary.
    6, 7, 70, 91, 133, 134, 189, 9001, 10107, 11600, 11602, 13435, 13436,
    // A sharded cluster is moving data.
    63, 150, 249, 13388,
];

pub(super) struct Writer {
    pub(super) database: Database,
    pub(super) collection: String,
    pub(super) revision: i64,
}

/// A write that MongoDB refused because of what its document holds.
pub(super) struct WriteRefusal {
    pub(super) document: Document,
    pub(super) error: Document,
}

impl Writer {
    /// Writes the changes. A permanent failure is about one of them, and does not keep the others from being written.
    pub(super) async fn write(&self, changes: &[SinkChange]) -> Result<(), Failure> {
        let (models, deletes): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.model.is_some());
        // Deletes come first, since they may free a value in a unique index.
        self.delete(deletes.iter().map(|change| &*change.key).collect(), self.revision).await?;

        let (mut documents, mut unfit) = (Vec::new(), None);
        for change in models {
            match document::of(change, self.revision) {
                Ok(document) => documents.push(document),
                Err(cause) => unfit = Some(Failure::permanent(cause)),
            }
        }
        let refusals = self.replace_in_any_order(documents).await?;
        let refusals = self.exchange(refusals).await?;
        unfit.or(refusals.first().map(WriteRefusal::failure)).map_or(Ok(()), Err)
    }

    /// Writes the documents, and returns the refusals. A unique value that was taken may have been freed by a later
    /// write of the same batch, so refused documents are tried again for as long as that makes progress.
    pub(super) async fn replace_in_any_order(
        &self,
        mut due: Vec<Document>,
    ) -> Result<Vec<WriteRefusal>, Failure> {
        loop {
            let count = due.len();
            let refusals = self.replace(due, false).await?;
            if refusals.len() == count || !refusals.iter().any(WriteRefusal::is_duplicate) {
                return Ok(refusals);
            }
            due = refusals.into_iter().map(|refusal| refusal.document).collect();
        }
    }

    /// Replaces each key's document with a marker. A marker is not a model, so neither a unique index nor a validator
    /// may keep it out.
    pub(super) async fn delete(&self, keys: Vec<&str>, revision: i64) -> Result<(), Failure> {
        if keys.is_empty() {
            return Ok(());
        }
        let unique = constraints::unique_fields(&self.database, &self.collection).await.map_err(failure)?;
        let markers = keys.into_iter().map(|key| document::marker(key, revision, &unique));
        let mut refusals = self.replace(markers.collect(), false).await?;
        // Validation is bypassed only after it has refused a marker, since bypassing needs a privilege of its own.
        if refusals.iter().any(|refusal| refusal.code() == FAILED_VALIDATION) {
            refusals =
                self.replace(refusals.into_iter().map(|refusal| refusal.document).collect(), true).await?;
        }
        refusals.first().map_or(Ok(()), |refusal| Err(refusal.failure()))
    }

    /// Writes each document, unless the stored one has the same or a higher revision. Returns the refusals. One refusal
    /// does not stop the other writes.
    async fn replace(
        &self,
        documents: Vec<Document>,
        skips_validation: bool,
    ) -> Result<Vec<WriteRefusal>, Failure> {
        let (mut commands, mut bytes) = (Vec::<Vec<Document>>::new(), COMMAND_BYTES);
        let (mut fitting, mut refusals) = (Vec::new(), Vec::new());
        for document in documents {
            // The revision is compared in the update, and not in the filter. A late write would not match such a
            // filter, so the upsert would insert it. That gives a duplicate key error, like one from the user's own
            // index.
            let is_newer = doc! { "$lt": ["$_revision", document.get("_revision")] };
            let newer = doc! { "$cond": [is_newer, { "$literal": &document }, "$$ROOT"] };
            let update = doc! { "q": { "_id": document.get("_id") }, "u": [{ "$replaceWith": newer }], "upsert": true };
            let size = update.to_vec().map_err(Failure::permanent)?.len();
            if size > COMMAND_BYTES {
                refusals.push(WriteRefusal {
                    document,
                    error: doc! { "errmsg": "it is over 15 MiB as a document" },
                });
                continue;
            }
            fitting.push(document);
            match commands.last_mut().filter(|_| bytes + size <= COMMAND_BYTES) {
                Some(updates) => {
                    updates.push(update);
                    bytes += size;
                }
                None => {
                    commands.push(vec![update]);
                    bytes = size;
                }
            }
        }

        let mut documents = fitting.into_iter();
        for updates in commands {
            let sent: Vec<_> = documents.by_ref().take(updates.len()).collect();
            for error in self.update(updates, skips_validation).await? {
                let place = error.get_i32("index").ok().and_then(|index| usize::try_from(index).ok());
                match place.and_then(|place| sent.get(place)).filter(|_| is_about_document(&error)) {
                    Some(document) => refusals.push(WriteRefusal { document: document.clone(), error }),
                    None => return Err(refused_write(&error)),
                }
            }
        }
        Ok(refusals)
    }

    /// Runs one `update` command, and returns the errors of its individual writes.
    pub(super) async fn update(
        &self,
        updates: Vec<Document>,
        skips_validation: bool,
    ) -> Result<Vec<Document>, Failure> {
        let mut command = doc! { "update": &self.collection, "updates": updates, "ordered": false, "writeConcern": { "w": "majority" } };
        if skips_validation {
            command.insert("bypassDocumentValidation", true);
        }
        let answer = self.database.run_command(command).await.map_err(failure)?;
        if let Ok(error) = answer.get_document("writeConcernError") {
            return Err(refused_write(error));
        }
        let errors = answer.get_array("writeErrors").into_iter().flatten();
        Ok(errors.filter_map(Bson::as_document).cloned().collect())
    }
}

impl WriteRefusal {
    fn code(&self) -> i32 {
        self.error.get_i32("code").unwrap_or_default()
    }

    pub(super) fn is_duplicate(&self) -> bool {
        self.code() == DUPLICATE_KEY
    }

    fn failure(&self) -> Failure {
        // A validator's message says only that validation failed, so the details are added.
        let details = self.error.get_document("errInfo").and_then(|info| info.get_document("details"));
        let details = details.map(|details| format!(": {details}")).unwrap_or_default();
        let message = self.error.get_str("errmsg").unwrap_or_default();
        // A geo index quotes the whole document before it gives the reason, so a long message keeps its start and its
        // end.
        let reason = match message.floor_char_boundary(message.len().saturating_sub(500)) {
            start if start > 500 => format!("{}{}", excerpt(message, 500), &message[start..]),
            _ => message.to_owned(),
        };
        Failure::permanent(format!("MongoDB: {reason}{details}"))
    }
}

fn is_about_document(error: &Document) -> bool {
    // Two workers that insert one key at once can collide in the index of `_id`, which is no fault of the document.
    let is_race = error.get_document("keyPattern").is_ok_and(|index| index.keys().eq(["_id"]));
    error.get_i32("code").is_ok_and(|code| !SERVER_ERROR_CODES.contains(&code)) && !is_race
}

fn refused_write(error: &Document) -> Failure {
    format!("MongoDB refused a write: {}", error.get_str("errmsg").unwrap_or_default()).into()
}
