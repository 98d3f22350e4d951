//! Follows a field of today's shape back through the upcasts, to the fields of the stored event that it comes from.

use super::{UpcastChain, step::UpcastStep};
use crate::{RecordedEvent, expression::FieldChange, json::Fields};

/// Where a field of today's shape has its value from.
#[derive(Debug, PartialEq)]
pub(crate) enum FieldOrigin {
    /// The stored field at this path.
    Field(Vec<String>),
    /// A stored field that has been moved into the field, and so is one part of it.
    Part(Vec<String>),
    /// An expression that reads none of the data.
    Elsewhere,
}

impl UpcastChain {
    /// Returns the origins of the field at a path, or the reason why they cannot be told.
    ///
    /// A function is taken to leave its fields where they are. So the caller must check what a change to the origins
    /// does to today's shape.
    pub(crate) fn origins(
        &self,
        stored: &RecordedEvent,
        path: &[String],
    ) -> Result<Vec<FieldOrigin>, String> {
        let (mut applied, mut event) = (Vec::new(), stored.clone());
        for step in &self.0 {
            if let Some(next) = step.apply(&event).map_err(|failure| failure.to_string())? {
                applied.push((step, std::mem::replace(&mut event, next)));
            }
        }
        let mut origins = vec![FieldOrigin::Field(path.to_vec())];
        for (step, before) in applied.into_iter().rev() {
            for origin in std::mem::take(&mut origins) {
                let (path, make): (_, fn(_) -> _) = match origin {
                    FieldOrigin::Field(path) => (path, FieldOrigin::Field),
                    FieldOrigin::Part(path) => (path, FieldOrigin::Part),
                    FieldOrigin::Elsewhere => {
                        origins.push(origin);
                        continue;
                    }
                };
                step.follow_back(&before, path, make, &mut origins)?;
            }
        }
        Ok(origins)
    }
}

impl UpcastStep {
    /// Adds the origins, in the event `before` this step, of the field that is at `path` after it.
    fn follow_back(
        &self,
        before: &RecordedEvent,
        path: Vec<String>,
        make: fn(Vec<String>) -> FieldOrigin,
        origins: &mut Vec<FieldOrigin>,
    ) -> Result<(), String> {
        let moved = |from: &[String], to: &[String]| [from, &path[to.len()..]].concat();
        let mut is_in_place = true;
        for change in &self.changes {
            match change {
                FieldChange::Set(target, value) if let Some(target) = target.names() => {
                    match &value.data_paths()[..] {
                        _ if !path.starts_with(&target) && !target.starts_with(&path) => {}
                        [] => origins.push(FieldOrigin::Elsewhere),
                        [source] if value.is_data_path() && path.starts_with(&target) => {
                            origins.push(make(moved(source, &target)));
                        }
                        [source] if !source.is_empty() => origins.push(make(source.clone())),
                        _ => return Err(format!("an upcast computes it from several fields, as `{value}`")),
                    }
                }
                FieldChange::Rename(old, new)
                    if let Some((old, new)) = old.names().zip(new.names())
                        && (self.function.is_some() || has_field(before, &old)) =>
                {
                    if path.starts_with(&new) {
                        origins.push(make(moved(&old, &new)));
                        is_in_place = false;
                    } else if new.starts_with(&path) {
                        origins.extend((!old.starts_with(&path)).then_some(FieldOrigin::Part(old)));
                    } else if path.starts_with(&old) {
                        is_in_place = false;
                    } else if old.starts_with(&path) {
                        return Err(format!("an upcast moves `{}` out of it", old.join(".")));
                    }
                }
                _ => {}
            }
        }
        origins.extend(is_in_place.then(|| make(path)));
        Ok(())
    }
}

fn has_field(event: &RecordedEvent, path: &[String]) -> bool {
    let child = |json, name: &String| Fields::parse(json).ok()?.get(name);
    event.json().and_then(|json| path.iter().try_fold(json, child)).is_some()
}
