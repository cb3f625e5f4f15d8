//! Checking, applying and activating a configuration, and setting secrets.

use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_config::{Checked, Problem, Systems};
use erpsync_core::config::{NO_CONNECTION, Webhook, WebhookSecret};
use futures::future::join_all;

use crate::base::{Config, Deserialize, Error, JsonSchema, Result, Serialize};
use crate::dispatcher::Engine;
use crate::workers::target::bind_all_links;
use crate::workers::upkeep::plan_upkeep_for_secret;

const COMPANY_DATABASES_TRIED: usize = 10;
/// The time limit for all connections together. On AWS, the function that tries them ends after 120 seconds.
const CHECK_TIME: Duration = Duration::from_secs(90);
/// The most that a standard parameter of Parameter Store holds.
const SECRET_BYTES: usize = 4096;

/// A configuration with the files that it names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    /// The file's name, for messages.
    pub name: String,
    /// YAML.
    pub text: String,
    /// The CA files that it names, by their paths as written.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub revision: u64,
    pub active: bool,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckReport {
    pub routes: Vec<String>,
    pub warnings: Vec<Problem>,
    pub connections: Vec<ConnectionCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionCheck {
    pub connection: String,
    /// The partition that was tried, if any was.
    pub tried: Option<String>,
    pub error: Option<String>,
}

impl ConfigFile {
    pub fn warnings(&self, systems: Systems) -> Vec<Problem> {
        self.check(systems).map(|checked| checked.warnings).unwrap_or_default()
    }

    fn check(&self, systems: Systems) -> Result<Checked> {
        let mut read = |path: &str| self.files.get(path).cloned().ok_or_else(|| "it was not sent along".to_owned());
        erpsync_config::check(systems, &self.name, &self.text, &mut read).map_err(Error::Config)
    }
}

impl CheckReport {
    /// The report on a configuration whose connections have not been tried.
    pub fn new(config: &Config, warnings: Vec<Problem>) -> Self {
        let untried = |name: &String| ConnectionCheck { connection: name.clone(), tried: None, error: None };
        Self {
            routes: config.routes.keys().cloned().collect(),
            warnings,
            connections: config.connections.keys().filter(|name| *name != NO_CONNECTION).map(untried).collect(),
        }
    }
}

impl Engine {
    pub fn systems(&self) -> Systems {
        self.systems
    }

    /// Checks a configuration, and tries the first partition of each of its connections, side by side.
    #[crate::boxed]
    pub async fn check_and_connect(&self, file: &ConfigFile) -> Result<CheckReport> {
        let Checked { config, warnings } = file.check(self.systems)?;
        let mut report = CheckReport::new(&config, warnings);
        let checks = report.connections.iter_mut().map(|check| self.check_in_time(&config, check));
        let outcomes = join_all(checks).await;
        self.connectors.release().await;
        outcomes.into_iter().collect::<Result<()>>().map(|()| report)
    }

    async fn check_in_time(&self, config: &Config, check: &mut ConnectionCheck) -> Result<()> {
        if tokio::time::timeout(CHECK_TIME, self.try_connection(config, check)).await.is_err() {
            let seconds = CHECK_TIME.as_secs();
            check.error = Some(format!("no answer came within {seconds} seconds; check its `url`, and the network"));
        }
        if let Some(Webhook { secret: WebhookSecret::Named(name), .. }) = &config.connections[&check.connection].webhook
            && self.secrets.get(name).await?.is_none()
        {
            let unset = format!("the webhook's secret `{name}` is not set: run `erpsync secret set {name}`");
            check.error.get_or_insert(unset);
        }
        Ok(())
    }

    async fn try_connection(&self, config: &Config, check: &mut ConnectionCheck) {
        let mut connection = config.connections[&check.connection].clone();
        if connection.listing.is_some() {
            match self.listed_partitions(config, &check.connection).await {
                Ok(listed) => connection.adopt_partitions(&listed),
                Err(error) => check.error = Some(error),
            }
        }
        let has_rights_by_company = self.systems.capabilities(&connection).has_rights_by_company;
        let tried = if has_rights_by_company { COMPANY_DATABASES_TRIED } else { 1 };
        for partition in connection.partitions.iter().take(tried) {
            check.tried = Some(partition.clone());
            if let Err(error) = self.connectors.probe(config, &check.connection, partition).await {
                check.error = Some(error.message);
                return;
            }
        }
        check.tried = connection.partitions.first().cloned();
    }

    #[crate::boxed]
    pub async fn apply(&self, file: &ConfigFile, activate: bool) -> Result<Applied> {
        let Checked { config, warnings } = file.check(self.systems)?;
        let revision = self.save_config(file, config, activate).await?;
        Ok(Applied { revision, active: activate, warnings })
    }

    #[crate::boxed]
    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        bind_all_links(self).await?;
        if !erpsync_config::is_secret_name(name) {
            // Not echoed, since what stands in a name's place may be the secret itself.
            return Err(Error::Invalid(
                "a secret's name has at most 128 letters, digits and `_`, and starts with no digit".into(),
            ));
        }
        if !(1..=SECRET_BYTES).contains(&value.len()) {
            let bytes = value.len();
            return Err(Error::Invalid(format!("a secret has 1 to {SECRET_BYTES} bytes, and this one has {bytes}")));
        }
        self.secrets.set(name, value).await?;
        plan_upkeep_for_secret(self, name).await
    }
}
