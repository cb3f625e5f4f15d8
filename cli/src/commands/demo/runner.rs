//! Runs a demo's scenario against all that `serve` runs, in this process, and reports each step.

use std::time::{Duration, Instant};

use axum::http::Method;
use erpsync_api::CreatedToken;
use erpsync_core::administration::SubscriptionState;
use erpsync_engine::{ConfigFile, RouteStatus};
use erpsync_sandbox::magento::Magento;
use futures::FutureExt;
use futures::future::pending;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::succeeding_run;
use crate::args::LoopArgs;
use crate::client::{Client, Endpoint};
use crate::commands::configure::save;
use crate::commands::run::RunReport;
use crate::commands::serve::{Server, stop_signal};
use crate::commands::webhooks::subscribe_all;
use crate::failure::{Exit, Failure, Result};
use crate::output::Output;

/// Prefixes the demo's secret names. An environment variable overrides a stored secret, and a real one must not reach
/// the demo.
const SECRET_PREFIX: &str = "OF_THE_DEMO_";
const TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Runner<'a> {
    pub client: Client,
    pub url: String,
    serves_console: bool,
    output: &'a mut Output,
    steps: Vec<Value>,
}

impl<'a> Runner<'a> {
    /// With `listen`, the console is served until the process is stopped.
    pub(super) async fn start(
        scenario: impl AsyncFnOnce(&mut Runner) -> Result<()>,
        listen: Option<&str>,
        output: &'a mut Output,
    ) -> Result<Exit> {
        let stop_requested = match listen {
            Some(_) => stop_signal().map_err(Failure::failed)?.left_future(),
            None => pending().right_future(),
        };
        let folder = tempfile::tempdir().map_err(Failure::failed)?;
        let server = Server::bind(listen.unwrap_or("127.0.0.1:0"), folder.path()).await?;
        if std::env::var_os("ERPSYNC_LOG").is_some() {
            erpsync_logs::init();
        }
        let (client, url) = (Client::in_process(server.engine.clone()), server.url.clone());
        let mut runner = Self { client, url, serves_console: listen.is_some(), output, steps: Vec::new() };
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = tokio::spawn(server.run_until(stopped.map(drop).shared()));
        let result = tokio::select! {
            result = scenario(&mut runner) => result,
            () = stop_requested => Ok(()),
        };
        drop(stop);
        serving.await.map_err(Failure::failed)?;
        result.map(|()| Exit::Done)
    }

    /// Ends a scenario. If the console is served, it never returns, since the simulated systems stop when the scenario
    /// does.
    pub(super) async fn finish(&mut self) -> Result<()> {
        if !self.serves_console {
            return self.output.show(&json!({"steps": self.steps}), |_| Vec::new());
        }
        self.print_sign_in().await?;
        pending().await
    }

    /// Prints the console's address, and a token that may do everything.
    pub(super) async fn print_sign_in(&mut self) -> Result<()> {
        let wanted = json!({"name": "visitor", "configuration": "full", "execution": "full"});
        let CreatedToken { token, .. } = self.client.send(Method::POST, Endpoint::new(["tokens"]), &wanted).await?;
        let lines = vec![
            String::new(),
            format!("Open the console:   {}", self.url),
            format!("Sign in with:       {token}"),
            String::new(),
            "Ctrl-C stops the demo, and removes its data.".into(),
        ];
        self.output.show(&json!({"url": self.url, "token": token, "steps": self.steps}), |_| lines)?;
        self.output.flush()
    }

    pub(super) fn say(&mut self, line: &str) -> Result<()> {
        self.output.say(line)?;
        self.output.flush()
    }

    /// Activates a file of `examples`.
    pub(super) async fn activate(
        &mut self,
        example: (&str, &str),
        addresses: &[(&str, &str)],
        secrets: &[(&str, &str)],
    ) -> Result<()> {
        self.say(&format!("This is examples/{}, between simulated systems on this machine.", example.0))?;
        self.set_secrets(secrets).await?;
        save(&self.client, &self.file(example, addresses), true).await.map(drop)
    }

