//! Logging for the command line and the Lambda functions: JSON lines on standard error, with the fields of the
//! enclosing spans at the top level.

use std::fmt;
use std::io::Write;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// Libraries log requests with their credentials, so only targets that start with this are logged.
const OUR_CRATES: &str = "erpsync";

/// Starts logging at the level that `ERPSYNC_LOG` names, by default `info`. Later calls do nothing.
pub fn init() {
    let level = std::env::var("ERPSYNC_LOG").ok().filter(|level| !level.is_empty()).map(|level| level.parse());
    let understood = !matches!(level, Some(Err(_)));
    let subscriber = subscriber(level.and_then(Result::ok).unwrap_or(LevelFilter::INFO), std::io::stderr);
    if tracing::subscriber::set_global_default(subscriber).is_ok() && !understood {
        tracing::warn!("ERPSYNC_LOG is none of off, error, warn, info, debug and trace; using info");
    }
}

fn subscriber<W>(level: LevelFilter, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    tracing_subscriber::registry().with(Targets::new().with_target(OUR_CRATES, level)).with(JsonLines(writer))
}

struct JsonLines<W>(W);

impl<S, W> Layer<S> for JsonLines<W>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    W: for<'a> MakeWriter<'a> + 'static,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (mut line, mut time) = (Fields::default(), String::new());
        if SystemTime.format_time(&mut Writer::new(&mut time)).is_ok() {
            line.set("timestamp", time);
        }
        line.set("level", event.metadata().level().as_str());
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            line.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|fields| fields.0.clone()));
        }
        event.record(&mut line);
        // One write, so that lines of several threads don't mix. If it fails, there is nobody to tell.
        let _ = self.0.make_writer().write_all(format!("{}\n", Value::Object(line.0)).as_bytes());
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::Mutex;

    use serde_json::json;
    use tracing::field::Empty;

    use super::*;

    #[test]
    fn a_line_has_its_spans_fields_and_libraries_are_not_logged() {
        let (mut reader, writer) = std::io::pipe().unwrap();
        tracing::subscriber::with_default(subscriber(LevelFilter::INFO, Mutex::new(writer)), || {
            let span = tracing::error_span!("job", route = "items", run = Empty, partition = Empty).entered();
            span.record("run", "7");
            tracing::error!(target: "aws_smithy_runtime", "a header");
            tracing::debug!("a detail");
            tracing::info!(rows = 3, "two\nlines");
        });
        let mut log = String::new();
        reader.read_to_string(&mut log).unwrap();
        let mut line: Map<String, Value> = serde_json::from_str(&log).unwrap();
        assert!(line.remove("timestamp").unwrap().as_str().unwrap().ends_with('Z'));
        let expected = json!({"level": "INFO", "route": "items", "run": "7", "rows": 3, "message": "two\nlines"});
        assert_eq!(Value::Object(line), expected);
    }
}
