//! Builds the dashboard's static files, for `src/web/assets.rs` to embed.
//!
//! The wasm comes from a nested cargo and the bindings from a library, so `cargo build` needs no other tool.

use std::{
    env,
    error::Error,
    fs,
    hash::{DefaultHasher, Hasher},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use brotli::{BrotliCompress, enc::BrotliEncoderParams};
use flate2::{Compression, write::GzEncoder};
use walrus::{FunctionKind, Module};
use wasm_bindgen_cli_support::Bindgen;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// In the order of the cascade.
const STYLE_SHEETS: [&str; 12] = [
    "tokens", "base", "layout", "controls", "lists", "charts", "overview", "queues", "failed", "reducers",
    "events", "sign-in",
];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    for input in ["app", "model", "style", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }

    let sheets = STYLE_SHEETS.map(|name| fs::read_to_string(workspace.join(format!("style/{name}.css"))));
    let style = sheets.into_iter().collect::<std::io::Result<String>>()?;
    let style = asset(&out, "css", "text/css; charset=utf-8", style.as_bytes())?;
    let icon = asset(&out, "svg", "image/svg+xml", &fs::read(workspace.join("style/icon.svg"))?)?;
    let code =
        if has_wasm_target()? { format!("Some({})", browser_code(&workspace, &out)?) } else { "None".into() };
    Ok(fs::write(out.join("assets.rs"), format!("Assets {{ style: {style}, icon: {icon}, code: {code} }}"))?)
}

fn has_wasm_target() -> Result<bool> {
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    let targets = Path::new(String::from_utf8(printed)?.trim()).join("lib/rustlib");
    let installed = targets.join(WASM_TARGET).join("lib").exists();
    if !installed {
        // The parent, because watching a path that is missing would rebuild the crate every time.
        println!("cargo::rerun-if-changed={}", targets.display());
        println!(
            "cargo::warning=the dashboard will have no live updates. To get them, run \
             `rustup target add {WASM_TARGET}` and build again"
        );
    }
    Ok(installed)
}

fn browser_code(workspace: &Path, out: &Path) -> Result<String> {
    let wasm = compile_app(workspace, out)?;
    let mut bindgen = Bindgen::new();
    bindgen.input_path(wasm).web(true)?.remove_name_section(true).remove_producers_section(true);
    let mut bound = bindgen.generate_output()?;
    let script = asset(out, "js", "text/javascript; charset=utf-8", bound.js().as_bytes())?;
    remove_async_hydration(bound.wasm_mut());
    let wasm = asset(out, "wasm", "application/wasm", &bound.wasm_mut().emit_wasm())?;
    Ok(format!("Code {{ script: {script}, wasm: {wasm} }}"))
}

/// Leptos gives every erased view a second, asynchronous way to hydrate, which only lazy routes use. The linker
/// cannot see that nothing calls it, and it is a fifth of the code.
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

fn compile_app(workspace: &Path, out: &Path) -> Result<PathBuf> {
    // The outer cargo has locked its own folder. This one is beside it, so that debug, release and clippy
    // builds share one wasm. `out` is <target>/<profile>/build/<package>/out.
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    let target = profile.and_then(Path::parent).unwrap_or(out).join("wasm-build");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).stdout(std::io::stderr());
    cargo.args([
        "rustc",
        "--package",
        "ensue-app",
        "--lib",
        "--crate-type",
        "cdylib",
        "--features",
        "hydrate",
    ]);
    cargo.args(["--target", WASM_TARGET, "--profile", "wasm", "--target-dir"]).arg(&target);
    cargo.env("CARGO_BUILD_BUILD_DIR", &target);
    // These are meant for the outer build: clippy's driver, and flags for the host's processor and linker.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", "");
    if !cargo.status()?.success() {
        return Err("the dashboard did not compile for the browser; the errors are above".into());
    }
    Ok(target.join(WASM_TARGET).join("wasm/ensue_app.wasm"))
}

/// Writes a file, plain and compressed, and returns the expression that embeds it.
fn asset(out: &Path, extension: &str, content_type: &str, content: &[u8]) -> Result<String> {
    let mut hash = DefaultHasher::new();
    hash.write(content);
    let name = format!("ensue-{:016x}.{extension}", hash.finish());

    let [plain, gzip, brotli] =
        ["", ".gz", ".br"].map(|ending| out.join(format!("ensue.{extension}{ending}")));
    fs::write(&plain, content)?;
    let mut encoder = GzEncoder::new(fs::File::create(&gzip)?, Compression::best());
    encoder.write_all(content)?;
    encoder.finish()?;
    // Brotli's best takes long enough to be felt in every edit of a page.
    let quality = if env::var("PROFILE")? == "release" { 11 } else { 4 };
    let settings = BrotliEncoderParams { quality, ..Default::default() };
    BrotliCompress(&mut &*content, &mut fs::File::create(&brotli)?, &settings)?;
    Ok(format!(
        "Asset {{ name: {name:?}, content_type: {content_type:?}, plain: include_bytes!({plain:?}), \
         gzip: include_bytes!({gzip:?}), brotli: include_bytes!({brotli:?}) }}"
    ))
}
