//! What a destination or an inbound source demands of an event.

use std::{fs, path::PathBuf, sync::Arc};

use boon::{Compiler, Draft, Schemas, ValidationError};
use serde_json::Value;

use crate::{Failure, RecordedEvent, error::Mistake, names::excerpt};

const MAX_FAULTS_SHOWN: usize = 5;

type Check = Arc<dyn Fn(&RecordedEvent) -> Result<(), String> + Send + Sync>;

/// A rule in the form that a builder is given it, before any schema has been read.
pub(crate) enum Rule {
    Schema(PathBuf),
    Function(Check),
}

#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<Check>);

impl Rules {
    pub(crate) fn new(rules: Vec<Rule>) -> Result<Self, Mistake> {
        let compile = |rule| match rule {
            Rule::Schema(path) => schema(&path).map_err(|cause| {
                Mistake::new("schema", format!("its schema `{}` cannot be used: {cause}", path.display()))
            }),
            Rule::Function(check) => Ok(check),
        };
        rules.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn check(&self, event: &RecordedEvent) -> Result<(), Failure> {
        let all = || self.0.iter().try_for_each(|check| check(event)).map_err(Failure::from);
        Failure::catch(all).map_err(|failure| Failure::invalid(excerpt(&failure.to_string(), 1000)))
    }
}

fn schema(path: &PathBuf) -> Result<Check, String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let json =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V2020_12);
    compiler.enable_format_assertions();
    // The schema is registered under its file's URL, so that a `$ref` finds the files beside it.
    let url = std::path::absolute(path).ok().and_then(|path| reqwest::Url::from_file_path(path).ok());
    let url = url.ok_or("its path cannot be resolved")?;
    let one_line = |error| format!("{error:#}").replace('\n', " ");
    compiler.add_resource(url.as_str(), json).map_err(one_line)?;
    let index = compiler.compile(url.as_str(), &mut schemas).map_err(one_line)?;

    Ok(Arc::new(move |event| {
        let data: Value = event.decode().map_err(|error| error.to_string())?;
        schemas.validate(&data, index).map_err(|error| {
            let faults: Vec<_> = faults(&error).into_iter().take(MAX_FAULTS_SHOWN).collect();
            faults.join("; ")
        })
    }))
}

/// Returns the innermost causes of a validation error, which are the ones that name the fields.
fn faults(error: &ValidationError<'_, '_>) -> Vec<String> {
    match error.causes.is_empty() {
        true => vec![format!("data{}: {}", error.instance_location, error.kind)],
        false => error.causes.iter().flat_map(faults).collect(),
    }
}

/// Defines the setters that destinations and inbound sources share, for a builder with a `rules` field.
macro_rules! rule_setters {
    () => {
        /// Demands that each event's data fits the JSON Schema in this file, which `build` reads.
        pub fn schema(mut self, file: impl Into<std::path::PathBuf>) -> Self {
            self.rules.push($crate::rule::Rule::Schema(file.into()));
            self
        }

        /// Demands that this function accepts each event. Its error should name the field at fault.
        pub fn validate(
            mut self,
            check: impl Fn(&$crate::RecordedEvent) -> Result<(), String> + Send + Sync + 'static,
        ) -> Self {
            self.rules.push($crate::rule::Rule::Function(std::sync::Arc::new(check)));
            self
        }
    };
}

pub(crate) use rule_setters;
