//! Compiles the dashboard for the browser. The wasm comes from a nested cargo and the bindings from a library, so
//! `cargo build` needs no other tool.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use walrus::{FunctionKind, Module};
use wasm_bindgen_cli_support::Bindgen;

use crate::Result;

const TARGET: &str = "wasm32-unknown-unknown";

/// Whether the WebAssembly target is installed. If it is not, this warns that the dashboard will have no live updates.
pub(crate) fn has_target() -> Result<bool> {
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    let targets = Path::new(String::from_utf8(printed)?.trim()).join("lib/rustlib");
    let installed = targets.join(TARGET).join("lib").exists();
    if !installed {
        // Cargo watches the parent folder, because watching a path that is missing would rebuild the crate every time.
        println!("cargo::rerun-if-changed={}", targets.display());
        println!(
            "cargo::warning=the dashboard will have no live updates. To get them, run \
             `rustup target add {TARGET}` and build again"
        );
    }
    Ok(installed)
}

/// Returns the script that loads the wasm, and the wasm itself.
pub(crate) fn build(out: &Path) -> Result<(String, Vec<u8>)> {
    let mut bindgen = Bindgen::new();
    bindgen.input_path(compile(out)?).web(true)?.remove_name_section(true).remove_producers_section(true);
    let mut bound = bindgen.generate_output()?;
    remove_async_hydration(bound.wasm_mut());
    Ok((bound.js().to_owned(), bound.wasm_mut().emit_wasm()))
}

/// Empties Leptos's functions for asynchronous hydration. Leptos gives one to every erased view, but only lazy routes
/// use them. The linker cannot see that nothing calls them, and they are a fifth of the code.
fn remove_async_hydration(wasm: &mut Module) {
    for function in wasm.funcs.iter_mut() {
        let is_unused = function
            .name
            .as_ref()
            .is_some_and(|name| name.contains("::into_any::hydrate_async::{{closure}}"));
        if let (true, FunctionKind::Local(code)) = (is_unused, &mut function.kind) {
            let mut body = code.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
        }
    }
    walrus::passes::gc::run(wasm);
}

fn compile(out: &Path) -> Result<PathBuf> {
    // The outer cargo has locked its own build folder, so the nested one needs another. That lies beside the profiles'
    // folders, so that debug, release and clippy builds share one wasm. `out` is
    // <target>/<profile>/build/<package>/out.
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    let target = profile.and_then(Path::parent).unwrap_or(out).join("wasm-build");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(write_workspace(out)?).stdout(std::io::stderr());
    cargo.args(["rustc", "--package", "ensue-app", "--lib", "--crate-type", "cdylib"]);
    cargo.args(["--target", TARGET, "--profile", "wasm", "--target-dir"]).arg(&target);
    cargo.env("CARGO_BUILD_BUILD_DIR", &target);
    // These variables are meant for the outer build: clippy's driver, and flags for the host's processor and linker.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", "");
    if !cargo.status()?.success() {
        return Err("the dashboard did not compile for the browser; the errors are above".into());
    }
    Ok(target.join(TARGET).join("wasm/ensue_app.wasm"))
}

/// Writes a workspace for the nested cargo, and returns its folder.
///
/// The server and the browser's code must be built from the same source, whether that is a checkout or a registry's
/// packages. Such packages are in no workspace and may not be written to, so the nested cargo needs its own.
fn write_workspace(out: &Path) -> Result<PathBuf> {
    let (app, model) = (env::var("DEP_ENSUE_APP_SOURCE")?, env::var("DEP_ENSUE_MODEL_SOURCE")?);
    let folder = out.join("browser");
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/lib.rs"), "")?;
    let manifest = format!(
        r#"
        [workspace]

        [package]
        name = "ensue-browser"
        edition = "2024"

        [dependencies]
        ensue-app = {{ path = {app:?}, features = ["hydrate"] }}

        [patch.crates-io]
        ensue-model = {{ path = {model:?} }}

        [profile.wasm]
        inherits = "release"
        opt-level = "z"
        lto = true
        codegen-units = 1
        panic = "abort"
        "#
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;

    let lock = lock_file(out)?;
    fs::write(folder.join("Cargo.lock"), fs::read(&lock)?)?;
    for input in [Path::new(&app), Path::new(&model), &lock] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(folder)
}

/// Finds the lock file for the nested cargo, since the server and the browser's code need the same version of Leptos.
/// It is that of the project being built, if the target folder is inside that project, and otherwise Ensue's own.
fn lock_file(out: &Path) -> Result<PathBuf> {
    let source = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let mut files = out.ancestors().chain(source.ancestors()).map(|folder| folder.join("Cargo.lock"));
    Ok(files.find(|file| file.exists()).ok_or("Ensue's Cargo.lock is missing")?)
}
