//! What names and texts may look like.
//!
//! The SQL entry points in `migrations/` check the same limits.

pub(crate) const DEFAULT_SEQUENCE: &str = "main";
pub(crate) const DEFAULT_SOURCE: &str = "ensue";

/// The longest name. It leaves room for a prefix within PostgreSQL's 63-byte identifiers.
const MAX_NAME_BYTES: usize = 48;
/// The longest id, source, type, stream or key. An id and a source together must fit in one PostgreSQL index entry.
const MAX_TEXT_BYTES: usize = 1000;
/// How long a chain of sync handlers publishing for one another may grow.
pub(crate) const MAX_SYNC_DEPTH: u32 = 10;

/// Checks the name of an observer, poller or sequence. Such names end up in SQL identifiers and URLs.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    if name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(allowed)
        && name.len() <= MAX_NAME_BYTES
    {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a valid name: start with a-z, and go on with up to {} of a-z, 0-9, - and _",
        name.escape_debug(),
        MAX_NAME_BYTES - 1
    ))
}

/// Checks an id, source, type, stream or key.
pub(crate) fn check_text(what: &str, text: &str) -> Result<(), String> {
    if text.is_empty() {
        Err(format!("{what} is empty"))
    } else if text.len() > MAX_TEXT_BYTES {
        Err(format!("{what} is {} bytes long, and may be at most {MAX_TEXT_BYTES}", text.len()))
    } else if text.bytes().any(|byte| byte.is_ascii_control()) {
        Err(format!("{what} has a control character"))
    } else {
        Ok(())
    }
}

/// Finds a time zone by its name, whatever its case.
pub(crate) fn find_zone(name: &str) -> Result<chrono_tz::Tz, String> {
    let zones = chrono_tz::TZ_VARIANTS.iter();
    zones.clone().find(|zone| zone.name().eq_ignore_ascii_case(name.trim())).copied().ok_or_else(|| {
        // An offset has no near miss, since the zones that look like one are hours away from it.
        let mut names =
            zones.map(|zone| zone.name()).filter(|_| !name.contains(|c: char| c.is_ascii_digit()));
        let is_its_city =
            |zone: &&str| zone.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name));
        let remedy = match names.clone().find(is_its_city).or_else(|| nearest(name, &mut names)) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "name one like Europe/Berlin".to_owned(),
        };
        format!("`{}` is not a zone; {remedy}", excerpt(name, 100))
    })
}

/// Returns whether showing the URL's host, port or path might reveal its password. An unescaped `/`, `?` or `#` in a
/// password ends the host early. If the URL still parses, the password is then in those three parts.
pub(crate) fn may_spill_password(url: &str) -> bool {
    let parts = url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
    parts.is_some_and(|(host, rest)| host.contains(':') && rest.contains('@'))
}

/// Returns the candidate that `name` is most likely a misspelling of, if any is similar enough.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro(name, candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Returns the start of a text from outside, in a form that can be stored. NUL is replaced, since PostgreSQL refuses
/// it.
pub(crate) fn excerpt(text: &str, max_bytes: usize) -> String {
    let cut = text.floor_char_boundary(max_bytes);
    let ellipsis = if cut < text.len() { "…" } else { "" };
    text[..cut].replace('\0', "\u{fffd}") + ellipsis
}
