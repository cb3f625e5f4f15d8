//! The least that the webhook router and the connectors need around them.

use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::config::Config;
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue, PlatformError, Secrets};
use jiff::Timestamp;
use tokio::runtime::Runtime;

pub(crate) const NOW: i64 = 1_800_000_000;
/// The value of every secret.
pub(crate) const SECRET: &str = "open sesame";

pub(crate) struct Fixed;

impl Clock for Fixed {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(NOW).unwrap()
    }
}

#[async_trait]
impl Secrets for Fixed {
    async fn get(&self, _: &str) -> Result<Option<String>, PlatformError> {
        Ok(Some(SECRET.into()))
    }

    async fn set(&self, name: &str, _: &str) -> Result<(), PlatformError> {
        panic!("a parser set the secret {name}")
    }
}

#[async_trait]
impl JobQueue for Fixed {
    async fn send(&self, _: &JobId, _: Duration) -> Result<(), PlatformError> {
        Ok(())
    }
}

pub(crate) fn config(text: &str) -> Config {
    let checked =
        erpsync_config::check(erpsync_systems::SYSTEMS, "erpsync.yaml", text, &mut |_| Err("no files".into()));
    checked.unwrap_or_else(|problems| panic!("{}", problems[0].rendered)).config
}

pub(crate) fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
