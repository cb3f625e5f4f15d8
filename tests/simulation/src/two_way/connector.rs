//! One of the two systems as a worker reaches it: as a source, a target and a reader.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::Key;
use erpsync_core::connector::{
    Fault as Kind, Operation, Outgoing, Page, RefusalReason, RemoteError, Source, Target, TargetCapabilities,
    TargetRecord,
};
use erpsync_core::job::JobId;
use erpsync_core::source_time::Position;
use erpsync_core::target_reader::{HeldRecord, TargetReader};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::plan::{ROUTES, SystemPlan};
use super::systems::{Record, Sent, Systems, reference};
use crate::faults::{Fault, Process};
use crate::promises::Promise;
use crate::world::{World, lock};

const PAGE_SIZE: usize = 4;
pub(super) const ONE_TURN: Duration = Duration::from_secs(5);
const LATEST_LANDING: Duration = Duration::from_secs(100);

#[derive(Clone)]
pub(crate) struct PairConnector {
    process: Process,
    side: usize,
    plan: SystemPlan,
}

/// A write on its way.
struct Request {
    side: usize,
    operation: Operation,
    id: Option<u64>,
    payload: Value,
    etag: Option<String>,
    sent: Sent,
}

fn number(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

impl PairConnector {
    /// The system that the route reads, or with `is_target` the one that it writes. `None` if the plan has no pair.
    pub(crate) fn of(process: &Process, route: &str, is_target: bool) -> Option<Arc<Self>> {
        let side = ROUTES.iter().position(|name| *name == route)? ^ usize::from(is_target);
        Some(Arc::new(Self { process: process.clone(), side, plan: process.world.plan.pair?.systems[side] }))
    }

    async fn read<T>(&self, read: impl FnOnce(&mut Systems) -> T) -> Result<T, RemoteError> {
        let world = &self.process.world;
        self.process.network_delay(world.plan.longest_request, Some(Fault::DeathBeforeRequest)).await;
        if self.process.injects(Fault::SourceError) {
            return Err(RemoteError::new(Kind::Unclear, "500"));
        }
        let answer = read(&mut lock(&world.pair));
        self.process.network_delay(world.plan.longest_request, None).await;
        Ok(answer)
    }

    fn shown(&self, systems: &mut Systems, id: u64) -> Option<HeldRecord> {
        let Record { mut row, changed_at, revision, .. } = systems.records[self.side].get(&id)?.clone();
        // A worker's list can also be read for another record's turn, so the first of those close together counts.
        let (now, seen) = (self.process.world.now(), (self.process.id, self.side, id));
        if systems.seen.get(&seen).is_none_or(|(_, at)| *at + ONE_TURN < now) {
            systems.seen.insert(seen, (systems.changes, now));
        }
        if matches!(self.process.job(), Some(JobId::Deliver(_))) {
            systems.unread.remove(&(self.side, id));
        }
        if self.plan.has_timestamps {
            row["changed"] = changed_at.to_string().into();
        }
        Some(HeldRecord { row: row.to_string().into(), etag: self.plan.has_etags.then(|| revision.to_string()) })
    }

    async fn one(&self, id: Option<u64>) -> Result<Option<HeldRecord>, RemoteError> {
        self.read(|systems| {
            systems.requests += 1;
            systems.seen.remove(&(self.process.id, self.side, id?));
            let held = self.shown(systems, id?);
            self.process.log(format_args!("looks at {} {id:?}: {held:?}", self.side));
            held
        })
        .await
    }

    async fn send(
        &self,
        operation: Operation,
        record: Outgoing<'_>,
        etag: Option<&str>,
    ) -> Result<TargetRecord, RemoteError> {
        let (process, world, side) = (&self.process, &self.process.world, self.side);
        let id =
            if operation == Operation::Upsert { record.key.as_str().parse().ok() } else { record.id.and_then(number) };
        let seen = id
            .and_then(|id| lock(&world.pair).seen.get(&(process.id, side, id)).map(|(changes, _)| *changes))
            .unwrap_or(0);
        let (payload, etag, sent) = (
            record.payload.clone(),
            etag.map(str::to_owned),
            Sent { seen, is_late: false, creates: matches!(operation, Operation::Upsert | Operation::Create) },
        );
        let request = Request { side, operation, id, payload, etag, sent };
        let unanswered = || RemoteError { may_have_applied: true, ..RemoteError::new(Kind::Unclear, "no answer came") };
        process.network_delay(world.plan.longest_request, Some(Fault::DeathBeforeRequest)).await;
        if process.injects(Fault::RequestLost) {
            return Err(unanswered());
        } else if process.injects(Fault::RequestLandsLate) {
            let (world, delay) = (world.clone(), world.up_to(LATEST_LANDING));
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                Request { sent: Sent { is_late: true, ..sent }, ..request }.apply(&world)
            });
            return Err(unanswered());
        }
        let answer = request.apply(world);
        process.network_delay(world.plan.longest_request, Some(Fault::DeathAfterRequest)).await;
        if process.injects(Fault::ReplyLost) { Err(unanswered()) } else { answer }
    }
}

