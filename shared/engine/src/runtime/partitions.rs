//! Reads a partition's state, known fields and versions, and what its unfinished read has done and still needs.

use super::{Runtime, get_adjacent};
use crate::base::{DeserializeOwned, Digest, Error, FieldTypes, ItemKey, Key, Layer, Range, Result, Row, Stored};
use crate::records::{
    Checkpoint, KnownFields, Link, Partition, PartitionRef, Phase, Queueing, ReadResult, Report, Version,
    checkpoint_key,
};

impl Runtime {
    /// Reads one record for each partition, and uses the default where there is none.
    pub(crate) async fn per_partition<'a, T: DeserializeOwned + Default>(
        &self,
        places: &[PartitionRef<'a>],
        item_key: impl Fn(PartitionRef<'a>) -> ItemKey,
    ) -> Result<Vec<T>> {
        let keys: Vec<ItemKey> = places.iter().copied().map(item_key).collect();
        Ok(get_adjacent(&self.db, &keys).await?.into_iter().map(Option::unwrap_or_default).collect())
    }

    pub(crate) async fn partition(&self, place: PartitionRef<'_>) -> Result<Partition> {
        Ok(self.db.get(&place.state_key()).await?.map(|stored| stored.record).unwrap_or_default())
    }

    pub(crate) async fn ready_layers(&self, place: PartitionRef<'_>) -> Result<Vec<Layer>> {
        self.latest_layers(place, self.partition(place).await?.version).await
    }

    /// The layers of a version that was ready just now, or of the ready one if clean-up has removed that since.
    pub(crate) async fn latest_layers(&self, place: PartitionRef<'_>, mut version: Option<u64>) -> Result<Vec<Layer>> {
        while let Some(number) = version {
            if let Some(stored) = self.db.get_referenced::<Version>(&place.version_key(number)).await? {
                return Ok(stored.record.layers);
            }
            version = self.partition(place).await?.version;
            if version == Some(number) {
                return Err(Error::missing_version(place, number));
            }
        }
        Ok(Vec::new())
    }

    /// The layers of a version, or none. Only for the partition's own read, whose versions clean-up leaves alone.
    pub(crate) async fn layers(&self, place: PartitionRef<'_>, version: Option<u64>) -> Result<Vec<Layer>> {
        let Some(number) = version else { return Ok(Vec::new()) };
        let stored = self.db.get::<Version>(&place.version_key(number)).await?;
        Ok(stored.ok_or_else(|| Error::missing_version(place, number))?.record.layers)
    }

    pub(crate) async fn known_fields(&self, place: PartitionRef<'_>) -> Result<KnownFields> {
        Ok(self.db.record(&place.fields_key()).await?.unwrap_or_default())
    }

    /// The types that the source's metadata gave the fields of a version. Empty if it gave none.
    pub(crate) async fn declared_types(&self, place: PartitionRef<'_>, version: u64) -> Result<FieldTypes> {
        let ItemKey { collection, name } = place.declared_key(version.saturating_add(1));
        let range = Range { collection, after: Some(name), descending: true, limit: 1, ..Range::default() };
        Ok(self.db.range::<FieldTypes>(&range).await?.pop().map(|stored| stored.record).unwrap_or_default())
    }

    pub(crate) async fn needs_of_read(&self, place: PartitionRef<'_>) -> Result<ReadNeeds> {
        let stored = self.db.get::<Checkpoint>(&checkpoint_key(&place.read_job())).await?;
        let Some(Phase::Queueing { changes, steps }) = stored.map(|stored| stored.record.phase) else {
            return Ok(ReadNeeds::default());
        };
        let held_before = steps.into_iter().find_map(|step| match step {
            Queueing::Drift(drifting) => drifting.held_before,
            _ => None,
        });
        Ok(ReadNeeds { version_before: !changes.is_empty(), held_before })
    }

    /// Whether the commit that publishes a version is visible in the partition's state, but not yet in the checkpoint.
    pub(crate) async fn is_half_published(&self, place: PartitionRef<'_>) -> Result<bool> {
        let Some(state) = self.db.get(&place.state_key()).await? else { return Ok(false) };
        let checkpoint = self.db.get(&checkpoint_key(&place.read_job())).await?;
        Ok(checkpoint.is_some_and(|checkpoint| is_torn(&state, &checkpoint)))
    }

    /// Adds to `result` the lasting effects of a read that had not ended a moment ago.
    pub(crate) async fn add_done_so_far(
        &self,
        place: PartitionRef<'_>,
        sequence: u64,
        result: &mut ReadResult,
    ) -> Result<()> {
        let checkpoint = self.db.record::<Checkpoint>(&checkpoint_key(&place.read_job())).await?;
        match checkpoint.filter(|it| it.sequence == sequence) {
            Some(progress) => {
                result.drained = progress.drained;
                if matches!(progress.phase, Phase::Queueing { .. } | Phase::Cleaning { error: None }) {
                    (result.counts, result.queued) = (progress.counts, progress.queued);
                }
            }
            None => {
                if let Some(ended) = self.db.record(&place.result_key(sequence)).await? {
                    *result = ended;
                }
            }
        }
        Ok(())
    }

    /// The report that has served this request to the verify job, if there is one and it is still kept.
    pub(crate) async fn report(&self, place: PartitionRef<'_>, sequence: u64) -> Result<Option<Report>> {
        let ItemKey { collection, name } = Report::item_key(place, sequence.saturating_sub(1));
        let first = self.db.range::<Report>(&Range { after: Some(name), ..Range::first(collection, 1) }).await?.pop();
        Ok(first.map(|stored| stored.record).filter(|report| report.first_sequence <= sequence))
    }

    pub(crate) async fn ready_rows(&self, place: PartitionRef<'_>, keys: &[Key]) -> Result<Vec<Option<Row>>> {
        Ok(self.replica.find(&self.ready_layers(place).await?, keys).await?)
    }

    /// A blank link stands for each record that has none. `target` names the set of links.
    pub(crate) async fn links(&self, place: PartitionRef<'_>, target: Digest, keys: &[Key]) -> Result<Vec<Link>> {
        let keys = Vec::from_iter(keys.iter().map(|key| Link::item_key(place, target, key)));
        let links = self.db.get_many::<Link>(&keys).await?.into_iter();
        Ok(links.map(|link| link.map(|link| link.record).unwrap_or_default()).collect())
    }
}

/// What an unfinished read needs clean-up to keep, besides its own files, the ready version and the held deletes.
#[derive(Default)]
pub(crate) struct ReadNeeds {
    /// The version before the ready one, which the read has published and still compares.
    pub version_before: bool,
    /// The held deletes that it has replaced.
    pub held_before: Option<Layer>,
}

/// Whether a restore kept only one of the two, which are written together. Only an unpublished state has an attempt.
pub(crate) fn is_torn(state: &Stored<Partition>, checkpoint: &Stored<Checkpoint>) -> bool {
    let phase = &checkpoint.record.phase;
    state.revision != checkpoint.revision
        && !matches!(phase, Phase::Cleaning { error: Some(_) })
        && phase.can_be_abandoned() != state.record.attempt.is_some()
}
