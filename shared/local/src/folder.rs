use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use erpsync_core::platform::{PlatformError, Secrets};
use erpsync_core::store::Store;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use crate::files::{create_private_folder, replace_private_file};
use crate::{FileSecrets, SqliteStore};

/// All that erpsync keeps on one machine: `store.db`, `objects/` and `secrets/`.
/// Several processes may open the same folder.
#[derive(Clone)]
pub struct DataFolder {
    pub store: Arc<dyn Store>,
    pub objects: Arc<dyn ObjectStore>,
    pub secrets: Arc<dyn Secrets>,
}

impl DataFolder {
    /// Creates the folder if it is missing, readable only by its owner and ignored by git.
    pub fn open(path: &Path) -> Result<Self, PlatformError> {
        Self::open_parts(path)
            .map_err(|error| PlatformError(format!("cannot open the data folder `{}`: {error}", path.display())))
    }

    fn open_parts(path: &Path) -> Result<Self, Box<dyn Error>> {
        // A folder that was there already may hold other files, which git should go on seeing.
        if create_private_folder(path)? {
            replace_private_file(&path.join(".gitignore"), b"*\n")?;
        }
        let store = SqliteStore::open(&path.join("store.db"))?;
        let objects = path.join("objects");
        create_private_folder(&objects)?;
        let objects = LocalFileSystem::new_with_prefix(objects)?.with_fsync(true).with_automatic_cleanup(true);
        let secrets = FileSecrets::new(path.join("secrets"));
        Ok(Self { store: Arc::new(store), objects: Arc::new(objects), secrets: Arc::new(secrets) })
    }
}
