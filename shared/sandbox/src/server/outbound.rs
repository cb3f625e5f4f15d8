//! The requests that a simulated system makes itself: handshakes and webhooks.

use std::thread;
use std::time::Duration;

use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Real systems call only https addresses. The sandbox calls only loopback, and there takes plain http too.
pub(crate) fn is_callable(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)))
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.host(), Some(Host::Ipv4(address)) if address.is_loopback())
}

/// Blocks until the status and body are there. `None` if no answer came, as from any host but loopback.
pub(crate) fn send(method: &str, url: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Option<(u16, String)> {
    let url = Url::parse(url).ok().filter(is_loopback)?;
    let exchange = async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT);
        let client = client.redirect(reqwest::redirect::Policy::none()).build().ok()?;
        let mut request = client.request(method.parse().ok()?, url).header("content-length", body.len());
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = request.body(body).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    };
    // On a thread of its own, since the caller may be inside a runtime.
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?.block_on(exchange);
    thread::scope(|scope| scope.spawn(run).join().ok()?)
}
