//! Brings one partition of a table from what it shows to the ready version.

use erpsync_core::mirror::{Load, Loading, MirroredRow, Table, TableState, VersionChange, VersionTag};
use erpsync_replica::{Changed, Changes};

use super::admission::is_permitted;
use crate::base::{Config, Digest, Error, Fault, Key, Layer, RemoteError, Result, SignedDuration};
use crate::records::{MirrorLag, PartitionRef, Version};
use crate::runtime::Slice;
use crate::workers::planning::TableMapper;
use crate::workers::target::table_definition;

/// A load is not staged if at this pace it would end within the slice, and within the longest transaction.
const ROWS_PER_SECOND: f64 = 20_000.0;
const LONGEST_TRANSACTION: SignedDuration = SignedDuration::from_secs(60);
const NEVER_STAGED_ROWS: u64 = 1000;
const BETWEEN_STAGED_COMMITS: SignedDuration = SignedDuration::from_secs(10);

pub(super) enum Failure {
    Table(RemoteError),
    Engine(Error),
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        Self::Table(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

/// A damaged file stops only its own partition.
impl From<erpsync_replica::Error> for Failure {
    fn from(error: erpsync_replica::Error) -> Self {
        RemoteError::new(Fault::Unclear, error.to_string()).into()
    }
}

pub(super) enum LoadProgress {
    Current,
    /// Holds the key that a staged load has reached.
    Unfinished(Option<Key>),
}

pub(super) struct Loader<'a> {
    pub slice: &'a Slice<'a>,
    pub config: &'a Config,
    pub place: PartitionRef<'a>,
    pub lag: &'a mut MirrorLag,
    /// How many rows it has committed, including staged ones.
    pub rows: u64,
}

struct Plan {
    step: VersionChange,
    from: Vec<Layer>,
    to: Vec<Layer>,
    /// Where a staged load goes on.
    after: Option<Key>,
}

impl Loader<'_> {
    pub(super) async fn catch_up(&mut self, table: &mut dyn Table) -> Result<LoadProgress, Failure> {
        let (partition, route) = (self.place.partition, &self.config.routes[self.place.route]);
        if route.map.is_some()
            && let Some(typo) = self.slice.runtime.known_fields(self.place).await?.typo_in(route)
        {
            return Err(RemoteError::new(Fault::Refused, typo.message).into());
        }
        if self.lag.replaces.is_some() {
            table.invalidate(partition).await?;
            (self.lag.replaces, self.lag.counts) = (None, None);
        }
        loop {
            // Read the table first, so that the version which is read next cannot be older than what it shows.
            let holding = table.states(Some(partition)).await?.remove(partition).unwrap_or_default();
            let number = self.slice.runtime.partition(self.place).await?.version;
            let Some((ready, version)) = self.version(number).await? else { return Ok(LoadProgress::Current) };
            if holding.shown == Some(ready) {
                if self.lag.counts.is_none() || table.count(partition).await? == version.rows {
                    return Ok(LoadProgress::Current);
                }
                tracing::warn!("rows were added to the table or removed from it, so it is loaded afresh");
                table.invalidate(partition).await?;
                self.lag.counts = None;
                continue;
            }
            let plan = self.plan(&holding, ready, version.layers).await?;
            let after = self.load(table, &holding, &plan).await;
            if matches!(&after, Err(Failure::Table(error)) if error.fault == Fault::Refused) {
                self.lag.refused = Some(plan.step.to.version);
            }
            let after = after?;
            match after {
                LoadProgress::Current if plan.step.to == ready && self.lag.counts.is_none() => return Ok(after),
                LoadProgress::Current => self.lag.stages = false,
                LoadProgress::Unfinished(None) => return Ok(after),
                _ if self.slice.out_of_time() || !is_permitted(self.slice, self.place.route).await? => {
                    return Ok(after);
                }
                LoadProgress::Unfinished(_) => {}
            }
        }
    }

    async fn version(&self, number: Option<u64>) -> Result<Option<(VersionTag, Version)>, Error> {
        let Some(number) = number else { return Ok(None) };
        let stored = self.slice.runtime.db.get::<Version>(&self.place.version_key(number)).await?;
        Ok(stored.map(|stored| {
            let origin = Digest::of_json(&(self.place.route, stored.record.created_at));
            let definition = table_definition(self.config, self.place.route);
            (VersionTag { version: number, origin, definition }, stored.record)
        }))
    }

