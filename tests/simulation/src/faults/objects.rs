//! The object store as one process sees it.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::job::JobId;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::{Fault, Process};
use crate::promises::retention;

const LATENCY: Duration = Duration::from_millis(40);

#[derive(Clone)]
pub(super) struct Objects(pub Process);

impl Objects {
    async fn network_delay(&self, death: Option<Fault>) -> Result<()> {
        self.0.network_delay(LATENCY, death).await;
        if self.0.injects(Fault::ObjectStoreError) {
            return Err(Error::Generic { store: "simulation", source: "no reply came".into() });
        }
        Ok(())
    }

    async fn write<T>(&self, what: &str, path: &Path, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.network_delay(Some(Fault::DeathBeforeObjectWrite)).await?;
        self.0.log(format_args!("{what} {path}"));
        let written = write.await;
        self.network_delay(Some(Fault::DeathAfterObjectWrite)).await?;
        written
    }
}

#[async_trait]
impl ObjectStore for Objects {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let what = format!("put {} bytes in", payload.content_length());
        self.write(&what, path, self.0.world.objects.put_opts(path, payload, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.network_delay(None).await?;
        self.0.log(format_args!("fetch {path} {:?}", options.range));
        retention::before_fetch(&self.0.world, path);
        self.0.world.objects.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path: Path| {
            let this = this.clone();
            async move {
                let remove = async {
                    this.0.world.objects.delete(&path).await?;
                    if this.0.job() == Some(JobId::CleanUp) {
                        retention::after_file_removal(&this.0.world, &path).await;
                    }
                    Ok(())
                };
                this.write("remove", &path, remove).await.map(|()| path.clone())
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        let list = async move {
            this.network_delay(None).await?;
            this.0.log(format_args!("list {prefix:?}"));
            Ok(this.0.world.objects.list(prefix.as_ref()))
        };
        list.try_flatten_stream().boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("the engine writes objects whole")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("the engine lists by prefix")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("the engine copies no objects")
    }
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the objects of worker {}", self.0.id)
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
