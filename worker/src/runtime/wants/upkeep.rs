//! Keeps what each track wants in step with the releases: a pattern is wanted from when one declares it, until none
//! has for a while.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Want,
    version_wants::{self, VersionWant},
};
use crate::{
    Result,
    db::Conn,
    error::Mistake,
    filter::{self, Filter},
    log::numbering,
    runtime::{
        Engine, Entry, Registry, lanes,
        queue::{receipts, undeployed},
        registry::observers,
        tracks::{self, Role, Track},
        wants,
    },
};

/// A want is renewed so many times in the period that it lasts.
const RENEWALS: u32 = 20;
pub(crate) const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);

/// An observer's name, one of its versions, and a pattern of event types.
type Pattern<'a> = (&'a str, u32, &'a String);

/// Records the patterns that a release adds.
#[derive(Default)]
pub(crate) struct Gains {
    /// By a generation's track, the position up to which it is known to have passed no gained event.
    checked: HashMap<i64, i64>,
}

impl Gains {
    pub(crate) async fn check_ahead(
        &mut self,
        conn: &mut Conn<'_>,
        all: &Registry,
        entry: &Entry,
    ) -> Result<()> {
        if !entry.has_generations {
            return Ok(());
        }
        for (track, gained) in all.gains(entry) {
            self.check(conn, entry, (all, track), &gained, all.cursor(track)).await?;
        }
        Ok(())
    }

    pub(crate) async fn record(&mut self, conn: &mut Conn<'_>, all: &Registry, entry: &Entry) -> Result<()> {
        let sequence = &entry.declared.sequence;
        for (track, gained) in all.gains(entry) {
            let starts_after = if entry.has_generations {
                let lane = lanes::lock_only(conn, track.id).await?;
                // A receipt is for an event beyond the cursor, which a gained one may have to come before.
                let passed = match receipts::count(conn, track.id).await? {
                    0 => lane.cursor,
                    _ => numbering::heads(conn).await?.remove(sequence).unwrap_or(0),
                };
                self.check(conn, entry, (all, track), &gained, passed).await?;
                // Its worker may have read further without the gained types.
                lanes::revoke(conn, &lane).await?;
                track.starts_after
            } else {
                // A worker may have read to the head. It hears of the change before it reads any further.
                let lanes = lanes::lock(conn, track.id).await?;
                match lanes.iter().any(|lane| lane.worker.is_some()) {
                    true => numbering::lock_head(conn, sequence).await?,
                    false => lanes.iter().map(|lane| lane.cursor).max().unwrap_or(0),
                }
            };
            wants::open(conn, track.id, &gained, starts_after).await?;
            tracks::set_events(conn, track.id, &track.events.clone().with(&gained.0)).await?;
        }
        Ok(())
    }

    async fn check(
        &mut self,
        conn: &mut Conn<'_>,
        Entry { declared, .. }: &Entry,
        (all, track): (&Registry, &Track),
        gained: &Filter,
        until: i64,
    ) -> Result<()> {
        let after = self.checked.insert(track.id, until).unwrap_or(track.starts_after);
        match wants::first_uncovered(
            conn,
            (&declared.sequence, track.id, &all.wants_of(track)),
            gained,
            (after, until),
        )
        .await?
        {
            None => Ok(()),
            Some((position, event_type)) => {
                let cause = format!(
                    "version {} has already passed events of the type `{event_type}`, from position {position} on, \
                     so its models would lack them; give this code a new version, and run `replay {} --swap`",
                    track.version, declared.name
                );
                let mistake = Mistake::new("events", cause).in_version(track.version);
                Err(mistake.into_error(declared.kind, &declared.name))
            }
        }
    }
}

