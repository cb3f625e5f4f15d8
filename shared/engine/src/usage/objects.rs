//! Counts S3 requests. Deletes are free.

use std::fmt;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};

use super::Metered;

const NAMES_PER_LIST: usize = 1000;

#[async_trait]
impl ObjectStore for Metered<dyn ObjectStore> {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.meter.add(|usage| usage.object_puts += 1);
        self.inner.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.meter.add(|usage| usage.object_puts += 1);
        self.inner.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.meter.add(|usage| usage.object_puts += 1);
        self.inner.copy_opts(from, to, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.meter.add(|usage| usage.object_gets += 1);
        self.inner.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let meter = self.meter.clone();
        meter.add(|usage| usage.object_lists += 1);
        let count_further_pages = move |(index, object): (usize, _)| {
            if index > 0 && index.is_multiple_of(NAMES_PER_LIST) {
                meter.add(|usage| usage.object_lists += 1);
            }
            object
        };
        self.inner.list(prefix).enumerate().map(count_further_pages).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.meter.add(|usage| usage.object_lists += 1);
        self.inner.list_with_delimiter(prefix).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }
}

impl fmt::Display for Metered<dyn ObjectStore> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::ObjectStoreExt;
    use object_store::memory::InMemory;

    use super::*;
    use crate::usage::{Meter, Usage};

    #[tokio::test]
    async fn a_list_costs_a_request_for_each_thousand_names_and_a_delete_none() {
        let meter = Meter::default();
        let objects = meter.objects(Arc::new(InMemory::new()));
        for number in 0..1001 {
            objects.put(&number.to_string().into(), "row".into()).await.unwrap();
        }
        assert_eq!(objects.list(None).count().await, 1001);
        assert_eq!(meter.take(), Usage { object_puts: 1001, object_lists: 2, ..Usage::default() });
        objects.delete(&"0".into()).await.unwrap();
        objects.get(&"0".into()).await.unwrap_err();
        assert_eq!(objects.list(None).count().await, 1000);
        assert_eq!(meter.take(), Usage { object_gets: 1, object_lists: 1, ..Usage::default() });
    }
}
