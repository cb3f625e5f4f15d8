//! The `X-CSRF-Token` that some gateways demand with each write, and the cookies of the session that it belongs to.

use std::sync::{Arc, Mutex};

use reqwest::Method;
use reqwest::header::COOKIE;

use super::{Call, Client, Reply, header, urls};
use crate::{Result, lock};

const HEADER: &str = "x-csrf-token";
/// A shorter value is a setting, such as the language, and names no session.
const SHORTEST_SECRET: usize = 16;

/// Empty until the system asks for a token.
#[derive(Default)]
pub(crate) struct Csrf {
    current: Mutex<Option<Arc<Session>>>,
    /// Held while fetching, so that all who were refused get the one new token.
    fetching: tokio::sync::Mutex<()>,
}

struct Session {
    token: String,
    cookies: String,
}

pub(super) fn is_demanded(reply: &Reply) -> bool {
    reply.status == 403 && reply.header(HEADER).is_some_and(|word| word.eq_ignore_ascii_case("required"))
}

impl Csrf {
    /// A request that is refused for want of a token has not been applied, and is sent once more with a new one.
    pub(super) async fn send(&self, client: &Client, call: &Call) -> Result<Reply> {
        let known = lock(&self.current).clone();
        let reply = send_in(known.as_deref(), client, call).await?;
        if !is_demanded(&reply) {
            return Ok(reply);
        }
        match self.renew(client, call, known).await? {
            Some(session) => send_in(Some(&session), client, call).await,
            None => Ok(reply),
        }
    }

    async fn renew(&self, client: &Client, call: &Call, stale: Option<Arc<Session>>) -> Result<Option<Arc<Session>>> {
        let _turn = self.fetching.lock().await;
        let current = lock(&self.current).clone();
        if current.as_ref().map(Arc::as_ptr) != stale.as_ref().map(Arc::as_ptr) {
            return Ok(current);
        }
        // The connection's `url` may lie above the service, where nothing hands out a token.
        let beside_request = Call { method: Method::HEAD, ..Call::get(call.url.clone()) };
        for fetch in [Call::get(urls::below(&client.base, "/")), beside_request] {
            let reply = client.send_with_retries(&fetch.with(HEADER, "Fetch")).await?;
            if let Some(token) = reply.header(HEADER).filter(|token| !token.is_empty() && !is_demanded(&reply)) {
                let values = reply.cookies().filter_map(|cookie| Some(cookie.split_once('=')?.1));
                let secrets = values.chain([token]).filter(|value| value.len() >= SHORTEST_SECRET);
                secrets.for_each(|secret| client.scrubber.learn_token(secret));
                let session = Session { token: token.into(), cookies: reply.cookies().collect::<Vec<_>>().join("; ") };
                return Ok(Some(lock(&self.current).insert(Arc::new(session)).clone()));
            }
        }
        Ok(None)
    }
}

async fn send_in(session: Option<&Session>, client: &Client, call: &Call) -> Result<Reply> {
    let Some(Session { token, cookies }) = session else { return client.send_with_retries(call).await };
    let configured = call.headers.get(COOKIE).or(client.headers.get(COOKIE)).and_then(|own| own.to_str().ok());
    let cookies: Vec<_> = configured.into_iter().chain([cookies.as_str()]).filter(|it| !it.is_empty()).collect();
    let mut call = call.clone();
    call.headers.extend(header(HEADER, token).ok().filter(|_| call.method != Method::GET));
    call.headers.extend(header(COOKIE.as_str(), &cookies.join("; ")).ok().filter(|_| !cookies.is_empty()));
    client.send_with_retries(&call).await
}