/// What is to be done to the wants of this program's tracks.
#[derive(Default, PartialEq)]
struct Upkeep<'a> {
    renewed: Vec<&'a Want>,
    /// Each with its sequence.
    ended: Vec<(&'a Want, &'a str)>,
    /// The tracks whose own copy of their patterns is out of date, with the new one.
    filters: Vec<(i64, Filter)>,
    versions_renewed: Vec<&'a VersionWant>,
    versions_ended: Vec<&'a VersionWant>,
}

/// Renews this program's wants, and with `may_end` ends those that no release has declared for the set time.
pub(crate) async fn keep_up(engine: &Engine, seen: &Registry, may_end: bool) -> Result<()> {
    let due = Upkeep::plan(engine, seen, may_end);
    if due == Upkeep::default() {
        return Ok(());
    }
    if !due.ended.is_empty() {
        // So that the want still reaches every event that was committed in its time.
        numbering::number_all(&mut engine.store.connect().await?).await?;
    }
    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    tracks::hold_still(conn).await?;
    let registry = Registry::read(conn).await?;
    let Upkeep { renewed, ended, filters, versions_renewed, versions_ended } =
        Upkeep::plan(engine, &registry, may_end);
    wants::renew(conn, &renewed).await?;
    for want in versions_renewed {
        version_wants::open(conn, want).await?;
    }
    for want in versions_ended {
        version_wants::end(conn, want).await?;
    }
    for (want, sequence) in &ended {
        let head = numbering::heads(conn).await?.remove(*sequence).unwrap_or(0);
        wants::end(conn, want, head).await?;
    }
    let filters = match ended.is_empty() {
        true => filters,
        false => Upkeep::plan(engine, &Registry::read(conn).await?, false).filters,
    };
    for (track, filter) in &filters {
        tracks::set_events(conn, *track, filter).await?;
    }
    if !ended.is_empty() || !filters.is_empty() {
        observers::revise(conn).await?;
    }
    transaction.commit().await
}

/// The release in force says how long a want lasts, so an older one cannot cut short what that has just registered. A
/// time of zero is meant for the types that it has dropped, and not for its own, which must last until it has started.
fn lifetime(engine: &Engine, registry: &Registry, (name, version, pattern): Pattern<'_>) -> Duration {
    let in_force = registry.declared(name).and_then(|one| one.details.unwanted_after);
    let lasts = in_force.unwrap_or(engine.settings.unwanted_after);
    let is_its_own =
        registry.version_in_force(name, version).is_some_and(|own| own.events.0.contains(pattern));
    if lasts.is_zero() && is_its_own { DEFAULT_LIFETIME } else { lasts }
}

/// Whether no live process has declared a pattern for the set time.
pub(crate) fn has_expired(engine: &Engine, registry: &Registry, which: Pattern<'_>, age: Duration) -> bool {
    let (lasts, (name, version, pattern)) = (lifetime(engine, registry, which), which);
    age >= lasts + lasts / RENEWALS && !registry.is_declared(name, version, pattern)
}

/// Ends the wants behind the waiting messages that an operator has just discarded, unless a live process declares them.
/// They end for the whole version, so that no later generation takes them up. `before` is what waited before that.
pub(crate) async fn give_up(conn: &mut Conn<'_>, before: &HashMap<i64, Vec<(String, u64)>>) -> Result<()> {
    let (registry, after, heads) =
        (Registry::read(conn).await?, undeployed::by_track(conn).await?, numbering::heads(conn).await?);
    for track in registry.followers_of_all() {
        let (name, version) = (&track.observer, track.version);
        let left = after.get(&track.id).map(Vec::as_slice).unwrap_or_default();
        let discarded = || before.get(&track.id).into_iter().flatten().filter(|count| !left.contains(count));
        let is_given_up = |pattern: &String| {
            discarded().any(|(event_type, _)| filter::matches(pattern, event_type))
                && !registry.is_declared(name, version, pattern)
        };
        let head = registry.declared(name).and_then(|one| heads.get(&one.sequence)).copied().unwrap_or(0);
        for (want, _) in &registry.wants {
            if is_given_up(&want.pattern) && registry.same_version(track).any(|one| one.id == want.track) {
                wants::end(conn, want, head).await?;
            }
        }
        for (want, _) in &registry.version_wants {
            if (&want.reducer, want.version) == (name, version) && is_given_up(&want.pattern) {
                version_wants::end(conn, want).await?;
            }
        }
    }
    Ok(())
}

