//! The environment variables that a string may name, as `${NAME}`.

use std::env;

/// Replaces each `${NAME}` with that environment variable, and each `$${` with `${`.
pub(super) fn expand(text: &str) -> Result<String, String> {
    replace_variables(text, |name| {
        env::var(name).map_err(|error| match error {
            env::VarError::NotPresent => format!("the environment variable {name} is not set; set it"),
            env::VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8 text"),
        })
    })
}

/// Replaces each `$${` with `${`, and refuses a variable without reading it.
pub(super) fn unescape(text: &str) -> Result<String, String> {
    replace_variables(text, |_| {
        Err("a variable cannot be used here, since definitions are stored in the database and shown in the \
             dashboard; write the value itself, or `$${` for the characters `${`"
            .to_owned())
    })
}

fn replace_variables(
    mut text: &str,
    value_of: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').filter(|(name, _)| is_name(name)).ok_or(
            "`${` must begin a variable, as in `${NAME}`; write `$${` for the characters themselves",
        )?;
        expanded += &value_of(name)?;
        text = rest;
    }
    Ok(expanded + text)
}

/// The values that [`expand`] puts into this text.
pub(super) fn variables(text: &str) -> Vec<String> {
    variable_names(text).filter_map(|name| env::var(name).ok()).collect()
}

pub(super) fn names_unset_variable(text: &str) -> bool {
    variable_names(text).any(|name| env::var_os(name).is_none())
}

fn variable_names(text: &str) -> impl Iterator<Item = &str> {
    let openings = text.match_indices("${").filter(|(at, _)| !text[..*at].ends_with('$'));
    openings.filter_map(|(at, opening)| Some(text[at + opening.len()..].split_once('}')?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_anywhere_unless_escaped() {
        let expanded = expand("$5 ${CARGO_PKG_NAME}/${CARGO_PKG_NAME} $${AS_IS}$");
        assert_eq!(expanded.unwrap(), "$5 ensue-server/ensue-server ${AS_IS}$");
    }

    #[test]
    fn a_malformed_variable_is_refused_and_not_repeated() {
        for text in ["${hunter2", "${}", "${hunter2:-x}"] {
            assert!(!expand(text).unwrap_err().contains("hunter2"));
        }
    }
}
