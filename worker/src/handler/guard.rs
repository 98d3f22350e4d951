//! Guards: handlers that must run inline, or else the publish fails.
//!
//! The log refuses a guarded event unless its draft names the guard. Only code that goes on to call `InlineRunner` may
//! [`assign`] guards to a draft, so any other way into the log is refused without knowing of guards.

use ensue_model::Mode;

use super::{
    HandlerCode,
    inline::{InlineRunner, ModeOverrides},
};
use crate::{
    Result,
    db::Conn,
    log::{Draft, Numbering, append, guards},
    runtime::{
        Engine, Observer, ProgramCode,
        registry::observers::{self, Declaration},
    },
};

/// Returns the program's guards, in the order in which they were added.
pub(crate) fn all(program: &ProgramCode) -> impl Iterator<Item = &Observer> {
    program.with_work::<HandlerCode>().filter(|(_, code)| code.is_guard()).map(|(observer, _)| observer)
}

/// Notes on each draft which of the program's guards are for it.
pub(crate) fn assign<'a>(program: &ProgramCode, drafts: impl IntoIterator<Item = &'a mut Draft>) {
    let own = Vec::from_iter(all(program));
    for draft in drafts {
        let meta = &draft.event.meta;
        let matching = own.iter().filter(|guard| {
            guard.options.sequence == meta.sequence() && guard.filter.matches(meta.event_type())
        });
        draft.guards = matching.map(|guard| guard.name.clone()).collect();
    }
}

/// Appends a draft and runs its guards, but leaves its other handlers to the workers. After an error, the caller must
/// roll back.
pub(crate) async fn append_and_run(engine: &Engine, conn: &mut Conn<'_>, draft: &mut Draft) -> Result<()> {
    let drafts = std::slice::from_mut(draft);
    append(conn, drafts, None, Numbering::AfterCommit).await?;
    let all_registered = engine.registered_via(conn).await?;
    let only_guards = ModeOverrides { for_all: Some(Mode::Async), ..ModeOverrides::default() };
    InlineRunner::new(engine, &all_registered, &only_guards)?.run(conn, drafts).await
}

/// Makes the log enforce a handler's declaration, which may have made it a guard or stopped it being one.
pub(super) async fn put_in_force(conn: &mut Conn<'_>, declared: &Declaration) -> Result<()> {
    let Declaration { name, sequence, versions, details, .. } = declared;
    guards::remove(conn, name).await?;
    if let (Some(guard), [version]) = (details.guard, &versions[..]) {
        guards::add(conn, (name, sequence), &version.events, !guard.allows_unguarded).await?;
        observers::set_paused(conn, name, false).await?;
        observers::set_switch(conn, name, None, "a deploy").await?;
    }
    Ok(())
}
