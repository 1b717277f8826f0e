//! One call, from its start until it is counted and logged.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use counterstore::stats::{Outcome, Stats};
use http::{Extensions, Request, StatusCode};
use smallstr::SmallString;

use crate::client::Clients;
use crate::route::{UNMATCHED, method_name};
use crate::{Denied, Failure, LogFields, request};

#[derive(Debug)]
pub(super) struct Recorder {
    pub(super) stats: Stats,
    pub(super) clients: Clients,
}

pub(super) struct Record {
    /// Gone once the call is counted.
    recorder: Option<Arc<Recorder>>,
    endpoint: SmallString<[u8; 48]>,
    started: Instant,
    client: Option<IpAddr>,
    local: Option<SocketAddr>,
}

impl Record {
    pub(super) fn start<B>(recorder: Arc<Recorder>, request: &Request<B>) -> Self {
        let endpoint = match request::template(request.extensions()) {
            Some(template) => [method_name(request.method()), " ", template]
                .into_iter()
                .collect(),
            None => UNMATCHED.into(),
        };
        let connection = request::connection(request.extensions());
        Self {
            endpoint,
            started: Instant::now(),
            client: connection.map(|connection| {
                recorder
                    .clients
                    .address(connection.peer.ip(), request.headers())
            }),
            local: connection.and_then(|connection| connection.local),
            recorder: Some(recorder),
        }
    }

    pub(super) fn answered(&mut self, status: StatusCode, marks: &Extensions) {
        let status_line;
        let outcome = if let Some(Failure(message)) = marks.get() {
            Outcome::Failure(message)
        } else if status == StatusCode::TOO_MANY_REQUESTS || marks.get::<Denied>().is_some() {
            Outcome::Denied
        } else if status.is_server_error() {
            status_line = status.to_string();
            Outcome::Failure(&status_line)
        } else {
            Outcome::Success
        };
        self.finish(Some(outcome), Some(status), marks.get());
    }

    pub(super) fn failed(&mut self, message: &str) {
        self.finish(Some(Outcome::Failure(message)), None, None);
    }

    /// A call with no outcome was dropped before its answer. It counts, but not as a failure.
    fn finish(
        &mut self,
        outcome: Option<Outcome<'_>>,
        status: Option<StatusCode>,
        fields: Option<&LogFields>,
    ) {
        let Some(recorder) = self.recorder.take() else {
            return;
        };
        let qps = recorder
            .stats
            .record(&self.endpoint, outcome.unwrap_or(Outcome::Success));
        let (outcome, error) = match outcome {
            Some(Outcome::Success) => ("success", None),
            Some(Outcome::Denied) => ("denied", None),
            Some(Outcome::Failure(message)) => ("failure", Some(message)),
            None => ("abandoned", None),
        };
        tracing::info!(
            target: "counterstore_http::call",
            endpoint = self.endpoint.as_str(),
            time = %recorder.stats.now(),
            latency_ms = self.started.elapsed().as_micros() as f64 / 1000.0,
            client = self.client.map(tracing::field::display),
            local = self.local.map(tracing::field::display),
            status = status.map(|status| status.as_u16()),
            outcome,
            error,
            qps,
            // `tracing` fixes a record's field names when it is compiled, so the handler's are JSON.
            fields = fields.map(|fields| tracing::field::display(serde_json::Value::Object(fields.0.clone()))),
        );
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.finish(None, None, None);
    }
}
