//! Gets `$metadata` from a service or from a file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use erpsync_core::config::{Config, DEFAULT_PARTITION};
use erpsync_core::connector::{Connectors, Fault, RemoteError};
use erpsync_core::platform::SystemClock;
use erpsync_core::store::Db;
use erpsync_http::odata::Outline;
use erpsync_local::DataFolder;
use erpsync_systems::{Registry, SYSTEMS};

use super::address::refuse_credentials;
use super::connection::NAME;
use crate::failure::{Failure, Result};
use crate::input::read_up_to;

/// The same limit as for a service's response.
const MOST_BYTES: u64 = 128 << 20;

const LOGINS: &str = "If it wants a login, give --username, --bearer, --header or --client-id. \
    Or save `$metadata` from a browser, and give that file to --from.";

pub(super) fn read(path: &str) -> Result<Outline> {
    if !Path::new(path).exists() {
        refuse_credentials(path)?;
        return Err(Failure::wrong_call(format!("there is no file `{path}`; an address starts with https://")));
    }
    let text = File::open(path).map_err(|error| error.to_string());
    let text = text.and_then(|file| read_up_to(file, MOST_BYTES, "128 MiB"));
    let text = text.map_err(|why| Failure::wrong_call(format!("`{path}` cannot be read: {why}")))?;
    Outline::parse(&text).map_err(|why| Failure::wrong_call(format!("`{path}` is no OData `$metadata`: {why}")))
}

/// Takes the secrets of the data folder if there is one, and creates none.
pub(super) async fn fetch(config: &Config, folder: &Path) -> Result<Outline> {
    let scratch = tempfile::tempdir().map_err(Failure::failed)?;
    let open = |folder| DataFolder::open(folder).map_err(Failure::failed);
    let DataFolder { store, mut secrets, .. } = open(scratch.path())?;
    if folder.exists() {
        secrets = open(folder)?.secrets;
    }
    let connectors = Registry::new(secrets, Arc::new(SystemClock), Db::new(store, fastrand::u64(..)));
    let connection = &config.connections[NAME];
    let outline = async {
        let partitions = match connection.listing {
            Some(_) => connectors.partitions(config, NAME).await?,
            None => connection.partitions.clone(),
        };
        connectors.outline(config, NAME, partitions.first().map_or(DEFAULT_PARTITION, String::as_str)).await
    };
    outline.await.map_err(|error| {
        let advice = advice(&error, connection.auth.is_some(), SYSTEMS.capabilities(connection).knows_entities);
        Failure::failed([&*error.message].into_iter().chain(advice).collect::<Vec<_>>().join("\n"))
    })
}

fn advice(error: &RemoteError, has_login: bool, is_named_system: bool) -> Option<&'static str> {
    match error.answer.as_ref().map(|answer| answer.status) {
        None if error.message.contains("certificate") => Some("--ca-file or --fingerprint says what to trust."),
        // A named system's errors carry their own advice.
        _ if is_named_system => None,
        Some(401 | 403) if has_login => {
            Some("The service refuses this login. Check the secret, and the user's rights.")
        }
        Some(300..400 | 401 | 403) => Some(LOGINS),
        Some(400 | 404) => Some("--from takes the service's root: the address before an entity set's name."),
        None if error.fault == Fault::Malformed => Some(LOGINS),
        _ => None,
    }
}