/// The patterns that this process's workers have lately seen wanted, by observer and version. If the database loses a
/// release's registration, they must not pass over its events while that release has yet to notice.
#[derive(Default)]
pub(crate) struct SeenWants(Mutex<HashMap<SeenWant, Option<Instant>>>);

type SeenWant = (String, u32, String);

impl SeenWants {
    /// A pattern that has gone is kept for `grace`, since a worker may see it gone before it learns of the loss.
    pub(crate) fn note(&self, tracks: &[Track], grace: Duration) {
        let (mut seen, now) = (self.0.lock(), Instant::now());
        seen.retain(|_, gone_since| now - *gone_since.get_or_insert(now) <= grace);
        for track in tracks.iter().filter(|track| matches!(track.role, Role::Live | Role::Cold)) {
            let wanted = |pattern: &String| ((track.observer.clone(), track.version, pattern.clone()), None);
            seen.extend(track.events.0.iter().map(wanted));
        }
    }

    /// Opens again those that the database lacks. The caller has revoked every lease.
    pub(crate) async fn restore(&self, conn: &mut Conn<'_>) -> Result<()> {
        let registry = Registry::read(conn).await?;
        let seen = Vec::from_iter(self.0.lock().keys().cloned());
        for track in registry.followers_of_all() {
            let own =
                seen.iter().filter(|(name, version, _)| (name, *version) == (&track.observer, track.version));
            let lost =
                Filter::new(own.map(|(.., pattern)| pattern).filter(|one| !track.events.0.contains(one)));
            if !lost.0.is_empty() {
                wants::open(conn, track.id, &lost, registry.furthest_cursor(track)).await?;
                tracks::set_events(conn, track.id, &track.events.clone().with(&lost.0)).await?;
            }
        }
        Ok(())
    }
}

impl<'a> Upkeep<'a> {
    fn plan(engine: &'a Engine, registry: &'a Registry, may_end: bool) -> Self {
        let mut upkeep = Self::default();
        let is_due = |which: Pattern<'_>, age: &Duration| *age > lifetime(engine, registry, which) / RENEWALS;
        for entry in &engine.entries {
            let name = entry.declared.name.as_str();
            for (want, age) in registry.version_wants.iter().filter(|(want, _)| want.reducer == name) {
                let which = (name, want.version, &want.pattern);
                let own = entry.declared.versions.iter().find(|own| own.number == want.version);
                if own.is_some_and(|own| own.events.0.contains(&want.pattern)) {
                    upkeep.versions_renewed.extend(is_due(which, age).then_some(want));
                } else if may_end && has_expired(engine, registry, which, *age) {
                    upkeep.versions_ended.push(want);
                }
            }
            for (track, own) in registry.followers(entry) {
                let open = registry
                    .wants
                    .iter()
                    .filter(|(want, _)| want.track == track.id && want.ends_at.is_none());
                for (want, age) in open {
                    let which = (name, track.version, &want.pattern);
                    if own.0.contains(&want.pattern) {
                        upkeep.renewed.extend(is_due(which, age).then_some(want));
                    } else if may_end && has_expired(engine, registry, which, *age) {
                        upkeep.ended.push((want, &entry.declared.sequence));
                    }
                }
                let (wanted, stored) =
                    (registry.wants_of(track).beyond(registry.cursor(track)), &track.events);
                let kept = Filter::new(stored.0.iter().filter(|pattern| wanted.0.contains(pattern)));
                let filter = kept.with(&wanted.0);
                upkeep.filters.extend((filter != *stored).then_some((track.id, filter)));
            }
        }
        upkeep
    }
}
