//! Removes files in two steps. Those that nothing refers to are listed as unused; once the grace period has
//! passed, and still nothing does, they are deleted. Whoever had begun to read them has ended by then.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use super::removal::{Halt, check_time, removal, whole};
use crate::base::{Deserialize, DeserializeOwned, ItemKey, Range, Result, Serialize, StoreError, Timestamp, Write};
use crate::records::{Content, DeadLetter, IngestBatch, IngestRecord, PartitionRef, StorageFolder, Version};
use crate::runtime::{Runtime, Slice, round_up};

/// The most that one request to S3 deletes.
const PATHS_PER_ITEM: usize = 1000;
const VERSIONS_LOOKED_AT: usize = 100;
const RECORDS_PER_READ: usize = 50;
/// A scan of an inbox cannot be resumed, so it must end well within a worker's invocation.
const LONGEST_LOOK: Duration = Duration::from_secs(120);

impl Unused {
    fn of_folder(folder: StorageFolder<'_>) -> Range {
        let (route, partition) = match folder {
            StorageFolder::Segments(place) => (place.route, place.partition),
            StorageFolder::Ingested(route) => (route, ""),
        };
        Range { prefix: format!("{partition}\t"), limit: 1, ..Unused::of_route(route) }
    }

    pub(super) fn of_route(route: &str) -> Range {
        Range { limit: RECORDS_PER_READ, ..whole(format!("unused#{route}")) }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Unused {
    delete_at: Timestamp,
    paths: Vec<String>,
}

/// The files of one folder that are known to be needed.
struct Needed {
    folder: String,
    paths: BTreeSet<String>,
    /// For segments: `paths` covers only the files of reads up to this sequence number.
    last_sequence: Option<u64>,
}

fn sequence_of(folder: &str, path: &str) -> Option<u64> {
    path.strip_prefix(folder)?.split('/').nth(1)?.parse().ok()
}

impl Needed {
    fn lacks(&self, path: &str) -> bool {
        let is_covered = |last| sequence_of(&self.folder, path).is_some_and(|sequence| sequence <= last);
        path.starts_with(&self.folder) && self.last_sequence.is_none_or(is_covered) && !self.paths.contains(path)
    }

    /// A version has only files of the version before it, and of its own read. So the oldest versions cover all files
    /// up to theirs, and the newer ones need not be read.
    async fn segments(runtime: &Runtime, place: PartitionRef<'_>) -> Result<Self> {
        // The order matters: what a read moves from one record to another meanwhile is then seen in one of them.
        let served = runtime.job(&place.read_job()).await?.served;
        let mut layers = runtime.partition(place).await?.held_layers();
        layers.extend(runtime.needs_of_read(place).await?.held_before);
        let oldest = Range { limit: VERSIONS_LOOKED_AT, ..whole(place.version_key(0).collection) };
        let versions = runtime.db.range::<Version>(&oldest).await?;
        let (folder, are_all) = (StorageFolder::Segments(place).path(), versions.len() < VERSIONS_LOOKED_AT);
        let of_versions: Vec<_> = versions.into_iter().flat_map(|stored| stored.record.layers).collect();
        let mut paths = runtime.replica.paths_of(&of_versions).await?;
        let newest = paths.iter().filter_map(|path| sequence_of(&folder, path)).max().unwrap_or(0);
        paths.extend(runtime.replica.paths_of(&layers).await?);
        Ok(Self { folder, paths, last_sequence: Some(if are_all { served } else { served.min(newest) }) })
    }

    async fn ingested(runtime: &Runtime, route: &str) -> Result<Self> {
        let (mut paths, deadline) = (BTreeSet::new(), runtime.now() + LONGEST_LOOK);
        let mut note = |content| paths.extend(if let Content::File(path) = content { Some(path) } else { None });
        each(runtime, IngestBatch::of_route(route, RECORDS_PER_READ), deadline, |batch: IngestBatch| {
            for record in batch.records {
                if let IngestRecord::Row(content) | IngestRecord::Delete(content) = record {
                    note(content);
                }
            }
        })
        .await?;
        // Parked ones are read twice, since an operator can skip or retry one meanwhile.
        for range in [DeadLetter::range, DeadLetter::skipped_range, DeadLetter::range] {
            let range = range(route, None, None, RECORDS_PER_READ);
            each(runtime, range, deadline, |it: DeadLetter| it.content.into_iter().for_each(&mut note)).await?;
        }
        Ok(Self { folder: StorageFolder::Ingested(route).path(), paths, last_sequence: None })
    }
}

async fn each<T: DeserializeOwned>(
    runtime: &Runtime,
    mut range: Range,
    deadline: Timestamp,
    mut take: impl FnMut(T),
) -> Result<()> {
    while runtime.now() < deadline {
        let page = runtime.db.range::<T>(&range).await?;
        range.after = page.get(range.limit - 1).map(|last| last.key.name.clone());
        page.into_iter().for_each(|stored| take(stored.record));
        if range.after.is_none() {
            return Ok(());
        }
    }
    Err(StoreError::Refused(format!("`{}` is too long to look through; work it off first", range.collection)).into())
}

/// Deletes the folder's files that were listed as unused, and lists the next. Returns when to sweep it again.
pub(super) async fn sweep(slice: &Slice<'_>, folder: StorageFolder<'_>) -> Result<Option<Timestamp>, Halt> {
    let (runtime, mut needed) = (slice.runtime, None);
    let needed = loop {
        let waiting = runtime.db.range::<Unused>(&Unused::of_folder(folder)).await?.pop();
        if let Some(waiting) = waiting.as_ref().filter(|waiting| waiting.record.delete_at > runtime.now()) {
            return Ok(Some(waiting.record.delete_at));
        }
        let known = match (needed.take(), folder) {
            (Some(known), _) => known,
            (None, StorageFolder::Segments(place)) => Needed::segments(runtime, place).await?,
            (None, StorageFolder::Ingested(route)) => Needed::ingested(runtime, route).await?,
        };
        let Some(waiting) = waiting else { break known };
        let paths = waiting.record.paths.iter().filter(|path| known.lacks(path));
        runtime.replica.remove(paths.filter_map(|path| Path::parse(path).ok()).collect()).await?;
        slice.commit(vec![removal(&waiting)]).await?;
        check_time(slice)?;
        needed = Some(known);
    };
    let listed = runtime.objects.list(Some(&Path::from(needed.folder.as_str()))).map_ok(|it| it.location.to_string());
    let mut unused =
        listed.try_filter(|path| std::future::ready(needed.lacks(path))).chunks(PATHS_PER_ITEM).enumerate();
    let delete_at = round_up(runtime.now() + runtime.periods.grace, Duration::from_secs(1));
    // Nothing signals when an ingest batch or a dead letter releases its file, so the folder is swept again.
    let mut again_at = (needed.last_sequence.is_none() && !needed.paths.is_empty()).then(|| runtime.next_long_round());
    while let Some((number, paths)) = unused.next().await {
        let paths = paths.into_iter().collect::<Result<_, _>>().map_err(erpsync_replica::Error::from)?;
        let Range { collection, prefix, .. } = Unused::of_folder(folder);
        let key = ItemKey::new(collection, format!("{prefix}{number:06}"));
        slice.commit(vec![Write::overwrite(key, &Unused { delete_at, paths })]).await?;
        again_at = Some(delete_at);
        if slice.out_of_time() {
            break;
        }
    }
    Ok(again_at)
}

/// Deletes all of a folder's files without a grace period, and adds their number to `count`.
pub(super) async fn empty(slice: &Slice<'_>, folder: StorageFolder<'_>, count: &mut u64) -> Result<(), Halt> {
    loop {
        let listed = slice.runtime.objects.list(Some(&Path::from(folder.path()))).map_ok(|object| object.location);
        let paths: Vec<Path> = listed.take(PATHS_PER_ITEM).try_collect().await.map_err(erpsync_replica::Error::from)?;
        if paths.is_empty() {
            return Ok(());
        }
        // Checks the lease: a worker that was replaced long ago may have listed the files of a new route of this name.
        slice.commit(Vec::new()).await?;
        *count += paths.len() as u64;
        slice.runtime.replica.remove(paths).await?;
        check_time(slice)?;
    }
}
