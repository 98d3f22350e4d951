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
        tracks::{self, Track, TrackRole},
        wants,
    },
};

/// A want is renewed this many times in the period that it lasts.
const RENEWALS_PER_LIFETIME: u32 = 20;
pub(crate) const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);

/// An observer's name, one of its versions, and a pattern of event types.
type Pattern<'a> = (&'a str, u32, &'a String);

/// Records the patterns that a release adds.
#[derive(Default)]
pub(crate) struct GainedWants {
    /// For each generation's track, the position up to which it is known to have passed no event of a gained type.
    checked: HashMap<i64, i64>,
}

impl GainedWants {
    /// Refuses an entry if one of its generations has already passed an event of a gained type. This takes no lock, and
    /// leaves [`record`](Self::record) only the newer events to check.
    pub(crate) async fn check_ahead(
        &mut self,
        conn: &mut Conn<'_>,
        all: &Registry,
        entry: &Entry,
    ) -> Result<()> {
        if !entry.has_generations {
            return Ok(());
        }
        for (track, gained) in all.gained_patterns(entry) {
            self.check(conn, entry, (all, track), &gained, all.cursor(track)).await?;
        }
        Ok(())
    }

    /// Opens a want for each pattern that an entry has gained.
    ///
    /// A generation needs every event of its types, so its want starts where the track does, and is refused if the
    /// track has passed such an event. Any other track's want starts after the furthest position that its lanes may
    /// have read.
    pub(crate) async fn record(&mut self, conn: &mut Conn<'_>, all: &Registry, entry: &Entry) -> Result<()> {
        let sequence = &entry.declared.sequence;
        for (track, gained) in all.gained_patterns(entry) {
            let starts_after = if entry.has_generations {
                let lane = lanes::lock_single(conn, track.id).await?;
                // A receipt shows that an event beyond the cursor is finished, and an event of a gained type may have
                // had to come before that one. So with any receipt, the check goes up to the head.
                let passed = match receipts::count(conn, track.id).await? {
                    0 => lane.cursor,
                    _ => numbering::heads(conn).await?.remove(sequence).unwrap_or(0),
                };
                self.check(conn, entry, (all, track), &gained, passed).await?;
                // The lane's worker may have read beyond the cursor without the gained types, so it must start again.
                lanes::revoke(conn, &lane).await?;
                track.starts_after
            } else {
                // A worker that holds a lane may have read up to the head. It sees the new revision before it reads any
                // further.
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
struct WantChanges<'a> {
    renewed: Vec<&'a Want>,
    /// The wants to end, each with the name of its track's sequence.
    ended: Vec<(&'a Want, &'a str)>,
    /// The tracks whose own copy of their patterns is out of date, each with the new patterns.
    filters: Vec<(i64, Filter)>,
    versions_renewed: Vec<&'a VersionWant>,
    versions_ended: Vec<&'a VersionWant>,
}

/// Renews this program's wants. For each entry that `may_end` allows, it also ends those that no release has declared for
/// the set time.
pub(crate) async fn renew_and_expire(
    engine: &Engine,
    seen: &Registry,
    may_end: impl Fn(&Entry) -> bool + Copy,
) -> Result<()> {
    let due = WantChanges::plan(engine, seen, may_end);
    if due == WantChanges::default() {
        return Ok(());
    }
    if !due.ended.is_empty() {
        // Staged events are numbered first, so that a want that ends still reaches every event that was committed while
        // it was open.
        numbering::number_all(&mut engine.store.connect().await?).await?;
    }
    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    tracks::block_additions(conn).await?;
    let registry = Registry::read(conn).await?;
    let WantChanges { renewed, ended, filters, versions_renewed, versions_ended } =
        WantChanges::plan(engine, &registry, may_end);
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
        false => WantChanges::plan(engine, &Registry::read(conn).await?, |_| false).filters,
    };
    for (track, filter) in &filters {
        tracks::set_events(conn, *track, filter).await?;
    }
    if !ended.is_empty() || !filters.is_empty() {
        observers::raise_revision(conn).await?;
    }
    transaction.commit().await
}

/// Returns how long a pattern stays wanted when no live process declares it.
///
/// The release in force sets that time, so that an older release cannot cut short a want that the newer has just
/// registered. A time of zero is meant for the types that the release in force has dropped. Its own types get the
/// default time instead, because their wants must last until that release has started.
fn lifetime(engine: &Engine, registry: &Registry, (name, version, pattern): Pattern<'_>) -> Duration {
    let in_force = registry.declared(name).and_then(|one| one.details.unwanted_after);
    let lasts = in_force.unwrap_or(engine.settings.unwanted_after);
    let is_its_own =
        registry.version_in_force(name, version).is_some_and(|own| own.events.0.contains(pattern));
    if lasts.is_zero() && is_its_own { DEFAULT_LIFETIME } else { lasts }
}

/// Whether no live process has declared a pattern for the set time. A want's `age` can be too high by the time between
/// two renewals, so that much is allowed for.
pub(crate) fn has_expired(engine: &Engine, registry: &Registry, which: Pattern<'_>, age: Duration) -> bool {
    let (lasts, (name, version, pattern)) = (lifetime(engine, registry, which), which);
    age >= lasts + lasts / RENEWALS_PER_LIFETIME && !registry.is_declared(name, version, pattern)
}

/// Ends the wants for the undeployed messages that an operator has just discarded, unless a live process declares them.
/// The wants end for the whole version, so that no later generation inherits them. `before` is what
/// [`undeployed::by_track`] returned before the discard.
pub(crate) async fn end_discarded_wants(
    conn: &mut Conn<'_>,
    before: &HashMap<i64, Vec<(String, u64)>>,
) -> Result<()> {
    let (registry, after, heads) =
        (Registry::read(conn).await?, undeployed::by_track(conn).await?, numbering::heads(conn).await?);
    for track in registry.all_following_tracks() {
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
/// release's registration, the workers must not pass over that release's events while it has yet to notice the loss.
#[derive(Default)]
pub(crate) struct SeenWants(Mutex<HashMap<SeenWant, Option<Instant>>>);

/// An observer's name, a version, the fingerprint of a generation's definition, and a pattern.
type SeenWant = (String, u32, i64, String);

impl SeenWants {
    /// Notes the patterns that these tracks want. A pattern that has gone is kept for `grace`, since a worker may see
    /// that it has gone before it learns that the database has lost commits.
    pub(crate) fn note(&self, tracks: &[Track], grace: Duration) {
        let (mut seen, now) = (self.0.lock(), Instant::now());
        seen.retain(|_, gone_since| now - *gone_since.get_or_insert(now) <= grace);
        for track in tracks.iter().filter(|track| matches!(track.role, TrackRole::Live | TrackRole::Cold)) {
            let wanted = |pattern: &String| {
                ((track.observer.clone(), track.version, track.fingerprint, pattern.clone()), None)
            };
            seen.extend(track.events.0.iter().map(wanted));
        }
    }

    /// Opens again each noted want that the database lacks. The caller has revoked every lease.
    pub(crate) async fn restore(&self, conn: &mut Conn<'_>) -> Result<()> {
        let registry = Registry::read(conn).await?;
        let seen = Vec::from_iter(self.0.lock().keys().cloned());
        for track in registry.all_following_tracks() {
            let own = seen.iter().filter(|(name, version, fingerprint, _)| {
                (name, *version, *fingerprint) == (&track.observer, track.version, track.fingerprint)
            });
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

impl<'a> WantChanges<'a> {
    fn plan(engine: &'a Engine, registry: &'a Registry, may_end: impl Fn(&Entry) -> bool) -> Self {
        let mut upkeep = Self::default();
        let is_due = |which: Pattern<'_>, age: &Duration| {
            *age > lifetime(engine, registry, which) / RENEWALS_PER_LIFETIME
        };
        for entry in &engine.entries {
            let (name, may_end) = (entry.declared.name.as_str(), may_end(entry));
            for (want, age) in registry.version_wants.iter().filter(|(want, _)| want.reducer == name) {
                let which = (name, want.version, &want.pattern);
                let own = entry.declared.versions.iter().find(|own| own.number == want.version);
                if own.is_some_and(|own| own.events.0.contains(&want.pattern)) {
                    upkeep.versions_renewed.extend(is_due(which, age).then_some(want));
                } else if may_end && has_expired(engine, registry, which, *age) {
                    upkeep.versions_ended.push(want);
                }
            }
            for (track, own) in registry.following_tracks(entry) {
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
