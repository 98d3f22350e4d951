//! What a file says, in a form by which two readings can be compared. Layout, comments and the order of keys do not count.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use toml::de::{DeTable, DeValue};

use super::GROUPS;

/// A hash of each setting and each section, by its name in the file, like `lease` or `destinations.billing`.
#[derive(Default)]
pub(crate) struct Outline(BTreeMap<String, [u8; 32]>);

impl Outline {
    pub(super) fn of(top: &DeTable) -> Self {
        let mut parts = BTreeMap::new();
        for (key, value) in top {
            let (key, value) = (key.get_ref(), value.get_ref());
            match value.as_table().filter(|_| GROUPS.iter().any(|group| group.name == key)) {
                Some(sections) => parts.extend(sections.iter().map(|(name, section)| {
                    (format!("{key}.{}", name.get_ref().escape_debug()), hash(section.get_ref()))
                })),
                None => _ = parts.insert(key.to_string(), hash(value)),
            }
        }
        Self(parts)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the names of all that has been added, removed or changed.
    pub(crate) fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let names = self.0.keys().chain(other.0.keys());
        names.filter(|name| self.0.get(*name) != other.0.get(*name)).map(String::as_str).collect()
    }
}

fn hash(value: &DeValue) -> [u8; 32] {
    let hasher = Sha256::new_with_prefix(value.type_str());
    let hasher = match value {
        DeValue::Array(items) => {
            items.iter().fold(hasher, |hasher, item| hasher.chain_update(hash(item.get_ref())))
        }
        DeValue::Table(table) => {
            let fields =
                BTreeMap::from_iter(table.iter().map(|(key, value)| (key.get_ref(), hash(value.get_ref()))));
            hasher.chain_update(format!("{fields:?}"))
        }
        plain => hasher.chain_update(format!("{plain:?}")),
    };
    hasher.finalize().into()
}
