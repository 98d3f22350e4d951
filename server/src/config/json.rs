//! Writes a TOML value as JSON text.
//!
//! The text is put together by hand, because `serde_json::Value` would round long numbers and sort the keys.

use serde_json::Value;
use toml::de::DeValue;

use super::{TextMistake, section::Section, variables::unescape};

impl<'a> Section<'a> {
    /// Returns the value of a key as JSON, or `None` if the key is not there. Its strings may name no variable, since
    /// the JSON is stored in the database.
    pub(super) fn json(&self, key: &str) -> Result<Option<String>, TextMistake> {
        self.value(key).map(|value| self.json_of(key, value)).transpose()
    }

    /// Writes the value of a key, or one item of its list.
    fn json_of(&self, key: &str, value: &'a DeValue<'a>) -> Result<String, TextMistake> {
        Ok(match value {
            DeValue::String(text) => quoted(&unescape(text).map_err(|cause| self.mistake(key, cause))?),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Datetime(time) => quoted(&time.to_string()),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map_err(|_| self.mistake(key, "the number is too long; write it in quotes"))?
                .to_string(),
            DeValue::Float(number)
                if number.as_str().ends_with("inf") || number.as_str().ends_with("nan") =>
            {
                return Err(self.mistake(key, "JSON has no `inf` or `nan`; write it in quotes"));
            }
            DeValue::Float(number) => number.as_str().trim_start_matches('+').to_owned(),
            DeValue::Array(items) => {
                let mut written = Vec::new();
                for item in items.iter() {
                    written.push(self.json_of(key, item.get_ref())?);
                }
                format!("[{}]", written.join(","))
            }
            DeValue::Table(table) => {
                let (section, mut fields) = (self.child(key, table), Vec::new());
                for (name, value) in section.in_file_order() {
                    fields.push(format!("{}:{}", quoted(name), section.json_of(name, value)?));
                }
                format!("{{{}}}", fields.join(","))
            }
        })
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
