//! The `hash-password` command.

use std::io::{self, IsTerminal};

use argon2::{Argon2, PasswordHasher};
use serde_json::json;

use crate::cli::{Output, Result};

pub(in crate::cli) fn hash_password(output: Output) -> Result {
    let password = if io::stdin().is_terminal() { ask()? } else { read_line()? };
    if password.is_empty() {
        return Err("the password is empty; type one, or give it as a line on standard input".into());
    }
    let hash = Argon2::default().hash_password(password.as_bytes());
    let hash = hash.map_err(|error| format!("cannot hash the password: {error}"))?.to_string();
    output.report(json!({ "password_hash": hash }), &hash)
}

fn ask() -> Result<String> {
    let ask = |prompt| rpassword::prompt_password(prompt).map_err(unreadable);
    let password = ask("Password: ")?;
    if password == ask("Again: ")? { Ok(password) } else { Err("the two passwords differ; try again".into()) }
}

fn read_line() -> Result<String> {
    Ok(io::stdin().lines().next().transpose().map_err(unreadable)?.unwrap_or_default())
}

fn unreadable(error: io::Error) -> String {
    format!("cannot read the password: {error}")
}
