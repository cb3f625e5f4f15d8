//! Where a command takes effect: in a data folder, or on a deployment.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use erpsync_core::platform::SystemClock;
use erpsync_core::store::Db;
use erpsync_engine::{Engine, LocalWorkers, Platform, ReadSizes};
use erpsync_local::DataFolder;
use erpsync_systems::Registry;
use futures::future::LocalBoxFuture;

use crate::client::Client;
use crate::failure::{Failure, Result};

const DEFAULT_FOLDER: &str = ".erpsync";

pub(crate) enum Installation {
    Folder(PathBuf),
    Deployment(String),
}

impl Installation {
    /// Checked here, since clap misses a conflict between global flags given before and after the command.
    pub(crate) fn new(data: Option<PathBuf>, url: Option<String>) -> Result<Self> {
        match (data, url) {
            (Some(_), Some(_)) => Err(Failure::wrong_call("give --url or --data, not both")),
            (None, Some(url)) => Ok(Self::Deployment(url)),
            (data, None) => Ok(Self::Folder(data.unwrap_or_else(|| DEFAULT_FOLDER.into()))),
        }
    }

    /// For a command that has no meaning on a deployment.
    pub(crate) fn folder(&self, command: &str) -> Result<&Path> {
        match self {
            Self::Folder(folder) => Ok(folder),
            _ => Err(Failure::wrong_call(format!("`{command}` works on this machine, without --url"))),
        }
    }

    /// Runs `calls` with a client. A data folder is created if need be, and its jobs are worked on meanwhile.
    pub(crate) async fn open<T>(&self, calls: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let (client, local) = self.connect()?;
        work_during(local, Box::pin(calls(&client))).await
    }

    /// Refuses a data folder that does not exist, so that a mistyped `--data` or a wrong directory creates none.
    pub(crate) fn existing(&self) -> Result<&Self> {
        match self {
            Self::Folder(folder) if !folder.exists() => Err(Failure::wrong_call(format!(
                "there is no data folder `{}`; run `erpsync apply --activate` first, or name another with --data",
                folder.display()
            ))),
            _ => Ok(self),
        }
    }

    fn connect(&self) -> Result<(Client, Option<LocalEngine>)> {
        match self {
            Self::Deployment(url) => Ok((Client::remote(url)?, None)),
            Self::Folder(folder) => {
                let (platform, workers) = local_platform(folder)?;
                let engine = Arc::new(Engine::new(platform));
                Ok((Client::in_process(engine.clone()), Some((engine, workers))))
            }
        }
    }
}

type LocalEngine = (Arc<Engine>, LocalWorkers);

/// `calls` is boxed, so that the workers' loop is not compiled again for each command.
async fn work_during<T>(local: Option<LocalEngine>, calls: LocalBoxFuture<'_, Result<T>>) -> Result<T> {
    match local {
        Some((engine, workers)) => workers.work_during(engine, calls).await.map_err(Failure::failed)?,
        None => calls.await,
    }
}

pub(crate) fn local_platform(folder: &Path) -> Result<(Platform, LocalWorkers)> {
    let DataFolder { store, objects, secrets } = DataFolder::open(folder).map_err(Failure::failed)?;
    let (queue, workers) = LocalWorkers::new();
    let millis = std::env::var("ERPSYNC_SLICE_MILLIS").ok().map(|millis| millis.parse::<NonZeroU32>()).transpose();
    let millis = millis.map_err(|_| Failure::wrong_call("ERPSYNC_SLICE_MILLIS must be a whole number above 0"))?;
    let workers = workers.with_slice(millis.map(|millis| Duration::from_millis(millis.get().into())));
    let clock = Arc::new(SystemClock);
    let connectors = Registry::new(secrets.clone(), clock.clone(), Db::new(store.clone(), fastrand::u64(..)));
    #[cfg(feature = "sqs")]
    let connectors = connectors.with(erpsync_sqs::system(erpsync_sqs::Variables::of_process(), None));
    let platform = Platform {
        store,
        objects,
        queue: Arc::new(queue),
        connectors: Arc::new(connectors),
        secrets,
        clock,
        notices: None,
        systems: erpsync_systems::SYSTEMS,
        seed: fastrand::u64(..),
        sizes: ReadSizes::default(),
        expiring: erpsync_api::EXPIRING.into(),
    };
    Ok((platform, workers))
}

#[cfg(test)]
#[cfg(not(feature = "sqs"))]
mod tests {
    use super::local_platform;

    #[tokio::test]
    async fn a_drain_and_a_probe_say_how_to_get_sqs() {
        let text = "version: 1\nconnections: {q: {type: sqs, url: 'http://127.0.0.1/123456789012/orders'}}\n\
                    routes: {orders: {source: {connection: q, key: Id}}}";
        let config = erpsync_config::check(erpsync_systems::SYSTEMS, "erpsync.yaml", text, &mut |_| unreachable!())
            .unwrap()
            .config;
        let folder = tempfile::tempdir().unwrap();
        let Ok((platform, _workers)) = local_platform(folder.path()) else { panic!("the data folder did not open") };

        let drain = platform.connectors.queue(&config, "orders", "default").await.map(drop);
        for outcome in [drain, platform.connectors.probe(&config, "q", "default").await] {
            assert!(outcome.unwrap_err().message.contains("--features sqs"));
        }
    }
}
