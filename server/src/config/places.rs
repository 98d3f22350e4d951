//! Finds the place in the file that one of the library's errors is about.

use ensue::{Error, WiringError, WiringSubject, model::Kind};

use super::{
    file::{File, TextMistake},
    section::{KeyPlace, Section, extend_path},
    strings::offset_of_character,
};
use crate::BoxError;

/// The sections that a command has added to its program.
#[derive(Default)]
pub(crate) struct Places {
    file: File,
    sections: Vec<SectionPlace>,
}

struct SectionPlace {
    subject: WiringSubject,
    /// An upcast has no name here until [`Places::number_upcasts`] gives it its number.
    name: Option<String>,
    /// The reducer's version, since a reducer has a section for each.
    version: Option<u32>,
    /// The place of the section's heading. Its path is empty for the top of the file, which has no heading.
    heading: KeyPlace,
    keys: Vec<KeyPlace>,
}

impl Places {
    pub(super) fn new(file: &File) -> Self {
        Self { file: file.clone(), sections: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        subject: WiringSubject,
        name: &str,
        version: Option<u32>,
        section: &Section,
    ) {
        let name = Some(name.to_owned());
        self.sections.push(SectionPlace { name, version, ..SectionPlace::new(subject, section) });
    }

    pub(super) fn add_unnamed(&mut self, subject: WiringSubject, section: &Section) {
        self.sections.push(SectionPlace::new(subject, section));
    }

    /// Gives the file's upcasts the numbers that the library knows them by, which follow those of the program's own.
    pub(crate) fn number_upcasts(&mut self, own_upcasts: usize) {
        let upcasts = self.sections.iter_mut().filter(|section| section.subject == WiringSubject::Upcast);
        for (section, number) in upcasts.zip(own_upcasts + 1..) {
            section.name = Some(number.to_string());
        }
    }

    /// The error's cause with its place before it, or `None` if the error is not about the file.
    fn locate(&self, error: &WiringError) -> Option<String> {
        let sections = self.sections_of(error.subject, error.name.as_deref(), error.version);
        self.describe(&self.find(&sections, Some(error)), &error.cause)
    }

    /// Adds the file, line and key to an error that comes from the file, and leaves any other as it is.
    pub(crate) fn locate_error(&self, error: Error) -> BoxError {
        match &error {
            Error::Wiring(wiring) if let Some(located) = self.locate(wiring) => located.into(),
            _ => error.into(),
        }
    }

    /// Works like [`locate`](Self::locate), for a text in which no two sections have the same name.
    pub(super) fn mistake(&self, error: &WiringError) -> Option<TextMistake> {
        let sections = self.sections_of(error.subject, error.name.as_deref(), error.version);
        let place = self.find(&sections, Some(error)).into_iter().next()?;
        let cause = if place.column.is_some() { without_character(&error.cause) } else { &error.cause };
        Some(TextMistake { cause: format!("{}: {cause}", place.cause), ..place })
    }

    /// The message for a failed check of a connection. It begins with its place, or else with what was checked.
    pub(crate) fn locate_check(&self, kind: Kind, name: &str, version: Option<u32>, error: &Error) -> String {
        let (wiring, cause) = match error {
            Error::Wiring(error) => (Some(&**error), error.cause.clone()),
            other => (None, other.to_string()),
        };
        let sections = self.sections_of(WiringSubject::Kind(kind), Some(name), version);
        self.describe(&self.find(&sections, wiring), &cause)
            .unwrap_or_else(|| format!("{kind} `{name}`: {cause}"))
    }

    /// The place of an upcast, like `ensue.toml:12: upcasts.1`, or `None` if it is one of the program's own.
    pub(crate) fn of_upcast(&self, number: u32) -> Option<String> {
        let sections = self.sections_of(WiringSubject::Upcast, Some(&number.to_string()), None);
        self.find(&sections, None).first().map(|place| self.file.describe(place))
    }

    fn sections_of(
        &self,
        subject: WiringSubject,
        name: Option<&str>,
        version: Option<u32>,
    ) -> Vec<&SectionPlace> {
        Vec::from_iter(self.sections.iter().filter(|section| {
            (section.subject, section.name.as_deref()) == (subject, name)
                && (version.is_none() || section.version == version)
        }))
    }

    /// Finds the error's setting in each section that has it. If none has, its default is at fault, and the headings
    /// are given. The cause of each result is only the key's path.
    fn find(&self, sections: &[&SectionPlace], error: Option<&WiringError>) -> Vec<TextMistake> {
        let keys = Vec::from_iter(sections.iter().filter_map(|section| section.find(&self.file, error?)));
        if !keys.is_empty() {
            return keys;
        }
        let headings =
            sections.iter().map(|section| &section.heading).filter(|heading| !heading.path.is_empty());
        headings.map(|heading| self.file.mistake(heading.offset, &heading.path)).collect()
    }

    fn describe(&self, places: &[TextMistake], cause: &str) -> Option<String> {
        let has_columns = places.iter().all(|place| place.column.is_some());
        let cause = if has_columns { without_character(cause) } else { cause };
        let places = Vec::from_iter(places.iter().map(|place| self.file.describe(place)));
        (!places.is_empty()).then(|| format!("{}: {cause}", places.join(" or ")))
    }
}

impl SectionPlace {
    fn new(subject: WiringSubject, section: &Section) -> Self {
        Self { subject, name: None, version: None, heading: section.place(), keys: section.key_places() }
    }

    /// Follows the error's path as far as the section has it, and then goes to the character at fault.
    fn find(&self, file: &File, error: &WiringError) -> Option<TextMistake> {
        let (mut path, mut found) = (self.heading.path.clone(), None);
        for step in [error.setting?].into_iter().chain(error.path.iter().map(String::as_str)) {
            path = extend_path(&path, step);
            found = self.keys.iter().find(|key| key.path == path).or(found);
        }
        let key = found?;
        let character = error.character.filter(|_| key.path == path);
        let offset =
            character.and_then(|number| offset_of_character(file.text.get(key.value.clone())?, number));
        Some(match offset {
            Some(offset) => file.mistake_with_column(key.value.start + offset, &key.path),
            None => file.mistake(key.offset, &key.path),
        })
    }
}

/// Takes the ` (character 12)` off the end of a cause. It counts from the start of the expression, so beside a column
/// it would give a second number for the same place.
fn without_character(cause: &str) -> &str {
    let parts = cause.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (character "));
    parts.filter(|(_, number)| number.parse::<usize>().is_ok()).map_or(cause, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_keeps_its_character_only_if_its_place_has_no_column() {
        let places = Places::new(&File { name: "ensue.toml".to_owned(), text: String::new() });
        for (column, cause, message) in [
            (Some(9), "write `and` (character 3)", "ensue.toml:2:9: when: write `and`"),
            (None, "write `and` (character 3)", "ensue.toml:2: when: write `and` (character 3)"),
            (Some(9), "no name (character x)", "ensue.toml:2:9: when: no name (character x)"),
        ] {
            let place = TextMistake { line: 2, column, cause: "when".to_owned() };
            assert_eq!(places.describe(&[place], cause).unwrap(), message);
        }
    }
}
