//! The fields with which an operator publishes an event.

use serde::{Deserialize, Serialize};

/// An event as it was typed. An empty field has its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PublishForm {
    pub event_type: String,
    pub stream: String,
    pub sequence: String,
    pub id: String,
    pub data: String,
}

#[cfg(feature = "ssr")]
impl PublishForm {
    pub(super) fn of(fields: &std::collections::BTreeMap<String, String>) -> Self {
        let field = |name| fields.get(name).map_or("", |text| text.trim()).to_owned();
        let (event_type, stream, sequence) = (field("type"), field("stream"), field("sequence"));
        // A browser sends each line break of a textarea as CR LF.
        Self { event_type, stream, sequence, id: field("id"), data: field("data").replace("\r\n", "\n") }
    }

    /// Publishes the event, and returns its id. The data goes into the log as it was typed.
    pub(super) async fn publish(&self, operator: &ensue::Operator) -> ensue::Result<String> {
        use ensue::Error::{InvalidArgument, InvalidEvent, Refused};
        use serde_json::value::RawValue;

        #[derive(Serialize)]
        struct CloudEvent<'a> {
            r#type: &'a str,
            subject: Option<&'a str>,
            id: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            data: Option<&'a RawValue>,
        }
        let [stream, sequence, id, data] = [&self.stream, &self.sequence, &self.id, &self.data]
            .map(|text| Some(text.as_str()).filter(|text| !text.is_empty()));
        let data = data.map(serde_json::from_str).transpose();
        let data = data.map_err(|error| InvalidEvent(format!("the data is not JSON: {error}")))?;
        let json = serde_json::to_string(&CloudEvent { r#type: &self.event_type, subject: stream, id, data });
        let publish =
            operator.publish_as_operator(&json.map_err(|error| InvalidArgument(error.to_string()))?)?;
        match publish.sequence(sequence.unwrap_or(crate::paths::DEFAULT_SEQUENCE)).await?.events.pop() {
            Some(event) if !event.duplicate => Ok(event.id),
            _ => Err(Refused(format!(
                "nothing was published, since the sequence already has an event with the id `{}`",
                self.id
            ))),
        }
    }
}
