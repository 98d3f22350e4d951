//! An operator's actions on failed messages.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use ensue_model::{
    AuditAction, Cause, FailedMessage, FailureClass, JournalFilter, Kind, MessageState, Operation, Remedy,
};

use super::operations::operation;
use crate::{
    Error, NewEvent, Operator, Result,
    db::Conn,
    filter::Filter,
    names::{DEFAULT_SEQUENCE, excerpt},
    runtime::{
        ProgramCode,
        journal::{self, Selection, operations},
        operator::{Action, MAX_PAGE, confirmation::counted, find, refuse_nul},
        queue::{
            claims::{self, Claim},
            undeployed,
        },
        registry::observers::Registered,
        wants::upkeep,
    },
    sink::queries::unsent,
};

const MAX_AUDIT_TEXT_BYTES: usize = 1000;
/// How long a discard waits for workers to release their claims on its messages. An observer's pause reaches the
/// workers well within that time.
const CLAIM_RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
const CLAIM_CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Operator {
    /// Returns a page of the journal, newest first. For the next page, give the id of the last message as `before`.
    pub async fn failed(
        &self,
        filter: &JournalFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<FailedMessage>> {
        self.list_messages(Selection::Failed(filter), before, limit).await
    }

    /// Returns a page of the messages that wait for their next attempt. Pages work as in [`failed`](Self::failed).
    pub async fn retrying(
        &self,
        filter: &JournalFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<FailedMessage>> {
        self.list_messages(Selection::Retrying(filter), before, limit).await
    }

    /// Returns a page of the messages that are behind an unfinished earlier one of their key. Pages work as in
    /// [`failed`](Self::failed).
    pub async fn held(
        &self,
        filter: &JournalFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<FailedMessage>> {
        self.list_messages(Selection::Held(filter), before, limit).await
    }

    async fn list_messages(
        &self,
        selection: Selection<'_>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<FailedMessage>> {
        let state = match selection {
            Selection::Failed(_) => MessageState::Failed,
            Selection::Retrying(_) => MessageState::Retrying,
            Selection::Held(_) => MessageState::Held,
        };
        let conn = &mut self.engine.store.connect().await?;
        check_for(conn, selection.filter(), state).await?;
        journal::list(conn, &self.engine.program, selection, (before, limit.min(MAX_PAGE)), journal::PREVIEW)
            .await
    }

    /// Returns one message in the journal, with all of its data.
    pub async fn message(&self, id: i64) -> Result<FailedMessage> {
        message(&mut self.engine.store.connect().await?, &self.engine.program, id, journal::WHOLE).await
    }

    /// Groups the matching failed messages by cause. The largest group comes first.
    pub async fn causes(&self, filter: &JournalFilter, limit: u32) -> Result<Vec<Cause>> {
        let conn = &mut self.engine.store.connect().await?;
        check_for(conn, filter, MessageState::Failed).await?;
        journal::causes(conn, filter, limit.min(MAX_PAGE)).await
    }

    /// Returns how many failed messages match, and when the last of them went to the journal.
    pub async fn count_failed(&self, filter: &JournalFilter) -> Result<(u64, Option<DateTime<Utc>>)> {
        let conn = &mut self.engine.store.connect().await?;
        check_for(conn, filter, MessageState::Failed).await?;
        journal::count(conn, filter).await
    }

    /// Has workers run the matching failed messages again, each with all of its retries.
    /// Given a sink's name, it sends the models that the sink refused again.
    pub async fn retry(&self, filter: &JournalFilter) -> Result<Operation> {
        check_state(filter, MessageState::Failed)?;
        self.begin().await?.apply(Remedy::Retry, Selection::Failed(filter), &[]).await
    }

    /// Gives up the matching failed messages, which frees their keys.
    /// Given a sink's name, it gives up the models that the sink refused, until they change.
    ///
    /// Given the [state](JournalFilter::state) `Retrying` or `Held`, it gives up those messages instead. A message that
    /// it counts as discarded is never run again. The discard is refused if a worker has taken up a matching held
    /// message, or all of the matching retrying ones, and does not release them within a few seconds.
    ///
    /// Given the class `Undeployed` and no id or key, it also ends the observer's want of those messages' event types,
    /// unless a live process wants them.
    pub async fn discard(&self, filter: &JournalFilter) -> Result<Operation> {
        let selection = Selection::of(filter).ok_or_else(|| {
            Error::InvalidArgument("only failed, retrying and held messages can be discarded".to_owned())
        })?;
        if let Selection::Failed(_) = selection {
            return self.begin().await?.apply(Remedy::Discard, selection, &[]).await;
        }
        let began = Instant::now();
        loop {
            let mut action = self.begin().await?;
            check(&mut action.conn, filter).await?;
            let claims = claims::lock(&mut action.conn, filter.observer.as_deref()).await?;
            if !is_blocked_by_claims(&mut action.conn, selection, &claims).await? {
                return action.apply(Remedy::Discard, selection, &claims).await;
            }
            drop(action);
            if began.elapsed() > CLAIM_RELEASE_TIMEOUT {
                let why = "nothing was discarded, since a worker has taken up a matching message and may be running it; \
                    pause its observer, let the runs under way end, and discard again";
                return Err(Error::Refused(why.to_owned()));
            }
            tokio::time::sleep(CLAIM_CHECK_INTERVAL).await;
        }
    }

    /// Ends the wait of the matching messages that are retrying. Returns how many there were.
    pub async fn retry_now(&self, filter: &JournalFilter) -> Result<u64> {
        let mut action = self.begin().await?;
        check_for(&mut action.conn, filter, MessageState::Retrying).await?;
        let count = journal::make_due(&mut action.conn, filter).await?;
        self.check_count(count, "message")?;
        let counts = journal::count_by_observer(&mut action.conn, Selection::Retrying(filter)).await?;
        action.commit_with_audit(filter, AuditAction::MessagesMadeDue, "ended the wait of", counts).await?;
        Ok(count)
    }

    /// Retries a failed message with other data, in one step. The event in the log stays as it is, so no other observer
    /// sees the edit.
    ///
    /// `edits` is [`FailedMessage::edits`] as you read it. If someone has edited the message since, this is refused.
    pub async fn edit_and_retry(&self, id: i64, edits: u32, json: &str) -> Result<Operation> {
        self.engine.settings.draft(NewEvent::new("edit").json(json), DEFAULT_SEQUENCE)?;
        let mut action = self.begin().await?;
        let message = message(&mut action.conn, &self.engine.program, id, 0).await?;
        if message.generation.is_some() {
            let why = "a reducer's message cannot be edited, since a replay reads the event itself; fix the reducer";
            return Err(Error::Refused(why.to_owned()));
        }
        if message.edits() != edits {
            return Err(Error::Refused(format!(
                "message {id} has been edited since you read it; read it again"
            )));
        }
        journal::add_edit(&mut action.conn, id, json.trim(), &self.who).await?;
        let key = message.key.as_ref().map(|key| format!(" with the key {key}")).unwrap_or_default();
        let what = format!("edited message {id} of {}{key}", message.observer);
        action.record(AuditAction::MessageEdited, &message.observer, &what).await?;
        let mut only = JournalFilter::observer(message.observer).id(id);
        only.key = message.key;
        action.apply(Remedy::Retry, Selection::Failed(&only), &[]).await
    }
}

impl Action<'_> {
    async fn apply(
        mut self,
        remedy: Remedy,
        selection: Selection<'_>,
        claims: &[Claim],
    ) -> Result<Operation> {
        let (conn, filter) = (&mut self.conn, selection.filter());
        let sink = check(conn, filter).await?.filter(|named| named.declared.kind == Kind::Sink);
        if sink.as_ref().is_some_and(|sink| *filter != JournalFilter::observer(&sink.declared.name)) {
            let why = "the models that a sink has refused cannot be filtered; give only its name";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let id = operations::create(conn, remedy, filter, &self.operator.who).await?;
        // An operator who discards undeployed messages by their class is saying that their release is not coming back.
        let gives_up = remedy == Remedy::Discard
            && matches!(selection, Selection::Failed(_))
            && matches!(
                filter,
                JournalFilter { class: Some(FailureClass::Undeployed), id: None, ids: None, key: None, .. }
            );
        let waiting = if gives_up { undeployed::by_track(conn).await? } else { HashMap::new() };
        let total = match (sink, remedy) {
            (Some(sink), Remedy::Retry) => unsent::retry(conn, sink.live_track).await?,
            (Some(sink), Remedy::Discard) => unsent::discard(conn, sink.live_track).await?,
            (None, _) => journal::retry_or_discard(conn, selection, claims, remedy, id).await?,
        };
        self.operator.check_count(total, "message")?;
        operations::set_total(conn, id, total).await?;
        if gives_up {
            upkeep::end_discarded_wants(conn, &waiting).await?;
        }
        let operation = operation(conn, id).await?;
        let (done, verb) = match remedy {
            Remedy::Retry => (AuditAction::MessagesRetried, "retried"),
            Remedy::Discard => (AuditAction::MessagesDiscarded, "discarded"),
        };
        let counts = match &filter.observer {
            Some(name) => vec![(name.clone(), total)],
            None => operations::count_by_observer(conn, id).await?,
        };
        self.commit_with_audit(filter, done, verb, counts).await?;
        Ok(operation)
    }

    /// Records the action in the audit, and commits it. Each observer whose messages were covered gets an entry, so
    /// that its own audit is complete.
    async fn commit_with_audit(
        mut self,
        filter: &JournalFilter,
        done: AuditAction,
        verb: &str,
        counts: Vec<(String, u64)>,
    ) -> Result<()> {
        let mut filter = filter.clone();
        for (name, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            filter.observer = Some(name.clone());
            let what = format!("{verb} {} {filter}", counted(count, "message"));
            let what = excerpt(what.trim_end(), MAX_AUDIT_TEXT_BYTES);
            self.record(done, &name, &what).await?;
        }
        self.commit_unrecorded().await
    }
}

async fn message(conn: &mut Conn<'_>, program: &ProgramCode, id: i64, length: i64) -> Result<FailedMessage> {
    let found =
        journal::list(conn, program, Selection::Failed(&JournalFilter::message(id)), (None, 1), length)
            .await?
            .pop();
    found.ok_or_else(|| {
        Error::NotFound(format!("message {id} is not in the journal; it may have been retried or discarded"))
    })
}

/// Returns whether a discard must wait because workers have claimed some of its messages.
///
/// A claimed message that is held still shows as held, so a discard that passed over it would seem to have covered it.
/// A claimed message that was retrying shows as running, so it matters only if no other message is left to discard.
async fn is_blocked_by_claims(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
) -> Result<bool> {
    Ok(!claims.is_empty()
        && journal::has_claimed(conn, selection, claims).await?
        && (matches!(selection, Selection::Held(_))
            || !journal::has_unclaimed(conn, selection, claims).await?))
}

pub(super) async fn check_for(
    conn: &mut Conn<'_>,
    filter: &JournalFilter,
    state: MessageState,
) -> Result<()> {
    check_state(filter, state)?;
    check(conn, filter).await.map(drop)
}

fn check_state(filter: &JournalFilter, state: MessageState) -> Result<()> {
    match filter.state.filter(|given| *given != state) {
        Some(given) => Err(Error::InvalidArgument(format!(
            "this is for {state} messages, and the state given is {given}"
        ))),
        None => Ok(()),
    }
}

/// Checks a filter, and returns the registration of the name that it gives. A misspelt name or pattern is an error, so
/// that it does not look like an empty journal.
async fn check(conn: &mut Conn<'_>, filter: &JournalFilter) -> Result<Option<Registered>> {
    refuse_nul([&filter.key, &filter.cause].map(Option::as_deref))?;
    Filter::of(filter.event_type.as_deref()).check().map_err(Error::InvalidArgument)?;
    match &filter.observer {
        Some(name) => find(conn, name, None).await.map(Some),
        None => Ok(None),
    }
}
