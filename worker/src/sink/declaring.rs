//! A program's declaration of a sink, and the check that the sink's events never lead back to the reducer it mirrors.

use ensue_model::Kind;

use super::{Mirror, SequenceSink, Sinks};
use crate::{
    Result,
    error::Mistake,
    names::check_name,
    reducer::Reducers,
    runtime::{Entry, ProgramCode},
};

pub(super) fn entry(program: &ProgramCode, mirror: &Mirror) -> Result<Entry> {
    let refuse = |mistake: Mistake| Err(mistake.into_error(Kind::Sink, &mirror.name));
    let reducer = &mirror.reducer;
    let Some(source) = Reducers::observers(program).find(|observer| observer.name == *reducer) else {
        let cause = format!("this program has no reducer `{reducer}` for it to mirror; add that first");
        return refuse(Mistake::new(None, cause));
    };
    match mirror.sequence() {
        Some(target) if let Err(cause) = check_name(target) => {
            refuse(Mistake::new("sequence", format!("the sequence {cause}")))
        }
        Some(target) if target == source.options.sequence => {
            let cause = format!("`{reducer}` follows that sequence itself; mirror it to another");
            refuse(Mistake::new("sequence", cause))
        }
        _ if feeds(program, mirror, reducer, program.feature::<Sinks>().0.len()) => {
            let cause = format!("its events come back to `{reducer}` through other reducers; break the loop");
            refuse(Mistake::new("sequence", cause))
        }
        _ => {
            let mut entry = Entry::without_events(Kind::Sink, &mirror.name, &source.options.sequence);
            entry.declared.details.parent = Some(reducer.clone());
            Ok(entry)
        }
    }
}

/// Whether a sink's events reach a reducer, through a chain of at most `sinks` sinks. That bound ends the search in a
/// loop which does not include the reducer.
fn feeds(program: &ProgramCode, mirror: &Mirror, reducer: &str, sinks: usize) -> bool {
    let types = SequenceSink::event_types(&mirror.reducer);
    let mut followers = Reducers::observers(program).filter(|follower| {
        Some(&*follower.options.sequence) == mirror.sequence()
            && types.iter().any(|one| follower.filter.matches(one))
    });
    sinks > 0
        && followers.any(|follower| {
            let mut onward = program.feature::<Sinks>().0.iter().filter(|next| next.reducer == follower.name);
            follower.name == reducer || onward.any(|next| feeds(program, next, reducer, sinks - 1))
        })
}
