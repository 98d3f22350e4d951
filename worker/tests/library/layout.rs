//! The layers of `src/`, as `docs/architecture.md` draws them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use ensue::model::Kind;

/// From the bottom up. A module may use those of a lower layer, and those of its own layer with no cycle.
const LAYERS: [&[&str]; 7] = [
    &[
        "backoff",
        "changes",
        "error",
        "event",
        "expression",
        "filter",
        "json",
        "key",
        "limits",
        "names",
        "selector",
        "trace",
        "upcast",
    ],
    &["db"],
    &["log"],
    &["runtime"],
    &["client", "erasing", "hashes", "http", "route", "rule", "template", "transport"],
    &[
        "aggregate",
        "alert",
        "backfill",
        "destination",
        "erasure",
        "handler",
        "inbound",
        "poller",
        "reducer",
        "schedule",
        "sink",
        "timer",
    ],
    &["builder", "ensue", "manual", "operator", "testing"],
];
const KERNEL_LAYERS: usize = 4;
/// The shell's modules may use each other freely.
const SHELL: usize = LAYERS.len() - 1;

/// The tables, views and SQL functions that the kernel may name. Any other is a feature's.
const KERNEL_SQL: &str = "attributions deploys flow_cursors flows history runs sampling
    activity attempts audit backfills claims counts decisions declarations definitions discards early_starts edits erased_counts erasures events evict fence guards heads hints
    keyings lanes location migrations now number number_all observers operations processes pulse queue receipts replaced_versions revision
    selectors sequences servers settings snapshot_of spans stage_guarded streams tracks version_wants wants whereabouts workers";

struct SourceFile {
    /// This is relative to `src/`.
    path: PathBuf,
    /// The top-level module that it is part of.
    module: String,
    /// Its text without comments.
    code: String,
}

fn source_files() -> Vec<SourceFile> {
    files_in("src")
}

fn files_in(folder: &str) -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (mut files, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
                let path = path.strip_prefix(&root).unwrap().to_owned();
                let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
                files.push(SourceFile { path, module, code: code.join("\n") });
            }
        }
    }
    files
}

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&module));
    found.unwrap_or_else(|| panic!("`{module}` is in no layer; add it here and to docs/architecture.md"))
}

fn is_in_kernel(file: &SourceFile) -> bool {
    file.module != "lib" && layer(&file.module) < KERNEL_LAYERS && !file.path.ends_with("tests.rs")
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The branches of the path that a text begins with: one, or each of those in its braces.
fn branches(text: &str) -> Vec<&str> {
    let Some(list) = text.strip_prefix('{') else { return vec![text.split(';').next().unwrap()] };
    let (mut found, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in list.char_indices() {
        if depth == 0 && matches!(character, ',' | '}') {
            found.extend(Some(list[start..at].trim()).filter(|branch| !branch.is_empty()));
            start = at + 1;
        }
        depth += i32::from(character == '{') - i32::from(character == '}');
        if depth < 0 {
            break;
        }
    }
    found
}

/// Each branch of each path that begins with the prefix.
fn paths<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.match_indices(prefix).flat_map(move |(at, _)| branches(&code[at + prefix.len()..]))
}

/// Which top-level module uses which, with one file that does. A public name counts for the module that defines it.
fn uses() -> BTreeMap<(String, String), PathBuf> {
    let (root, files): (Vec<_>, Vec<_>) = source_files().into_iter().partition(|file| file.module == "lib");
    let mut homes = BTreeMap::new();
    for export in paths(&root[0].code, "use self::") {
        let (module, names) = export.split_once("::").unwrap();
        homes.extend(branches(names).into_iter().map(|name| (name, module)));
    }
    let mut uses = BTreeMap::new();
    for file in &files {
        // A relative path that reached the crate's root would get past this test.
        let depth = file.path.iter().count() - usize::from(file.path.ends_with("mod.rs"));
        let outside_tests = file.code.split("\nmod tests {").next().unwrap();
        let is_relative = outside_tests.replace("{super::", "super::").contains(&"super::".repeat(depth));
        assert!(!is_relative && !file.code.contains("crate as "), "{:?} must use `crate::`", file.path);

        for name in paths(&file.code, "crate::").map(first_word) {
            let module = homes.get(name).copied().unwrap_or(name);
            // These three come from other crates.
            if module != file.module && !["Mode", "chrono", "sqlx"].contains(&name) {
                uses.insert((file.module.clone(), module.to_owned()), file.path.clone());
            }
        }
    }
    uses
}

#[test]
fn no_module_uses_one_above_it() {
    let uses = uses();
    assert!(uses.contains_key(&("sink".into(), "reducer".into())), "the imports were not read");
    let upward = Vec::from_iter(uses.iter().filter(|((from, to), _)| layer(from) < layer(to)));
    assert!(upward.is_empty(), "these files use a module of a higher layer: {upward:#?}");
}

#[test]
fn only_the_shell_has_cycles() {
    let mut left = uses();
    left.retain(|(from, _), _| layer(from) != SHELL);
    // A module that uses nothing is on no cycle, so the uses of it can go. What is left in the end leads to a cycle.
    loop {
        let (users, before) = (BTreeSet::from_iter(left.keys().map(|(from, _)| from.clone())), left.len());
        left.retain(|(_, to), _| users.contains(to));
        if left.len() == before {
            break;
        }
    }
    assert!(left.is_empty(), "there is a cycle among these uses: {left:#?}");
}

#[test]
fn the_kernel_names_no_kind_and_no_table_of_a_feature() {
    let mut found = Vec::new();
    for file in source_files().iter().filter(|file| is_in_kernel(file)) {
        let code = file.code.split("\nmod tests {").next().unwrap();
        let after = |prefix: &'static str| {
            let starts =
                code.match_indices(prefix).filter(|(at, _)| !code[..*at].ends_with(char::is_alphanumeric));
            starts.map(move |(at, _)| first_word(&code[at + prefix.len()..]).to_owned())
        };
        let variants =
            after("Kind::").filter(|name| name != "VARIANTS" && name.starts_with(char::is_uppercase));
        let words = Kind::VARIANTS.iter().flat_map(|kind| [format!("'{kind}'"), format!("= \"{kind}\"")]);
        let tables = after("ensue._")
            .filter(|name| !name.is_empty() && KERNEL_SQL.split_whitespace().all(|own| own != name));
        let names = variants.chain(words.filter(|word| code.contains(word))).chain(tables);
        found.extend(names.map(|name| (file.path.clone(), name)));
    }
    assert!(found.is_empty(), "ask the feature or its policy instead: {found:#?}");
}

#[test]
fn no_two_types_of_the_library_and_the_model_share_a_name() {
    let mut homes = BTreeMap::<String, Vec<PathBuf>>::new();
    let files = source_files().into_iter().chain(files_in("../model/src"));
    for file in files.filter(|file| !file.path.ends_with("tests.rs")) {
        for line in file.code.lines() {
            let line = if line.starts_with("pub") { line.split_once(' ').unwrap().1 } else { line };
            let kinds = ["struct ", "enum ", "trait ", "type "];
            if let Some(rest) = kinds.iter().find_map(|kind| line.strip_prefix(kind)) {
                homes.entry(first_word(rest).to_owned()).or_default().push(file.path.clone());
            }
        }
    }
    assert!(homes.contains_key("Engine"), "the types were not read");
    homes.retain(|_, files| files.len() > 1);
    assert!(homes.is_empty(), "a search for these names finds several types: {homes:#?}");
}