    /// `None` if the version is no longer kept, or would now look different in the table.
    async fn layers_of(&self, mark: Option<VersionTag>) -> Result<Option<Vec<Layer>>, Error> {
        let found = self.version(mark.map(|mark| mark.version)).await?;
        Ok(found.filter(|(own, _)| Some(*own) == mark).map(|(_, version)| version.layers))
    }

    async fn plan(&self, holding: &TableState, ready: VersionTag, layers: Vec<Layer>) -> Result<Plan, Error> {
        // A staged load is finished first, or a long one might never end. A refused one needs the new version instead.
        if let Some(staged) = &holding.staged
            && (staged.step.to == ready || self.lag.refused != Some(staged.step.to.version))
            && let Some(to) = self.layers_of(Some(staged.step.to)).await?
            && let Some(from) = self.layers_of(staged.step.from).await?.or(staged.step.from.is_none().then(Vec::new))
        {
            return Ok(Plan { step: staged.step, from, to, after: Some(staged.after.clone()) });
        }
        let from = self.layers_of(holding.shown).await?;
        let step = VersionChange { from: holding.shown.filter(|_| from.is_some()), to: ready };
        Ok(Plan { step, from: from.unwrap_or_default(), to: layers, after: None })
    }

    fn must_stage(&self, plan: &Plan) -> bool {
        let in_time = self.slice.time_left().min(LONGEST_TRANSACTION).as_secs_f64() * ROWS_PER_SECOND;
        let is_long = Changes::effort(&plan.from, &plan.to) > NEVER_STAGED_ROWS.max(in_time as u64);
        self.lag.stages || plan.after.is_some() || is_long
    }

    /// Loads as much as fits in one transaction.
    async fn load(
        &mut self,
        table: &mut dyn Table,
        holding: &TableState,
        plan: &Plan,
    ) -> Result<LoadProgress, Failure> {
        let (runtime, stages, step) = (self.slice.runtime, self.must_stage(plan), plan.step);
        let mapper =
            TableMapper::new(self.config, self.place, runtime.declared_types(self.place, step.to.version).await?)?;
        let mut changes = Changes::open(&runtime.replica, &plan.from, &plan.to, plan.after.as_ref()).await?;
        let load =
            Load { partition: self.place.partition, holding, step, stages, types: &mapper.types, zone: &mapper.zone };
        let mut loading = table.begin(load).await?;
        let began = runtime.now();
        let mut rows = 0;
        let progress = loop {
            let part = changes.next_part().await?;
            write(loading.as_mut(), &mapper, &part.rows).await?;
            rows += part.rows.len() as u64;
            let is_due = self.slice.out_of_time() || runtime.now().duration_since(began) >= BETWEEN_STAGED_COMMITS;
            match (part.more_after, part.rows.last()) {
                (Some(after), _) if stages && is_due => {
                    loading.pause(after.clone()).await?;
                    break LoadProgress::Unfinished(Some(after));
                }
                (Some(_), _) if !stages && self.slice.out_of_time() => {
                    self.lag.stages = true;
                    return Ok(LoadProgress::Unfinished(None));
                }
                (Some(_), _) => {}
                // Moving the staged rows into the table cannot be split, so it gets a slice of its own.
                (None, Some(last)) if stages => {
                    loading.pause(last.key.clone()).await?;
                    break LoadProgress::Unfinished(None);
                }
                (None, _) => break loading.commit().await.map(|()| LoadProgress::Current)?,
            }
        };
        self.rows += rows;
        Ok(progress)
    }
}

async fn write(loading: &mut dyn Loading, mapper: &TableMapper, changed: &[Changed]) -> Result<(), RemoteError> {
    let mapped = changed.iter().map(|changed| changed.after.as_ref().map(|row| mapper.json(row)).transpose());
    let mapped = mapped.collect::<Result<Vec<_>, _>>().map_err(|cause| RemoteError::new(Fault::Refused, cause))?;
    let rows = changed.iter().zip(&mapped);
    let rows = rows.map(|(changed, json)| MirroredRow { key: changed.key.clone(), json: json.as_deref() });
    loading.write(&rows.collect::<Vec<_>>()).await
}
