//! Objects in files that only their owner can read.

use std::fmt;
use std::path::PathBuf;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::files::make_private;

/// The folder is private, which covers a file until its own mode is set. That mode stays with a copy of it.
#[derive(Debug)]
pub(crate) struct PrivateObjects {
    folder: PathBuf,
    files: LocalFileSystem,
}

impl PrivateObjects {
    pub(crate) fn open(folder: &std::path::Path) -> Result<Self, Box<dyn std::error::Error>> {
        let files = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true);
        Ok(Self { folder: folder.canonicalize()?, files })
    }

    fn make_private(&self, object: &Path) -> Result<()> {
        let file = self.files.path_to_filesystem(object)?;
        let mut created = file.ancestors().take_while(|path| path.starts_with(&self.folder));
        created.try_for_each(make_private).map_err(|error| Error::Generic { store: "files", source: error.into() })
    }
}

#[async_trait]
impl ObjectStore for PrivateObjects {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let result = self.files.put_opts(path, payload, options).await?;
        self.make_private(path).map(|()| result)
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await?;
        self.make_private(to)
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.files.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(paths)
    }
}

impl fmt::Display for PrivateObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.files, f)
    }
}
