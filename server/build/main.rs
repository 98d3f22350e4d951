//! Builds the dashboard's static files, for `src/web/assets.rs` to embed.

mod wasm;

use std::{
    env,
    error::Error,
    fs,
    hash::{DefaultHasher, Hasher},
    io::Write,
    path::{Path, PathBuf},
};

use brotli::{BrotliCompress, enc::BrotliEncoderParams};
use flate2::{Compression, write::GzEncoder};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The style sheets, in the order in which they are joined. A later one overrides an earlier one.
const STYLE_SHEETS: [&str; 16] = [
    "tokens",
    "base",
    "layout",
    "controls",
    "lists",
    "charts",
    "overview",
    "queues",
    "failed",
    "reducers",
    "definitions",
    "erasures",
    "events",
    "data",
    "map",
    "sign-in",
];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=style");

    let sheets = STYLE_SHEETS.map(|name| fs::read_to_string(format!("style/{name}.css")));
    let style = sheets.into_iter().collect::<std::io::Result<String>>()?;
    let style = asset(&out, "css", "text/css; charset=utf-8", style.as_bytes())?;
    let icon = asset(&out, "svg", "image/svg+xml", &fs::read("style/icon.svg")?)?;
    let code = if wasm::has_target()? { format!("Some({})", browser_code(&out)?) } else { "None".into() };
    Ok(fs::write(out.join("assets.rs"), format!("Assets {{ style: {style}, icon: {icon}, code: {code} }}"))?)
}

fn browser_code(out: &Path) -> Result<String> {
    let (script, wasm) = wasm::build(out)?;
    let script = asset(out, "js", "text/javascript; charset=utf-8", script.as_bytes())?;
    let wasm = asset(out, "wasm", "application/wasm", &wasm)?;
    Ok(format!("CodeAssets {{ script: {script}, wasm: {wasm} }}"))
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
    // Brotli's best quality is slow enough to delay every rebuild, so only a release build uses it.
    let quality = if env::var("PROFILE")? == "release" { 11 } else { 4 };
    let settings = BrotliEncoderParams { quality, ..Default::default() };
    BrotliCompress(&mut &*content, &mut fs::File::create(&brotli)?, &settings)?;
    Ok(format!(
        "Asset {{ name: {name:?}, content_type: {content_type:?}, plain: include_bytes!({plain:?}), \
         gzip: include_bytes!({gzip:?}), brotli: include_bytes!({brotli:?}) }}"
    ))
}
