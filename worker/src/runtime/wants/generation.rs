//! Fits a new generation of a reducer to the other releases that have its version.

use super::upkeep::has_expired;
use crate::{
    Error, Result,
    db::Conn,
    filter::Filter,
    runtime::{Engine, Registry, tracks, wants},
    upcast,
};

/// Gives a generation that has just been created what other releases want of its version. Refuses it if the release in
/// force, or a live one, would fold it under other keys. A projection's generation needs neither, since every release
/// runs it under the same rules.
pub(crate) async fn fit_to_releases(engine: &Engine, conn: &mut Conn<'_>, track: i64) -> Result<()> {
    let registry = Registry::read(conn).await?;
    let Some(new) = registry.tracks.iter().find(|one| one.id == track && !one.is_projection()) else {
        return Ok(());
    };
    let (name, version) = (new.observer.as_str(), new.version);
    let in_force = registry.version_in_force(name, version);
    if registry.live_versions(name, version).chain(in_force).any(|other| other.by_stream != new.by_stream) {
        return Err(Error::Refused(format!(
            "a release that is registered or running gives version {version} of `{name}` other keys; \
             finish the deploy first, or give the new keys a new version"
        )));
    }

    let of_version = registry.version_wants.iter();
    let of_version = of_version.filter(|(want, _)| want.reducer == name && want.version == version);
    // The wants of the version's generations count too, because after a loss of commits workers put back only those.
    let of_generations = registry.wants.iter().filter(|(want, _)| {
        want.ends_at.is_none() && registry.same_version(new).any(|one| one.id == want.track)
    });
    // The release in force may only be stopped for now, so its patterns are inherited however long ago they were
    // declared. Only a live process ends its wants.
    let patterns: Vec<_> = of_version
        .map(|(want, age)| (&want.pattern, *age))
        .chain(of_generations.map(|(want, age)| (&want.pattern, *age)))
        .filter(|&(pattern, age)| {
            in_force.is_some_and(|own| own.events.0.contains(pattern))
                || !has_expired(engine, &registry, (name, version, pattern), age)
        })
        .collect();
    // A version's wants are the types of its code, so the generation's upcasts may lead there from more.
    let widened = Vec::from_iter(patterns.into_iter().flat_map(|(pattern, age)| {
        upcast::stored_types(&new.definition.upcasts, &Filter::new([pattern]))
            .0
            .into_iter()
            .map(move |stored| (stored, age))
    }));
    let patterns = Vec::from_iter(widened.iter().map(|(pattern, age)| (pattern, *age)));
    wants::inherit(conn, new, &patterns).await?;
    tracks::set_events(conn, track, &new.events.clone().with(patterns.iter().map(|(pattern, _)| *pattern)))
        .await
}
