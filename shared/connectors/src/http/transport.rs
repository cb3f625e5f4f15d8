//! One request on the wire, sent once, and what it means when no answer comes.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use erpsync_core::config::Tls;
use erpsync_core::connector::Fault;
use reqwest::header::HeaderMap;
use reqwest::{Certificate, RequestBuilder, StatusCode};
use url::{Host, Url};

use crate::lock;

/// Counted after decompression.
const MAX_REPLY_BYTES: usize = 128 << 20;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// Below the keep-alive time of common servers: a write on a connection that the server is just
/// closing has an unknown outcome.
const LONGEST_IDLE: Duration = Duration::from_millis(1_500);

/// A connection's pools, which its partitions share.
pub(crate) struct Transports {
    tls: Tls,
    timeout: Duration,
    pools: Mutex<HashMap<Peer, reqwest::Client>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Peer {
    encrypted: bool,
    /// A fingerprint or `insecure` speaks of the system's own host, not of a token service elsewhere.
    own_host: bool,
    loopback: bool,
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

pub(crate) struct NoAnswer {
    pub(crate) fault: Fault,
    pub(crate) cause: String,
    /// Whether the system may have received the request.
    pub(super) sent: bool,
}

impl Transports {
    pub(crate) fn new(tls: Tls, timeout: Duration) -> Self {
        Self { tls, timeout, pools: Mutex::default() }
    }

    pub(crate) fn to(&self, url: &Url, base: &Url) -> Result<reqwest::Client, String> {
        let loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let peer = Peer { encrypted: url.scheme() == "https", own_host: url.host() == base.host(), loopback };
        let mut pools = lock(&self.pools);
        if let Some(pool) = pools.get(&peer) {
            return Ok(pool.clone());
        }
        let pool = self.build(peer).map_err(|error| format!("TLS cannot be set up: {}", root_cause(&*error)))?;
        Ok(pools.entry(peer).or_insert(pool).clone())
    }

    fn build(&self, peer: Peer) -> Result<reqwest::Client, Box<dyn Error>> {
        // With reqwest's retries off, hyper resends only a request of which it wrote nothing.
        let builder = reqwest::Client::builder()
            .user_agent(concat!("erpsync/", env!("CARGO_PKG_VERSION")))
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.timeout)
            .connect_timeout(LONGEST_CONNECT.min(self.timeout.mul_f32(0.9)))
            .pool_idle_timeout(LONGEST_IDLE);
        let builder = if peer.loopback { builder.no_proxy() } else { builder };
        let builder = match (&self.tls, peer.own_host) {
            // Spares the time that loading the system's roots takes.
            _ if !peer.encrypted => builder.tls_certs_only([]),
            (Tls::Authorities { pem }, true) => builder.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes())?),
            (Tls::Authorities { pem }, false) => builder.tls_certs_merge(Certificate::from_pem_bundle(pem.as_bytes())?),
            (Tls::Fingerprint(_), true) => builder.tls_backend_preconfigured(crate::tls::client_config(&self.tls)?),
            (Tls::Insecure, true) => builder.tls_danger_accept_invalid_certs(true),
            (Tls::System, _) | (_, false) => builder,
        };
        Ok(builder.build()?)
    }
}

pub(crate) async fn exchange(request: RequestBuilder) -> Result<Answer, NoAnswer> {
    let mut response = request.send().await.map_err(|error| no_answer(&error, "the connection dropped"))?;
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    match read_body(response).await {
        Ok(body) => Ok(Answer { status, headers, body }),
        Err(failure) if status.is_success() => Err(failure),
        // A refusal is known by its status alone.
        Err(_) => Ok(Answer { status, headers, body: Bytes::new() }),
    }
}

async fn read_body(mut response: reqwest::Response) -> Result<Bytes, NoAnswer> {
    let too_large = || {
        let cause =
            format!("the reply is larger than the limit of {} MiB; ask for smaller pages", MAX_REPLY_BYTES >> 20);
        NoAnswer { fault: Fault::Malformed, cause, sent: true }
    };
    let announced = usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
    if announced > MAX_REPLY_BYTES {
        return Err(too_large());
    }
    let mut body = Vec::with_capacity(announced);
    while let Some(chunk) = response.chunk().await.map_err(|error| no_answer(&error, "the reply was cut off"))? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    let body = Bytes::from(body);
    Ok(body.strip_prefix("\u{feff}".as_bytes()).map_or_else(|| body.clone(), |rest| body.slice_ref(rest)))
}

fn no_answer(error: &reqwest::Error, otherwise: &str) -> NoAnswer {
    let detail = root_cause(error);
    let distrusted =
        causes(error).any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))));
    let (fault, cause, sent) = if error.is_connect() && distrusted {
        let mend = "if it is the right one, set `tls.ca_file` or `tls.fingerprint`";
        (Fault::Access, format!("the server's TLS certificate is not trusted ({detail}); {mend}"), false)
    } else if error.is_connect() {
        (Fault::Unreachable, format!("cannot connect: {detail}"), false)
    } else if error.is_builder() {
        (Fault::Refused, format!("the request cannot be built: {detail}"), false)
    } else if error.is_timeout() {
        (Fault::Unclear, "timed out: no whole answer came within the connection's `timeout`".to_owned(), true)
    } else {
        (Fault::Unclear, format!("{otherwise}: {detail}"), true)
    };
    NoAnswer { fault, cause, sent }
}

/// `io::Error::source` passes over the error that it wraps, which is where rustls's errors are.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
