//! An erasure's order once it has been checked, and what that order makes of one event.

use std::sync::Arc;

use ensue_model::ErasureOrder;
use serde_json::value::RawValue;

use super::{CompiledSelection, ErasedForm, replace_field};
use crate::{
    Error, RecordedEvent, Result,
    db::Encoding,
    expression::{FieldPath, Variables},
    json,
    names::excerpt,
    upcast::{FieldOrigin, UpcastChain},
};

const MAX_FIELDS: usize = 100;
const MAX_REPLACEMENT_BYTES: usize = 1000;

pub(crate) struct CompiledOrder {
    pub(crate) given: ErasureOrder,
    pub(crate) selection: Arc<CompiledSelection>,
    /// This is empty if all of the data is erased.
    pub(crate) fields: Vec<ErasedField>,
}

pub(crate) struct ErasedField {
    /// The field's path in its standard spelling.
    pub(crate) name: String,
    pub(crate) path: Vec<String>,
    /// The field's new value, as JSON.
    pub(crate) replacement: String,
}

impl CompiledOrder {
    pub(crate) fn new(given: ErasureOrder, upcasts: UpcastChain, encoding: &Encoding) -> Result<Self> {
        let fields = compile_fields(&given, encoding).map_err(Error::InvalidArgument)?;
        Ok(Self {
            selection: Arc::new(CompiledSelection::new(given.selection.clone(), upcasts)?),
            given,
            fields,
        })
    }

    /// Returns a stored event with the order's fields erased, or all of its data.
    pub(crate) fn apply(&self, stored: &RecordedEvent) -> Result<ErasedForm> {
        if self.fields.is_empty() {
            return Ok(ErasedForm::whole(stored));
        }
        self.erase_fields(stored).map_err(|cause| {
            let meta = &stored.meta;
            let place =
                meta.position().map_or("in a timer".to_owned(), |position| format!("at position {position}"));
            let (event_type, sequence) = (meta.event_type(), meta.sequence());
            Error::Refused(format!(
                "in the `{event_type}` {place} of `{sequence}`, {cause}, or erase all of that event's data"
            ))
        })
    }

    fn erase_fields(&self, stored: &RecordedEvent) -> Result<ErasedForm, String> {
        let (upcasts, mut form) = (&self.selection.upcasts, ErasedForm::default());
        let (mut data, mut to_check) = (stored.data.clone(), Vec::new());
        for field in &self.fields {
            let lost = |cause| {
                format!(
                    "`{}` cannot be followed back to a stored field, since {cause}; name the stored fields",
                    field.name
                )
            };
            let (origins, mut found) = (upcasts.origins(stored, &field.path).map_err(lost)?, Vec::new());
            for origin in &origins {
                let (path, new) = match origin {
                    FieldOrigin::Field(path) => (path, Some(&*field.replacement)),
                    FieldOrigin::Part(path) => (path, None),
                    FieldOrigin::Elsewhere => continue,
                };
                data = data.map(|json| replace_field(&json, path, new, &mut found).unwrap_or(json));
            }
            form.fields.extend((!found.is_empty()).then(|| field.name.clone()));
            form.values.extend(found.into_iter().filter(|value| *value != field.replacement));
            to_check.extend((!origins.contains(&FieldOrigin::Elsewhere)).then_some(field));
        }
        form.event = (data != stored.data).then(|| stored.with_erased_fields(data));
        check_todays_shape(upcasts, stored, form.event.as_ref().unwrap_or(stored), &to_check)?;
        Ok(form)
    }
}

/// Checks that the upcasts still work on an erased event, and that they give its fields their new values.
fn check_todays_shape(
    upcasts: &UpcastChain,
    stored: &RecordedEvent,
    erased: &RecordedEvent,
    fields: &[&ErasedField],
) -> Result<(), String> {
    let fails = |failure| {
        format!(
            "the erasure would break an upcast ({failure}); give the field a value that fits in place of null"
        )
    };
    let (before, after) = (upcasts.apply(stored).map_err(fails)?, upcasts.apply(erased).map_err(fails)?);
    if before.meta.event_type() != after.meta.event_type() {
        return Err("an upcast would give it another type once it is erased; give the field a value that keeps the type".to_owned());
    }
    for field in fields {
        let [had, has] = [&before, &after].map(|event| {
            let mut found = Vec::new();
            replace_field(event.json().unwrap_or_default(), &field.path, None, &mut found);
            found
        });
        let is_lost = has.is_empty() && !had.is_empty() && field.replacement != "null";
        if is_lost || !has.iter().all(|value| json::alike(value, &field.replacement)) {
            return Err(format!(
                "`{}` cannot be followed back to a stored field, since an upcast makes it; name the stored fields",
                field.name
            ));
        }
    }
    Ok(())
}

fn compile_fields(given: &ErasureOrder, encoding: &Encoding) -> Result<Vec<ErasedField>, String> {
    let mut fields = Vec::<ErasedField>::new();
    for source in &given.fields {
        let (name, path) = parse_path(source)?;
        if let Some(other) =
            fields.iter().find(|other| path.starts_with(&other.path) || other.path.starts_with(&path))
        {
            if other.path == path {
                continue;
            }
            return Err(format!(
                "of the fields `{}` and `{name}`, one is inside the other; keep one",
                other.name
            ));
        }
        if fields.len() == MAX_FIELDS {
            return Err(format!("an erasure may have at most {MAX_FIELDS} fields"));
        }
        fields.push(ErasedField { name, path, replacement: "null".to_owned() });
    }
    for (source, json) in &given.replacements {
        let (name, path) = parse_path(source)?;
        let field = fields.iter_mut().find(|field| field.path == path);
        let field =
            field.ok_or_else(|| format!("`{name}` is given a new value, but is not among the fields"))?;
        let value =
            serde_json::from_str::<&RawValue>(json).ok().filter(|_| json.len() <= MAX_REPLACEMENT_BYTES);
        let value = value.ok_or_else(|| {
            format!("the new value of `{name}` must be JSON of at most {MAX_REPLACEMENT_BYTES} bytes; put a text in double quotes")
        })?;
        encoding.check("the new value", json)?;
        field.replacement = value.get().to_owned();
    }
    Ok(fields)
}

fn parse_path(source: &str) -> Result<(String, Vec<String>), String> {
    let invalid = |cause| format!("the field `{}` is not valid: {cause}", excerpt(source, 100));
    let path = FieldPath::parse(source, Variables::Event).map_err(|_| {
        invalid("write it like `email`, `address.street`, `lines[0].note` or `['first name']`")
    })?;
    Ok((path.to_string(), path.names().ok_or_else(|| invalid("no part of its path may be computed"))?))
}
