//! The `init` command.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::Path,
};

use serde_json::json;

use crate::{
    cli::{Output, Result},
    config::STARTER,
};

/// Writes the starter config. A client's engine has no `database`, since it uses the application's.
pub(in crate::cli) fn init(path: &Path, database: Option<&str>, output: Output) -> Result {
    let starter = match database {
        Some(database) => STARTER.replace("{database}", database),
        None => {
            Vec::from_iter(STARTER.split("\n\n").filter(|part| !part.contains("{database}"))).join("\n\n")
        }
    };
    let name = path.display().to_string();
    let written = File::create_new(path).and_then(|mut file| file.write_all(starter.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => format!("{name} already exists; edit it, or name another with --config"),
        _ => format!("cannot write {name}: {error}"),
    })?;
    output.report(json!({ "config": name }), format!("Wrote {name}. Edit it, then try `check` and `run`."))
}
