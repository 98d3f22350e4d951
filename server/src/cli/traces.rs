//! Exports spans by OTLP, as the standard `OTEL_` variables ask.

use std::env;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

pub(super) struct TraceExport(SdkTracerProvider);

impl TraceExport {
    /// Starts the export if the environment names an endpoint or the exporter. The SDK reads the other variables itself.
    pub(super) fn from_environment() -> Result<Option<Self>, String> {
        let is_asked_for = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
            None => exporter_variable("ENDPOINT").is_some(),
        };
        if !is_asked_for || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return Ok(None);
        }
        let protocol = match exporter_variable("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                return Err(format!(
                    "the protocol `{other}` is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or \
                     http/json, with the collector's port for HTTP, which is usually 4318"
                ));
            }
        };
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build();
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter.map_err(|error| error.to_string())?);

        let resource = Resource::builder().build();
        let is_unnamed = resource
            .get(&"service.name".into())
            .is_none_or(|name| name.as_str().starts_with("unknown_service"));
        let resource =
            if is_unnamed { Resource::builder().with_service_name("ensue").build() } else { resource };
        Ok(Some(Self(provider.with_resource(resource).build())))
    }

    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        // A span's place in Ensue's source and its thread tell a user nothing.
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("ensue"));
        layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false)
    }

    /// Sends the spans that are still waiting, for at most five seconds.
    pub(super) async fn finish(self) {
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || self.0.shutdown()).await {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

/// Returns a variable in lower case. The standard counts an empty one as not set.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// Returns one of the exporter's settings, from the variable for traces or else from the one for every signal.
fn exporter_variable(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}
