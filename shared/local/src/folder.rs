//! Opens a data folder, and keeps it private to its owner.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use erpsync_core::platform::{PlatformError, Secrets};
use erpsync_core::store::Store;
use object_store::ObjectStore;

use crate::files::{create_private_file, create_private_folder, is_exposed, make_all_private, replace_private_file};
use crate::objects::PrivateObjects;
use crate::{FileSecrets, SqliteStore};

/// erpsync's entries in a data folder. The store is made private last, so an interrupted attempt is repeated.
const OWN_ENTRIES: [&str; 5] = ["objects", "secrets", "store.db-wal", "store.db-shm", "store.db"];

/// All that erpsync keeps on one machine: `store.db`, `objects/` and `secrets/`.
/// Several processes may open the same folder.
#[derive(Clone)]
pub struct DataFolder {
    pub store: Arc<dyn Store>,
    pub objects: Arc<dyn ObjectStore>,
    pub secrets: Arc<dyn Secrets>,
}

impl DataFolder {
    /// Creates the folder if it is missing, readable only by its owner and ignored by git. In one that is there,
    /// erpsync's own files become private, and the rest stays as it is.
    pub fn open(path: &Path) -> Result<Self, PlatformError> {
        Self::open_parts(path)
            .map_err(|error| PlatformError(format!("cannot open the data folder `{}`: {error}", path.display())))
    }

    fn open_parts(path: &Path) -> Result<Self, Box<dyn Error>> {
        // A folder that was there already may hold other files, which git should go on seeing.
        if create_private_folder(path)? {
            replace_private_file(&path.join(".gitignore"), b"*\n")?;
        }
        let (own, store) = (OWN_ENTRIES.map(|name| path.join(name)), path.join("store.db"));
        if own.iter().any(|path| is_exposed(path)) {
            own.iter().try_for_each(|path| make_all_private(path))?;
        }
        // SQLite gives its WAL and its index the mode of this file.
        create_private_file(&store)?;
        let store = SqliteStore::open(&store)?;
        let objects = path.join("objects");
        create_private_folder(&objects)?;
        let objects = PrivateObjects::open(&objects)?;
        let secrets = FileSecrets::new(path.join("secrets"));
        Ok(Self { store: Arc::new(store), objects: Arc::new(objects), secrets: Arc::new(secrets) })
    }
}
