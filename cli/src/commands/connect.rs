//! `connect`: asks the user for OAuth consent, and waits for it.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::Method;
use erpsync_engine::{ConsentState, ConsentView};
use url::Url;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, tell};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn connect(
    client: &Client,
    connection: &str,
    redirected_to: Option<String>,
    no_wait: bool,
    output: &mut Output,
) -> Result<Exit> {
    let endpoint = Endpoint::new(["connections", connection, "consent"]);
    let consent: ConsentView = match redirected_to {
        Some(address) => client.send(Method::PUT, endpoint, &query_of(&address)?).await?,
        None => client.post(endpoint).await?,
    };
    if no_wait {
        return output.done(&consent, instructions);
    }
    instructions(&consent).iter().for_each(|line| tell(line));
    let consent = await_consent(client, consent).await?;
    output.done(&consent, |_| vec![format!("Connection {connection} is connected.")])
}

pub(super) async fn await_consent(client: &Client, mut consent: ConsentView) -> Result<ConsentView> {
    let connection = consent.connection.clone();
    let endpoint = Endpoint::new(["connections", &connection, "consent"]);
    while consent.state == ConsentState::Waiting {
        tokio::time::sleep(POLL_INTERVAL).await;
        consent = client.get(endpoint.clone().with("id", Some(&consent.id))).await?;
    }
    if let Some(error) = &consent.error {
        return Err(Failure::failed(format!("connection `{connection}` is not connected: {error}")));
    }
    Ok(consent)
}

fn query_of(address: &str) -> Result<BTreeMap<String, String>> {
    let query = Url::parse(address.trim()).map(|url| url.query_pairs().into_owned().collect::<BTreeMap<_, _>>());
    let why = "--redirected-to needs the whole address from the browser's address bar, in quotes";
    query.ok().filter(|query| query.contains_key("state")).ok_or_else(|| Failure::wrong_call(why))
}

fn instructions(ConsentView { connection, url, redirect_uri, .. }: &ConsentView) -> Vec<String> {
    let Some(url) = url else { return Vec::new() };
    vec![
        "Open this address within 15 minutes, sign in, and allow access:".into(),
        format!("  {url}"),
        format!("The app's redirect URL must be {redirect_uri}"),
        format!(
            "If no erpsync answers there, run `erpsync connect {connection} --redirected-to 'ADDRESS'` within 3 minutes."
        ),
    ]
}
