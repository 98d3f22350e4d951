//! Finds whatever has an id, a key or a name.

use ensue_model::{EventFilter, Found, JournalFilter, Kind, TimerFilter};

use super::queries::{browsing, causation};
use crate::{
    Operator, Result,
    log::{events, numbering},
    names::{check_name, nearest},
    reducer::queries::models,
    runtime::{journal, operator::refuse_nul, registry::observers},
};

const MOST_OF_A_KIND: u32 = 20;

impl Operator {
    /// Returns all that has this text as its name, id or key. If nothing has, it returns the names and types that contain
    /// the text, or else the one that is spelled most like it.
    pub async fn find(&self, text: &str) -> Result<Vec<Found>> {
        refuse_nul([Some(text)])?;
        let has_timer = !self.timers(&TimerFilter::default().name(text), None, 1).await?.timers.is_empty();
        let conn = &mut self.engine.store.connect().await?;
        let (registered, catalogue) = (observers::all(conn).await?, self.read_catalogue(conn).await?);
        let declared = registered.iter().map(|one| &one.declared);
        let names =
            declared.clone().map(|one| (&one.name, Found::Name { name: one.name.clone(), kind: one.kind }));
        let types = catalogue.types.iter().map(|one| {
            (&one.name, Found::EventType { sequence: one.sequence.clone(), name: one.name.clone() })
        });
        let named = Vec::from_iter(names.chain(types));
        let named_so = |is_wanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(named.iter().filter(|(name, _)| is_wanted(name)).map(|(_, found)| found.clone()))
        };
        let mut found = named_so(&|name| name == text);

        let with_id = causation::with_ids(conn, vec![text], MOST_OF_A_KIND).await?;
        if with_id.is_empty()
            && !browsing::chain(conn, &EventFilter::default().correlation_id(text), i64::MAX, 1)
                .await?
                .is_empty()
        {
            found.push(Found::Chain);
        }
        found.extend(with_id.into_iter().map(|(event, _)| Found::Event {
            sequence: event.sequence,
            position: event.position,
            event_type: event.event_type,
        }));

        let (mut sequences, mut streams) =
            (Vec::from_iter(numbering::heads(conn).await?.into_keys()), Vec::new());
        sequences.sort_unstable();
        for sequence in sequences.into_iter().filter(|name| check_name(name).is_ok()) {
            if events::stream_version(conn, &sequence, text).await? > 0 {
                streams.push(sequence);
            }
        }
        // A stream's page has the models and the failed messages whose key is its name.
        for reducer in Vec::from_iter(
            declared.filter(|one| one.kind == Kind::Reducer && !streams.contains(&one.sequence)),
        ) {
            if models::of_key(conn, &reducer.name, text).await?.is_some() {
                found.push(Found::Model { reducer: reducer.name.clone() });
            }
        }
        if streams.is_empty()
            && !journal::candidates(conn, &JournalFilter::default().key(text), None, 1).await?.is_empty()
        {
            found.push(Found::FailedKey);
        }
        found.extend(streams.into_iter().map(|sequence| Found::Stream { sequence }));
        found.extend(has_timer.then_some(Found::Timer));
        if let Ok(id) = text.trim_start_matches('#').parse()
            && !journal::candidates(conn, &JournalFilter::message(id), None, 1).await?.is_empty()
        {
            found.push(Found::FailedMessage { id });
        }

        if found.is_empty() && !text.is_empty() {
            found = named_so(&|name| name.to_lowercase().contains(&text.to_lowercase()));
            found.truncate(2 * MOST_OF_A_KIND as usize);
        }
        if let Some(close) =
            nearest(text, named.iter().map(|(name, _)| name.as_str())).filter(|_| found.is_empty())
        {
            found = named_so(&|name| name == close);
        }
        Ok(found)
    }
}
