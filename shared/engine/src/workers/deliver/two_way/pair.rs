//! What the turns of one partition know of their pair: how both systems are read, and which fields flow between them.

use std::sync::Arc;

use erpsync_core::config::{JsonPath, RowValue, Side};
use erpsync_core::connector::{Source, Target};
use erpsync_core::target_reader::TargetReader;

use crate::base::{Error, Mapping, RemoteError, Removal, Result, Timestamp};
use crate::records::{FieldUse, Flow, HERE, MappedField, PairItems, PartitionRef, THERE};
use crate::workers::planning::Planner;
use crate::workers::target::{Owners, opposite};

pub(in crate::workers::deliver) struct Pair<'a> {
    pub(super) ends: [System<'a>; 2],
    pub(super) flows: [Flow; 2],
    pub(super) winner: Option<Side>,
    /// When the last read of this route's pages began that is in the rows of these turns.
    checked_at: Option<Timestamp>,
}

/// One of the two systems. The route that reads it is `place`, and the opposite one writes to it.
pub(super) struct System<'a> {
    pub place: PartitionRef<'a>,
    pub planner: Planner<'a>,
    pub items: PairItems,
    /// Who owns each id in the other system.
    pub owners: Owners<'a>,
    pub source: Arc<dyn Source>,
    pub target: Arc<dyn Target>,
    pub reader: Arc<dyn TargetReader>,
}

impl<'a> Pair<'a> {
    /// Call it before the rows are read. A system that cannot be opened fails each entry, so that the entries show why.
    pub(in crate::workers::deliver) async fn of(own: &Planner<'a>) -> Result<Option<Result<Self, RemoteError>>> {
        let Planner { runtime, config, place, .. } = *own;
        let Some(other) = opposite(config, place) else { return Ok(None) };
        let planners = Planner::new(runtime, config, place).await?.zip(Planner::new(runtime, config, other).await?);
        let Some((here, there)) = planners else { return Ok(None) };
        let ends = match futures::future::try_join(System::open(here, other), System::open(there, place)).await {
            Ok(ends) => <[System<'a>; 2]>::from(ends),
            Err(error) => return Ok(Some(Err(error))),
        };
        // A version keeps the rows whose deletes are held, although no read has seen them in place.
        let partition = runtime.partition(place).await?;
        let checked_at = partition.checked_at.filter(|_| partition.held.is_none());
        let winner = config.conflict_winner(place.route);
        let fields = [ends[HERE].fields(&ends[THERE]).await?, ends[THERE].fields(&ends[HERE]).await?];
        let flows = Flow::both(fields, winner);
        Ok(Some(Ok(Self { ends, flows, winner, checked_at })))
    }

    /// Whether the rows come from a read that began after this time.
    pub(super) fn is_read_since(&self, written_at: Option<Timestamp>) -> bool {
        self.checked_at > written_at
    }
}

impl<'a> System<'a> {
    async fn open(planner: Planner<'a>, writer: PartitionRef<'a>) -> Result<Self, RemoteError> {
        let Planner { runtime, config, place, .. } = planner;
        let connectors = &runtime.connectors;
        Ok(Self {
            source: connectors.source(config, place.route, place.partition).await?,
            target: connectors.target(config, writer.route, writer.partition, place.partition).await?,
            reader: connectors.reader(config, writer.route, writer.partition, place.partition).await?,
            items: PairItems::new(place, planner.to.target),
            owners: Owners::new(runtime, place, planner.to.ids),
            place,
            planner,
        })
    }

    /// The fields that flow from this system to `other`, and whether they are ever updated.
    async fn fields(&self, other: &Self) -> Result<(Vec<MappedField>, bool)> {
        let Planner { runtime, route, target, .. } = self.planner;
        let mapped = match &route.map {
            Some(map) => Mapping::parse(map).map_err(Error::invalid)?.fields(),
            // A row's key, timestamp and annotations are each system's own.
            None => {
                let is_own = |name: &str| {
                    route.source.key.iter().any(|key| key == name)
                        || matches!(&route.source.changed, Some(RowValue::Field(changed)) if changed == name)
                        || name.starts_with("__")
                        || name.contains('@')
                };
                let known = runtime.known_fields(self.place).await?;
                let names =
                    known.seen.iter().chain(known.former.iter()).map(|(name, _)| name).filter(|name| !is_own(name));
                names.map(|name| (vec![name.to_owned()], vec![vec![name.to_owned()]])).collect()
            }
        };
        let field = |path: JsonPath, inputs, usage| {
            MappedField::new(path.clone(), inputs, other.reader.stored_in(&path), usage).mapped_by(route.map.as_ref())
        };
        let usage = |path: &JsonPath| match path.first().is_some_and(|name| target.create_only.contains(name)) {
            true => FieldUse::CreateOnly,
            false => FieldUse::Updated,
        };
        let mut fields =
            Vec::from_iter(mapped.into_iter().map(|(path, inputs)| field(path.clone(), inputs, usage(&path))));
        for removal in [&target.on_delete, &target.on_unreleased] {
            let Removal::Set(set) = removal else { continue };
            for name in set.keys() {
                if fields.iter().all(|field| field.path.first() != Some(name)) {
                    fields.push(field(vec![name.clone()], Vec::new(), FieldUse::OnRemoval));
                }
            }
        }
        Ok((fields, target.writes.updates()))
    }
}
