//! Writes a definition as it would stand in the config file, and compares two such texts.

use std::collections::BTreeMap;

use crate::{Definition, Difference, ProjectionDefinition, RuleDefinition, UpcastDefinition};

impl Definition {
    /// Returns the sections of the config that declare the projection with this name, and the upcasts. Each field of a
    /// rule has a line of its own, so that two definitions can be compared line by line.
    pub fn to_toml(&self, name: &str) -> String {
        let projection = self.projection.iter().map(|projection| projection.to_toml(name));
        let types = (!self.events.is_empty())
            .then(|| format!("# {} follows {}", key(name), list("events", &self.events)));
        Vec::from_iter(projection.chain(self.upcasts.iter().map(upcast)).chain(types)).join("\n")
    }

    /// Compares the two definitions' texts from [`to_toml`](Self::to_toml), and returns the lines of both in order.
    /// Each line is marked [`Difference::Added`] or [`Difference::Removed`], or `None` if both texts have it.
    pub fn changes_from(&self, earlier: &Definition, name: &str) -> Vec<(Option<Difference>, String)> {
        crate::format::changed_lines(&earlier.to_toml(name), &self.to_toml(name))
    }
}

impl ProjectionDefinition {
    /// Returns the sections of the config that declare the projection with this name.
    pub fn to_toml(&self, name: &str) -> String {
        let path = format!("projections.{}", key(name));
        let mut text = format!("[{path}]\n{}", list("key", &self.key));
        if self.skip_missing_key {
            text += "skip_missing_key = true\n";
        }
        self.rules.iter().fold(text, |text, one| text + "\n" + &rule(&path, one))
    }
}

fn rule(path: &str, rule: &RuleDefinition) -> String {
    [
        format!("[[{path}.on]]\n"),
        list("events", &rule.events),
        single("when", rule.when.as_deref()),
        list("key", &rule.key),
        pairs("set", &rule.set),
        pairs("add", &rule.add),
        pairs("min", &rule.min),
        pairs("max", &rule.max),
        list("remove", &rule.remove),
        if rule.delete { "delete = true\n" } else { "" }.to_owned(),
    ]
    .concat()
}

fn upcast(step: &UpcastDefinition) -> String {
    let function =
        |(name, version): &(String, u32)| format!("# the Rust function {name}, version {version}\n");
    [
        "[[upcasts]]\n".to_owned(),
        list("events", &step.events),
        single("when", step.when.as_deref()),
        step.function.as_ref().map(function).unwrap_or_default(),
        pairs("rename", &step.rename),
        pairs("set", &step.set),
        list("remove", &step.remove),
        single("type", step.event_type.as_deref()),
    ]
    .concat()
}

fn single(name: &str, value: Option<&str>) -> String {
    value.map(|value| format!("{name} = {}\n", string(value))).unwrap_or_default()
}

fn list(name: &str, items: &[String]) -> String {
    match items {
        [] => String::new(),
        _ => format!("{name} = [{}]\n", Vec::from_iter(items.iter().map(|item| string(item))).join(", ")),
    }
}

fn pairs(name: &str, pairs: &BTreeMap<String, String>) -> String {
    pairs.iter().map(|(field, value)| format!("{name}.{} = {}\n", key(field), string(value))).collect()
}

fn key(text: &str) -> String {
    let is_bare =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_bare { text.to_owned() } else { quoted(text) }
}

/// In a value, the config would take `${` for the start of an environment variable.
fn string(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
