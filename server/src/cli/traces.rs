//! Exports spans by OTLP, as the standard `OTEL_` variables ask.

use std::{
    env,
    time::{Duration, Instant},
};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{self, SdkTracerProvider, SpanData},
};
use parking_lot::Mutex;
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct TraceExport(SdkTracerProvider);

/// An exporter that logs its failures only now and then. The SDK would log two lines for each batch.
#[derive(Debug)]
struct QuietExporter {
    inner: SpanExporter,
    warned_at: Mutex<Option<Instant>>,
}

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
        // The SDK's error would quote the endpoint, which may have a password in it.
        let inner =
            exporter.map_err(|_| "the endpoint or the compression in OTEL_EXPORTER_OTLP_… is not valid")?;
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(QuietExporter { inner, warned_at: Mutex::default() });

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

impl trace::SpanExporter for QuietExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        if let Err(error) = self.inner.export(batch).await
            && self.warned_at.lock().is_none_or(|at| at.elapsed() > WARNING_INTERVAL)
        {
            *self.warned_at.lock() = Some(Instant::now());
            tracing::warn!("spans are being dropped, since the collector does not take them: {error}");
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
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