impl Request {
    fn apply(self, world: &World) -> Result<TargetRecord, RemoteError> {
        let (mut systems, Self { side, operation, payload, .. }) = (lock(&world.pair), &self);
        systems.requests += 1;
        let id = self.id.filter(|_| *operation != Operation::Create).unwrap_or(systems.next_id());
        let held = systems.records[*side].get(&id);
        world.log(format_args!("system {side} gets {operation:?} {id} {payload} if {:?}, and has {held:?}", self.etag));
        match held {
            None if matches!(operation, Operation::Update | Operation::Delete) => {
                return Err(RemoteError::new(Kind::NotFound, "404"));
            }
            Some(held) if self.etag.as_ref().is_some_and(|etag| *etag != held.revision.to_string()) => {
                return Err(RemoteError {
                    refusal: Some(RefusalReason::Changed),
                    ..RemoteError::new(Kind::Refused, "412")
                });
            }
            _ => {}
        }
        let (plan, payload) = (
            world.plan.pair.expect("only a pair has these systems"),
            Some(payload).filter(|_| *operation != Operation::Delete),
        );
        if let Err(how) = systems.write(plan, (*side, id), payload, self.sent, world.now()) {
            world.breaks(Promise::TwoWay, how);
        }
        Ok(TargetRecord { id: Some(id.into()), ..TargetRecord::default() })
    }
}

#[async_trait]
impl Source for PairConnector {
    fn reads_changes(&self) -> bool {
        self.plan.has_timestamps
    }

    fn keys_per_read(&self) -> usize {
        self.plan.reads_by_key.into()
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page, RemoteError> {
        let since = since.and_then(|since| since.since(&TimeZone::UTC).as_str()?.parse::<Timestamp>().ok());
        self.read(|systems| {
            let later = systems.records[self.side].range(cursor.and_then(number).map_or(0, |id| id + 1)..);
            let ids =
                Vec::from_iter(later.filter(|(_, it)| Some(it.changed_at) >= since).map(|(id, _)| *id).take(PAGE_SIZE));
            let rows = ids.iter().filter_map(|id| Some(self.shown(systems, *id)?.row)).collect();
            Page {
                rows,
                next: ids.get(PAGE_SIZE - 1).map(|&id| id.into()),
                request: "GET /customers".into(),
                ..Page::default()
            }
        })
        .await
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, RemoteError> {
        Ok(vec![self.one(keys[0].as_str().parse().ok()).await?.map(|held| held.row)])
    }
}

#[async_trait]
impl Target for PairConnector {
    fn capabilities(&self) -> TargetCapabilities {
        let SystemPlan { upserts, finds, .. } = self.plan;
        TargetCapabilities { upserts, finds, updates: !upserts, deletes: true, concurrency: 2 }
    }

    fn takes_partial_updates(&self) -> bool {
        self.plan.takes_partial_updates
    }

    fn own_id(&self, key: &Key, _: &Value) -> Result<Option<Value>, RemoteError> {
        Ok(self.plan.upserts.then(|| key.as_str().into()))
    }

    fn recall(&self, payload: &Value) -> Value {
        let fields = payload.as_object().into_iter().flatten();
        fields.filter(|(name, _)| name.eq_ignore_ascii_case("ref")).map(|(name, value)| (name, value.clone())).collect()
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>, RemoteError> {
        let found = self.read(|systems| {
            systems.requests += 1;
            systems.find(self.side, &reference(self.side, record.payload)).map(|(id, _)| id)
        });
        Ok(Vec::from_iter(found.await?.map(|id| TargetRecord { id: Some(id.into()), ..TargetRecord::default() })))
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord, RemoteError> {
        self.send(operation, record, None).await
    }

    async fn write_if_unchanged(
        &self,
        operation: Operation,
        record: Outgoing<'_>,
        etag: &str,
    ) -> Result<TargetRecord, RemoteError> {
        self.send(operation, record, Some(etag)).await
    }
}

#[async_trait]
impl TargetReader for PairConnector {
    fn listing(&self) -> Option<Arc<dyn Source>> {
        Some(Arc::new(self.clone()))
    }

    fn gets(&self) -> bool {
        self.plan.answers_at_id
    }

    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>, RemoteError> {
        self.one(record.id.and_then(number).filter(|_| self.plan.answers_at_id)).await
    }

    fn id_of(&self, row: &Value) -> Result<Value, String> {
        row.get("id").cloned().ok_or_else(|| "it has no `id`".into())
    }

    fn as_payload(&self, row: &Value, _: &Value) -> Result<Value, String> {
        Ok(row.clone())
    }
}