    /// Puts the sandbox's addresses in place of the made-up ones.
    pub(super) fn file(&self, (name, text): (&str, &str), addresses: &[(&str, &str)]) -> ConfigFile {
        let own = [("https://sync.example.com", self.url.as_str()), ("secrets.", &format!("secrets.{SECRET_PREFIX}"))];
        let text = addresses.iter().chain(&own).fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
        ConfigFile { name: name.into(), text, files: Default::default() }
    }

    pub(super) async fn set_secrets(&self, secrets: &[(&str, &str)]) -> Result<()> {
        for (name, value) in secrets {
            let endpoint = Endpoint::new(["secrets", &format!("{SECRET_PREFIX}{name}")]);
            self.client.send::<IgnoredAny>(Method::PUT, endpoint, &json!({"value": value})).await?;
        }
        Ok(())
    }

    /// Like [`Self::activate`], for an example with a Magento shop.
    pub(super) async fn activate_with(
        &mut self,
        shop: &Magento,
        example: (&str, &str),
        addresses: &[(&str, &str)],
        secrets: &[(&str, &str)],
    ) -> Result<()> {
        let keys = shop.integration();
        let of_shop = [
            ("SHOP_CONSUMER_KEY", &*keys.consumer_key),
            ("SHOP_CONSUMER_SECRET", &keys.consumer_secret),
            ("SHOP_ACCESS_TOKEN", &keys.access_token),
            ("SHOP_TOKEN_SECRET", &keys.access_token_secret),
        ];
        let addresses = [addresses, &[("https://shop.example.com", shop.url())]].concat();
        self.activate(example, &addresses, &[secrets, &of_shop].concat()).await
    }

    /// Returns how many subscriptions there are.
    pub(super) async fn subscribe(&self) -> Result<usize> {
        let subscriptions = subscribe_all(&self.client, &LoopArgs { route: None, partition: None }).await?;
        match subscriptions.iter().find(|subscription| subscription.state == SubscriptionState::Failed) {
            Some(failed) => Err(Failure::failed(failed.error.clone().unwrap_or_default())),
            None => Ok(subscriptions.len()),
        }
    }

    pub(super) async fn run(&self, options: Value) -> Result<RunReport> {
        succeeding_run(&self.client, &options).await
    }

    pub(super) async fn post<const N: usize>(&self, path: [&str; N]) -> Result<()> {
        self.client.post::<IgnoredAny>(Endpoint::new(path)).await.map(drop)
    }

    pub(super) async fn resume_all(&self) -> Result<()> {
        for RouteStatus { route, .. } in self.status().await? {
            self.post(["routes", &route, "resume"]).await?;
        }
        Ok(())
    }

    pub(super) async fn status(&self) -> Result<Vec<RouteStatus>> {
        self.client.list(Endpoint::new(["routes"])).await
    }

    /// Polls until `has_happened`, for steps that webhooks set off.
    pub(super) async fn until(&self, what: &str, has_happened: impl Fn() -> bool) -> Result<()> {
        let began = Instant::now();
        while !has_happened() {
            if began.elapsed() > TIMEOUT {
                let errors: Vec<String> = self.status().await?.into_iter().filter_map(|route| route.error).collect();
                return Err(Failure::failed(format!("the demo waited in vain until {what}: {}", errors.join("; "))));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// `seen` is an object of what the systems and the runs show afterwards.
    pub(super) fn report_step(&mut self, step: &str, story: &str, seen: Value) -> Result<()> {
        self.output.say("")?;
        self.output.say(&format!("{}. {step}: {story}", self.steps.len() + 1))?;
        for (name, value) in seen.as_object().into_iter().flatten() {
            self.output.say(&format!("   {}: {}", name.replace('_', " "), plain(value)))?;
        }
        self.steps.push(json!({"step": step, "seen": seen}));
        self.output.flush()
    }
}

/// For requests to this machine.
pub(super) fn local_http() -> Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().map_err(Failure::failed)
}

pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
