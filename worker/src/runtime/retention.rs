//! Retentions, which say how long a sequence's events are kept, and the checks of them.

use std::time::Duration;

use super::{
    ProgramCode,
    registry::observers::{self, Declaration},
};
use crate::{
    Error, Result,
    db::Conn,
    error::Mistake,
    log::numbering,
    names::{check_name, nearest},
};

/// The shortest retention that is allowed. An event must outlast a caller's wait for it, and a sender's repeat of it.
const MIN_RETENTION: Duration = Duration::from_secs(60);

/// How long one sequence's events are kept, counted from when they were recorded.
///
/// Workers delete older events in small batches. They keep any event that an observer has yet to finish, or that is in
/// the journal.
///
/// ```
/// # use std::time::Duration;
/// let thirty_days = ensue::Retention::new("main", Duration::from_secs(30 * 24 * 3600));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Retention {
    pub(crate) sequence: String,
    pub(crate) keep: Duration,
    despite_reducers: bool,
}

impl Retention {
    /// Keeps the sequence's events for at least this long, which is a minute or more.
    pub fn new(sequence: impl Into<String>, keep: Duration) -> Self {
        Self { sequence: sequence.into(), keep, despite_reducers: false }
    }

    /// Allows the retention on a sequence that reducers follow. Their models stay, but a replay can no longer build
    /// them.
    pub fn despite_reducers(self, despite_reducers: bool) -> Self {
        Self { despite_reducers, ..self }
    }

    /// Refuses the retention if a replay of one of the `declared` names would need its events, unless
    /// `despite_reducers` is set.
    pub(crate) fn check_generations<'a>(
        &self,
        program: &ProgramCode,
        mut declared: impl Iterator<Item = &'a Declaration>,
    ) -> Result<()> {
        let replays = |one: &&Declaration| {
            program.feature_of(one.kind).has_generations() && one.sequence == self.sequence
        };
        match declared.find(replays).filter(|_| !self.despite_reducers) {
            Some(Declaration { name, kind, .. }) => {
                let cause = format!(
                    "a replay of the {kind} `{name}` needs all of these events; set `despite_reducers` to prune them even so"
                );
                Err(self.wiring_error("despite_reducers", cause))
            }
            None => Ok(()),
        }
    }

    fn wiring_error(&self, setting: impl Into<Option<&'static str>>, cause: impl Into<String>) -> Error {
        Mistake::new(setting, cause).into_retention_error(&self.sequence)
    }
}

/// Checks the retentions against all that is registered, since a name that needs the events may be another program's.
pub(crate) async fn check_registered(conn: &mut Conn<'_>, program: &ProgramCode) -> Result<()> {
    let all = &program.retentions;
    if all.is_empty() {
        return Ok(());
    }
    let (registered, heads) = (observers::all(conn).await?, numbering::heads(conn).await?);
    let declared = registered.iter().map(|known| &known.declared);
    // A sequence that looks misspelt gets only a warning, since its first event may be yet to come.
    let in_use = heads.keys().chain(declared.clone().map(|one| &one.sequence)).map(String::as_str);
    for Retention { sequence, .. } in all {
        if let Some(other) = nearest(sequence, in_use.clone()).filter(|other| other != sequence) {
            tracing::warn!("retention `{sequence}`: that sequence has no events; did you mean `{other}`?");
        }
    }
    check(program, declared)
}

pub(crate) fn check<'a>(
    program: &ProgramCode,
    declared: impl Iterator<Item = &'a Declaration> + Clone,
) -> Result<()> {
    let all = &program.retentions;
    for (index, retention) in all.iter().enumerate() {
        check_name(&retention.sequence)
            .map_err(|cause| retention.wiring_error(None, format!("the sequence {cause}")))?;
        if all[..index].iter().any(|other| other.sequence == retention.sequence) {
            return Err(retention.wiring_error(None, "it is given twice; remove one"));
        }
        if retention.keep < MIN_RETENTION {
            return Err(retention.wiring_error("keep", "it must keep events for at least a minute"));
        }
        retention.check_generations(program, declared.clone())?;
    }
    Ok(())
}
