//! Snapshots of what the compiler says about common mistakes. Set `ENSUE_TEST_REWRITE` to rewrite them.
//!
//! trybuild would build every dependency again in a folder of its own. This test runs rustc on each case, against the
//! library that cargo has already built.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// Notes with these words depend on the build's features or folders, or only retrace the compiler's steps.
const UNSTABLE_NOTES: [&str; 6] = [
    "the following other types",
    "the full name for the type",
    "consider using `--verbose`",
    "required for ",
    "required by a bound",
    "redundant requirement",
];

struct Compiler {
    dependencies: PathBuf,
    library: PathBuf,
    output: TempDir,
}

impl Compiler {
    fn new() -> Self {
        let test_binary = env::current_exe().unwrap();
        let dependencies = test_binary.parent().unwrap().to_owned();
        let modified = |path: &Path| path.metadata().unwrap().modified().unwrap();
        let libraries = files(&dependencies, "rlib").filter(|path| file_name(path).starts_with("libensue-"));
        // Other builds leave their libraries here too. This binary was linked just after its own was made.
        let library = libraries.max_by_key(|path| (modified(path) <= modified(&test_binary), modified(path)));
        let compiler = Self { dependencies, library: library.unwrap(), output: TempDir::new().unwrap() };

        // The folder has several builds of serde, and only the one that the library exports is sure to fit it.
        fs::write(compiler.output.path().join("serde.rs"), "pub use ensue::__derive::serde::*;").unwrap();
        let built = compiler.check(&compiler.output.path().join("serde.rs"));
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        compiler
    }

    fn check(&self, file: &Path) -> Output {
        rustc()
            .current_dir(file.parent().unwrap())
            .args([
                "--edition=2024",
                "--crate-type=lib",
                "--emit=metadata",
                "--error-format=json",
                "-Awarnings",
            ])
            .arg(format!("-Ldependency={}", self.dependencies.display()))
            .arg(format!("--extern=ensue={}", self.library.display()))
            .arg(format!("--extern=serde={}", self.output.path().join("libserde.rmeta").display()))
            .arg(format!("--out-dir={}", self.output.path().display()))
            .arg(file_name(file))
            .output()
            .unwrap()
    }

    /// Returns the errors in a case, with nothing that depends on the machine or on lines of the library's source.
    fn errors(&self, case: &Path) -> String {
        let output = String::from_utf8(self.check(case).stderr).unwrap();
        let diagnostics =
            output.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{output}")));
        // The closing summary has no place in the code.
        let errors = diagnostics.filter(|one: &Value| !list(&one["spans"]).is_empty());
        Vec::from_iter(errors.map(|error| render(&error, file_name(case)))).join("\n")
    }
}

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
}

fn files(folder: &Path, extension: &str) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    all.filter(move |path| path.extension() == Some(OsStr::new(extension)))
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes the modules out of paths. The compiler gives them only for a name that several crates have, and may use one
/// crate's alias, so they vary with the build's features.
fn without_modules(message: &Value) -> String {
    let parts = text(message).split_inclusive("::").map(|part| {
        let Some(path) = part.strip_suffix("::") else { return part };
        let before = path.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if path[before.len()..].starts_with(|c: char| c.is_ascii_lowercase()) { before } else { part }
    });
    String::from_iter(parts).replace("StdError", "Error")
}

/// Writes an error, the code that it points at, and its notes.
fn render(error: &Value, case: &str) -> String {
    let mut lines = vec![format!("error: {}", without_modules(&error["message"]))];
    for span in
        list(&error["spans"]).iter().filter(|span| span["file_name"] == case && span["is_primary"] == true)
    {
        let line = &span["text"][0];
        let [start, end] =
            ["highlight_start", "highlight_end"].map(|key| line[key].as_u64().unwrap() as usize);
        lines.push(format!("  | {}", text(&line["text"])));
        lines.push(format!(
            "  |{}{} {}",
            " ".repeat(start),
            "^".repeat(end - start),
            without_modules(&span["label"])
        ));
    }
    for note in list(&error["children"]) {
        let message = without_modules(&note["message"]);
        if !UNSTABLE_NOTES.iter().any(|words| message.contains(words)) {
            lines.push(format!("  = {}: {message}", text(&note["level"])));
        }
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[test]
fn each_common_mistake_gets_the_errors_in_its_snapshot() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/compile_errors");
    let (compiler, cases) = (Compiler::new(), Vec::from_iter(files(&folder, "rs")));
    assert!(!cases.is_empty(), "the cases were not found");
    // Each release of the compiler words its errors a little differently.
    let version = rustc().arg("--version").output().unwrap().stdout;
    let is_comparable =
        version.starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".").as_bytes());

    let mut changes = String::new();
    for case in &cases {
        let (name, snapshot, found) = (file_name(case), case.with_extension("txt"), compiler.errors(case));
        assert!(!found.is_empty(), "{name} has no error");
        let expected = fs::read_to_string(&snapshot).unwrap_or_default();
        if env::var_os("ENSUE_TEST_REWRITE").is_some() {
            assert!(is_comparable, "rewrite the snapshots with Rust {}", env!("CARGO_PKG_RUST_VERSION"));
            fs::write(snapshot, found).unwrap();
        } else if is_comparable && found != expected {
            changes += &format!("{name} gave:\n{found}\nand its snapshot has:\n{expected}\n");
        }
    }
    assert!(
        changes.is_empty(),
        "{changes}If the new errors are as helpful, run again with ENSUE_TEST_REWRITE=1"
    );
}
