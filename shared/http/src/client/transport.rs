//! Connection pools, and one attempt at one request, without retries.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use erpsync_core::config::Tls;
use erpsync_core::platform::Clock;
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Certificate, RequestBuilder, StatusCode};
use url::Url;

use crate::{Fault, lock};

/// Counted after decompression.
const MAX_REPLY_BYTES: usize = 128 << 20;
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// Below the keep-alive time of common servers: a write on a connection that the server is just
/// closing has an unknown outcome.
const LONGEST_IDLE: Duration = Duration::from_millis(1_500);

/// A connection's pools, which its partitions share.
pub(crate) struct Transports {
    settings: Arc<Settings>,
    pools: Mutex<HashMap<Peer, Arc<Transport>>>,
}

struct Settings {
    tls: Tls,
    timeout: Duration,
    clock: Arc<dyn Clock>,
}

/// The pool for one kind of peer.
pub struct Transport {
    settings: Arc<Settings>,
    peer: Peer,
    /// With its last use, by the wall clock and by the monotonic one.
    pool: Mutex<(reqwest::Client, Timestamp, Instant)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Peer {
    encrypted: bool,
    /// A pinned fingerprint or `insecure` applies only to the system's own host, not to a separate token service.
    own_host: bool,
    loopback: bool,
}

pub struct RawReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct NoReply {
    pub fault: Fault,
    pub cause: String,
    /// Whether the system may have received the request.
    pub(super) sent: bool,
}

impl Transports {
    pub(crate) fn new(tls: Tls, timeout: Duration, clock: Arc<dyn Clock>) -> Self {
        Self { settings: Arc::new(Settings { tls, timeout, clock }), pools: Mutex::default() }
    }

    pub(crate) fn to(&self, url: &Url, base: &Url) -> Result<Arc<Transport>, String> {
        let loopback = super::urls::is_loopback(url);
        let peer = Peer { encrypted: url.scheme() == "https", own_host: url.host() == base.host(), loopback };
        let mut pools = lock(&self.pools);
        if let Some(pool) = pools.get(&peer) {
            return Ok(pool.clone());
        }
        let pool =
            self.settings.build(peer).map_err(|error| format!("TLS cannot be set up: {}", root_cause(&*error)))?;
        let pool = Mutex::new((pool, self.settings.clock.now(), Instant::now()));
        Ok(pools.entry(peer).or_insert(Arc::new(Transport { settings: self.settings.clone(), peer, pool })).clone())
    }
}

impl Transport {
    /// A pool counts idle time by the monotonic clock, which may stand still while the process is frozen or the
    /// machine asleep. If the wall clock has gone further, the pool's connections are too old to be trusted.
    pub fn pool(&self) -> reqwest::Client {
        let (pool, used_at, used_at_instant) = &mut *lock(&self.pool);
        let now = self.settings.clock.now();
        let was_frozen = now > *used_at + used_at_instant.elapsed() + LONGEST_IDLE / 3;
        if was_frozen && let Ok(fresh) = self.settings.build(self.peer) {
            *pool = fresh;
        }
        (*used_at, *used_at_instant) = (now, Instant::now());
        pool.clone()
    }
}

impl Settings {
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

pub async fn exchange(request: RequestBuilder) -> Result<RawReply, NoReply> {
    let mut response = request.send().await.map_err(|error| no_reply(&error, "the connection dropped"))?;
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    match read_body(response).await {
        Ok(body) => Ok(RawReply { status, headers, body }),
        Err(failure) if status.is_success() => Err(failure),
        // A failure is clear from its status, even if its body breaks off.
        Err(_) => Ok(RawReply { status, headers, body: Bytes::new() }),
    }
}

async fn read_body(mut response: reqwest::Response) -> Result<Bytes, NoReply> {
    let too_large = || {
        let cause =
            format!("the reply is larger than the limit of {} MiB; ask for smaller pages", MAX_REPLY_BYTES >> 20);
        NoReply { fault: Fault::Malformed, cause, sent: true }
    };
    let announced = usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
    if announced > MAX_REPLY_BYTES {
        return Err(too_large());
    }
    let mut body = Vec::with_capacity(announced);
    while let Some(chunk) = response.chunk().await.map_err(|error| no_reply(&error, "the reply was cut off"))? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    let body = Bytes::from(body);
    Ok(body.strip_prefix("\u{feff}".as_bytes()).map_or_else(|| body.clone(), |rest| body.slice_ref(rest)))
}

fn no_reply(error: &reqwest::Error, otherwise: &str) -> NoReply {
    let detail = root_cause(error);
    let distrusted =
        causes(error).any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))));
    let (fault, cause, sent) = if error.is_connect() && distrusted {
        let fix = "if it is the right one, set `tls.ca_file` or `tls.fingerprint`";
        (Fault::Access, format!("the server's TLS certificate is not trusted ({detail}); {fix}"), false)
    } else if error.is_connect() {
        (Fault::Unreachable, format!("cannot connect: {detail}"), false)
    } else if error.is_builder() {
        (Fault::Refused, format!("the request cannot be built: {detail}"), false)
    } else if error.is_timeout() {
        (Fault::Unclear, "timed out: no whole answer came within the connection's `timeout`".to_owned(), true)
    } else {
        (Fault::Unclear, format!("{otherwise}: {detail}"), true)
    };
    NoReply { fault, cause, sent }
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    struct WallClock(Mutex<Timestamp>);

    impl Clock for WallClock {
        fn now(&self) -> Timestamp {
            *lock(&self.0)
        }
    }

    #[tokio::test]
    async fn a_connection_is_not_used_again_after_a_freeze() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        // Each answer is the number of its connection.
        std::thread::spawn(move || {
            for (number, socket) in listener.incoming().flatten().enumerate() {
                std::thread::spawn(move || {
                    for _ in BufReader::new(&socket).lines().map_while(Result::ok).filter(String::is_empty) {
                        write!(&socket, "HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n{number}").unwrap();
                    }
                });
            }
        });
        let clock = Arc::new(WallClock(Mutex::new(Timestamp::UNIX_EPOCH)));
        let transport = Transports::new(Tls::System, Duration::from_secs(60), clock.clone()).to(&url, &url).unwrap();
        let connection = async || transport.pool().get(url.clone()).send().await.unwrap().text().await.unwrap();
        let before = [connection().await, connection().await];
        *lock(&clock.0) += Duration::from_secs(600);
        assert!(!before.contains(&connection().await));
    }
}
