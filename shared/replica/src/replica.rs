//! The crate's entry point: writing, scanning, looking up and deleting layers.

use std::collections::BTreeSet;
use std::sync::Arc;

use erpsync_core::Key;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use object_store::path::Path;

use crate::cursor::LayerCursor;
use crate::objects::Objects;
use crate::output::{Output, Written};
use crate::row::bytes_of;
use crate::segment::Access;
use crate::union::Union;
use crate::{Compare, Comparer, Folder, Layer, Merge, Merger, OnRepeat, ReplicaLimits, Result, Row, RowBatch};

/// Reads and writes layers in an object store. Lists of layers are always oldest first.
#[derive(Clone)]
pub struct Replica {
    store: Arc<dyn ObjectStore>,
    limits: ReplicaLimits,
}

impl Replica {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, limits: ReplicaLimits::default() }
    }

    pub fn with_limits(self, limits: ReplicaLimits) -> Self {
        Self { limits, ..self }
    }

    /// Sorts a batch and writes it as one layer, or nothing if it is empty. The batch keeps its memory.
    pub async fn write_batch(&self, folder: &Folder, batch: &mut RowBatch, on_repeat: OnRepeat<'_>) -> Result<Layer> {
        batch.sort(on_repeat);
        let mut output = Output::new(&self.objects(), folder, Written::default());
        for index in 0..batch.len() {
            output.push(batch.row(index)).await?;
        }
        batch.clear();
        output.finish().await
    }

    /// Starts at the first key past `after`, without reading what comes before it.
    pub async fn scan(&self, layers: &[Layer], after: Option<&Key>) -> Result<Scan> {
        let mut scan = Scan { objects: self.objects(), layers: layers.to_vec(), after: after.cloned(), rows: None };
        scan.rows = Some(scan.open().await?);
        Ok(scan)
    }

    /// The live row for each key, in the order asked. No part of a file is fetched twice.
    pub async fn find(&self, layers: &[Layer], keys: &[Key]) -> Result<Vec<Option<Row>>> {
        Ok(self.find_within(layers, keys, usize::MAX).await?.unwrap_or_default())
    }

    /// `None` if the rows have more than `bytes`.
    pub async fn find_within(
        &self,
        layers: &[Layer],
        keys: &[Key],
        mut bytes: usize,
    ) -> Result<Option<Vec<Option<Row>>>> {
        let objects = self.objects();
        let mut found = vec![None; keys.len()];
        let mut wanted: Vec<usize> = (0..keys.len()).collect();
        wanted.sort_by_key(|&index| &keys[index]);
        for layer in layers.iter().rev() {
            if wanted.is_empty() {
                break;
            }
            let mut cursor = LayerCursor::open(&objects, layer, Access::Seeking).await?;
            for index in std::mem::take(&mut wanted) {
                let key = bytes_of(&keys[index]);
                cursor.seek(key).await?;
                if cursor.key() != Some(key) {
                    wanted.push(index);
                } else if cursor.live_hash().await?.is_some() {
                    let row = cursor.row().await?.to_row();
                    let Some(left) = bytes.checked_sub(row.json.len()) else { return Ok(None) };
                    (found[index], bytes) = (Some(row), left);
                }
            }
        }
        Ok(Some(found))
    }

    pub fn merger(&self, folder: &Folder, merge: Merge) -> Merger {
        Merger::new(self.objects(), folder.clone(), merge)
    }

    pub fn comparer(&self, folder: &Folder, compare: Compare) -> Comparer {
        Comparer::new(self.objects(), folder.clone(), compare)
    }

    /// Deletes every object in the folder `prefix`, at any depth, that `keep` does not refer to.
    ///
    /// Nothing is deleted if the index of a kept layer cannot be read. It is safe to repeat.
    pub async fn remove_unused(&self, prefix: &str, keep: &[Layer]) -> Result<()> {
        let listed = self.store.list(Some(&Path::from(prefix))).map_ok(|object| object.location).try_collect().await?;
        self.remove_unused_among(listed, keep).await
    }

    /// The same for the objects that `folder` has named. It needs no listing, which S3 bills like a write.
    pub async fn remove_unused_of(&self, folder: &Folder, keep: &[Layer]) -> Result<()> {
        self.remove_unused_among(folder.paths_so_far(), keep).await
    }

    async fn remove_unused_among(&self, mut unused: BTreeSet<Path>, keep: &[Layer]) -> Result<()> {
        if !unused.is_empty() {
            let used = self.paths_of(keep).await?;
            unused.retain(|path| !used.contains(path.as_ref()));
        }
        self.remove(Vec::from_iter(unused)).await
    }

    /// A path that is already gone is not an error.
    pub async fn remove(&self, paths: Vec<Path>) -> Result<()> {
        let mut outcomes = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The segments and indexes that the layers refer to.
    pub async fn paths_of(&self, layers: &[Layer]) -> Result<BTreeSet<String>> {
        let objects = self.objects();
        let mut paths = BTreeSet::new();
        for layer in layers {
            // Versions share most of their layers; one reading of an index is enough.
            if layer.index_path().is_none_or(|index| paths.insert(index.to_owned())) {
                paths.extend(layer.pieces(&objects).await?.into_iter().map(|piece| piece.segment.path));
            }
        }
        Ok(paths)
    }

    fn objects(&self) -> Objects {
        Objects::new(self.store.clone(), self.limits)
    }
}

/// The newest row for each key, in key order, tombstones included.
pub struct Scan {
    objects: Objects,
    layers: Vec<Layer>,
    after: Option<Key>,
    rows: Option<Union>,
}

impl Scan {
    /// A call that failed or was dropped loses no row.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        let mut rows = match self.rows.take() {
            Some(rows) => rows,
            None => Box::pin(self.open()).await?,
        };
        let mut row = None;
        if rows.key().is_some() {
            let next = rows.newest().await?.row().await?.to_row();
            rows.advance().await?;
            self.after = Some(next.key());
            row = Some(next);
        }
        self.rows = Some(rows);
        Ok(row)
    }

    async fn open(&self) -> Result<Union> {
        let mut rows = Union::open(&self.objects, &self.layers, self.after.as_ref(), Access::Seeking).await?;
        if self.after.as_ref().is_some_and(|after| rows.key() == Some(bytes_of(after))) {
            rows.newest().await?;
            rows.advance().await?;
        }
        Ok(rows)
    }
}
