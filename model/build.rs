//! Tells `ensue-server`, which compiles this crate again for the browser, where cargo has put its source.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=source={}", std::env::var("CARGO_MANIFEST_DIR")?);
    Ok(())
}
