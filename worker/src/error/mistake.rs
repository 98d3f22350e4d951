//! A mistake that a check of settings has found, before the check's caller says whose settings they are.

use ensue_model::Kind;

use super::{Error, WiringError, WiringSubject};

/// A [`WiringError`] that has no subject yet. A route, for example, does not know what it belongs to.
#[derive(Debug, PartialEq)]
pub(crate) struct Mistake {
    setting: Option<&'static str>,
    path: Vec<String>,
    character: Option<usize>,
    version: Option<u32>,
    pub(crate) cause: String,
}

impl Mistake {
    /// Makes a mistake in the setting that has this config key, or in no single setting if it is `None`.
    pub(crate) fn new(setting: impl Into<Option<&'static str>>, cause: impl Into<String>) -> Self {
        Self {
            setting: setting.into(),
            path: Vec::new(),
            character: None,
            version: None,
            cause: cause.into(),
        }
    }

    /// Narrows the mistake to one key or one numbered item of the setting.
    pub(crate) fn at(mut self, part: impl ToString) -> Self {
        self.path.push(part.to_string());
        self
    }

    /// Narrows the mistake to one character of the value, counted from 1.
    pub(crate) fn at_character(self, character: usize) -> Self {
        Self { character: Some(character), ..self }
    }

    /// Makes this a mistake in one numbered item of an outer setting.
    pub(crate) fn within(self, setting: &'static str, number: u32) -> Self {
        let path = [number.to_string()].into_iter().chain(self.setting.map(str::to_owned)).chain(self.path);
        Self { setting: Some(setting), path: path.collect(), ..self }
    }

    pub(crate) fn in_version(self, version: u32) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Makes an error whose message begins with the kind and the name.
    pub(crate) fn into_error(self, kind: Kind, name: &str) -> Error {
        WiringError { has_prefix: true, ..self.about(WiringSubject::Kind(kind), Some(name)) }.into()
    }

    /// Makes an error whose message is the cause alone.
    pub(crate) fn into_unprefixed_error(self, kind: Kind, name: Option<&str>) -> Error {
        self.about(WiringSubject::Kind(kind), name).into()
    }

    pub(crate) fn into_retention_error(self, sequence: &str) -> Error {
        WiringError { has_prefix: true, ..self.about(WiringSubject::Retention, Some(sequence)) }.into()
    }

    pub(crate) fn into_upcast_error(self, number: usize) -> Error {
        WiringError { has_prefix: true, ..self.about(WiringSubject::Upcast, Some(&number.to_string())) }
            .into()
    }

    fn about(self, subject: WiringSubject, name: Option<&str>) -> WiringError {
        let Self { setting, path, character, version, cause } = self;
        WiringError {
            subject,
            name: name.map(str::to_owned),
            version,
            setting,
            path,
            character,
            cause,
            has_prefix: false,
        }
    }
}
