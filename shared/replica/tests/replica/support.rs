use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use erpsync_replica::{
    Compare, Compared, Folder, Layer, Merge, OnRepeat, Replica, ReplicaLimits, Row, RowBatch, RowParser, StepResult,
};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};
use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Lets a few thousand rows behave like millions.
pub(crate) const SCALED_DOWN: ReplicaLimits = ReplicaLimits {
    group_rows: 16,
    group_bytes: 4096,
    segment_bytes: 16 << 10,
    window_bytes: 4096,
    fan_in: 48,
    step_rows: 100_000,
};

pub(crate) fn row(key: impl fmt::Display, value: u32) -> Row {
    let json = serde_json::json!({"id": key.to_string(), "value": value}).to_string();
    RowParser::new(&["id".into()], &[], None).parse(&json.into()).expect("a valid row").0
}

pub(crate) fn rows(keys: impl IntoIterator<Item = u32>) -> Vec<Row> {
    keys.into_iter().map(|key| row(key, 0)).collect()
}

pub(crate) fn keep_later(_: &Row, _: &Row) -> bool {
    true
}

/// Who takes the next step after a pause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resume {
    SameProcess,
    /// Has only the state's JSON, and the objects that the state says it uses.
    NewProcess,
}

pub(crate) struct World {
    pub store: Arc<Watched>,
    pub replica: Replica,
    pub folder: Folder,
    pub pauses: usize,
    pub largest_state: usize,
}

impl World {
    pub(crate) fn new(limits: ReplicaLimits) -> Self {
        let store = Arc::new(Watched::default());
        let replica = Replica::new(store.clone()).with_limits(limits);
        Self { store, replica, folder: Folder::new("rows".into()), pauses: 0, largest_state: 0 }
    }

    pub(crate) async fn write(&self, rows: impl IntoIterator<Item = Row>) -> Layer {
        self.write_with(rows, &mut keep_later).await
    }

    pub(crate) async fn write_with(&self, rows: impl IntoIterator<Item = Row>, on_repeat: OnRepeat<'_>) -> Layer {
        let mut batch = RowBatch::default();
        rows.into_iter().for_each(|row| batch.push(row));
        self.replica.write_batch(&self.folder, &mut batch, on_repeat).await.expect("the write succeeds")
    }

    pub(crate) async fn try_read(&self, layers: &[Layer]) -> erpsync_replica::Result<Vec<Row>> {
        let mut scan = self.replica.scan(layers, None).await?;
        let mut rows = Vec::new();
        while let Some(row) = scan.next().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    pub(crate) async fn read(&self, layer: &Layer) -> Vec<Row> {
        let rows = self.try_read(std::slice::from_ref(layer)).await.expect("the scan succeeds");
        assert_eq!(layer.rows(), rows.len() as u64);
        rows
    }

    pub(crate) async fn merge(&mut self, merge: Merge, resume: Resume, on_repeat: OnRepeat<'_>) -> Layer {
        let mut merger = self.replica.merger(&self.folder, merge);
        loop {
            match merger.step(on_repeat).await.expect("the step succeeds") {
                StepResult::Done(layer) => return layer,
                StepResult::Paused(state) => {
                    let state = self.pause(&state, &state.layers_in_use(), resume).await;
                    if resume == Resume::NewProcess {
                        merger = self.replica.merger(&self.folder, state);
                    }
                }
            }
        }
    }

    pub(crate) async fn compare(&mut self, compare: Compare, resume: Resume, on_repeat: OnRepeat<'_>) -> Compared {
        let mut comparer = self.replica.comparer(&self.folder, compare);
        loop {
            match comparer.step(on_repeat).await.expect("the step succeeds") {
                StepResult::Done(compared) => return compared,
                StepResult::Paused(state) => {
                    let state = self.pause(&state, &state.layers_in_use(), resume).await;
                    if resume == Resume::NewProcess {
                        comparer = self.replica.comparer(&self.folder, state);
                    }
                }
            }
        }
    }

    async fn pause<S: Serialize + DeserializeOwned>(&mut self, state: &S, in_use: &[Layer], resume: Resume) -> S {
        let json = serde_json::to_string(state).expect("states serialize");
        self.pauses += 1;
        self.largest_state = self.largest_state.max(json.len());
        if resume == Resume::NewProcess {
            self.replica.remove_unused("rows", in_use).await.expect("the clean-up succeeds");
        }
        serde_json::from_str(&json).expect("states deserialize")
    }

    pub(crate) async fn paths(&self) -> Vec<Path> {
        self.store.list(None).map_ok(|object| object.location).try_collect().await.expect("the listing succeeds")
    }
}

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub reads: Vec<(Path, Range<u64>)>,
    pub writes: Vec<Path>,
}

impl Traffic {
    pub(crate) fn bytes_read(&self) -> u64 {
        self.reads.iter().map(|(_, range)| range.end - range.start).sum()
    }

    pub(crate) fn segments_written(&self) -> usize {
        self.writes.iter().filter(|path| path.extension() == Some("parquet")).count()
    }
}

/// An in-memory store that records its traffic, and can fail.
#[derive(Debug, Default)]
pub(crate) struct Watched {
    inner: InMemory,
    traffic: Mutex<Traffic>,
    requests_until_failure: Mutex<Option<usize>>,
}

impl Watched {
    /// What happened since the last call.
    pub(crate) fn traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock().expect("not poisoned"))
    }

    pub(crate) fn fail_once_after(&self, requests: usize) {
        *self.requests_until_failure.lock().expect("not poisoned") = Some(requests);
    }

    fn admit(&self) -> Result<()> {
        let mut left = self.requests_until_failure.lock().expect("not poisoned");
        let fails = *left == Some(0);
        *left = left.and_then(|left| left.checked_sub(1));
        if fails { Err(object_store::Error::Generic { store: "test", source: "outage".into() }) } else { Ok(()) }
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Watched {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.admit()?;
        self.traffic.lock().expect("not poisoned").writes.push(path.clone());
        self.inner.put_opts(path, payload, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.admit()?;
        let answer = self.inner.get_opts(path, options).await?;
        self.traffic.lock().expect("not poisoned").reads.push((path.clone(), answer.range.clone()));
        Ok(answer)
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
