//! A target that keeps the contract of [`Target`], and no more than that.

use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_core::connector::{
    Fault as Remote, Operation, Outgoing, RemoteError, RemoteReply, Target, TargetCapabilities, TargetRecord,
};
use serde_json::{Value, json};

use super::{Fault, Process};
use crate::plan::{PartitionRef, SHOP_URL, TargetPlan};
use crate::promises::{idempotent, manual, precision};
use crate::world::{CRASHES_SHOP, Collection, Outage, REFUSED_BY_SHOP, World};

/// The time from one outage to the next of 404s. An API that is up only amid one batch of writes, and down for the
/// reads on either side, looks like one that cannot be read.
const SHORTEST_RECOVERY: Duration = Duration::from_secs(120);
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);
const LATEST_LANDING: Duration = Duration::from_secs(140);

/// How the errors of an outage begin. The time at which it ends follows.
pub(crate) const UNREACHABLE: &str = "the shop cannot be reached";
pub(crate) const NOT_FOUND: &str = "a proxy answers 404 to everything";
pub(crate) const SERVER_ERRORS: &str = "the shop answers 500 to everything";

pub(crate) fn is_poison(name: &Value) -> bool {
    name == REFUSED_BY_SHOP || name == CRASHES_SHOP
}

pub(super) struct ShopTarget {
    process: Process,
    place: PartitionRef,
    plan: TargetPlan,
    /// These two follow the configuration that it was opened with, which may no longer be the active one.
    collection: Collection,
    id_template: String,
}

fn unclear(message: impl Into<String>) -> RemoteError {
    RemoteError { may_have_applied: true, ..RemoteError::new(Remote::Unclear, message) }
}

impl ShopTarget {
    pub(super) fn new(process: Process, config: &Config, place: PartitionRef) -> Self {
        let world = &process.world;
        let plan = world.plan.route(place).target.expect("only routes with a target deliver");
        let address = config.connections["shop"].url.strip_prefix(SHOP_URL).and_then(|rest| rest.split('/').next());
        let shop = world.setup().shop_at(address.and_then(|number| number.parse().ok()).expect("a planned address"));
        let collection = Collection { shop, ..world.collection(place) };
        let id = config.routes[place.route].target.as_ref().and_then(|target| target.id.clone());
        Self { process, place, plan, collection, id_template: id.unwrap_or_else(|| "${key}".into()) }
    }

    async fn request<T>(&self, answer: impl FnOnce() -> Result<T, RemoteError>) -> Result<T, RemoteError> {
        let world = &self.process.world;
        self.process.network_delay(world.plan.longest_request / 2, Some(Fault::DeathBeforeRequest)).await;
        world.shop().requests += 1;
        let answer = outage(world).map_or_else(answer, Err);
        if let Err(error) = &answer {
            self.process.log(format_args!("shop {} answers: {error}", self.place));
        }
        self.process.network_delay(world.plan.longest_request / 2, Some(Fault::DeathAfterRequest)).await;
        answer
    }

    fn answer_write(&self, operation: Operation, record: Outgoing<'_>) -> Result<Option<Value>, RemoteError> {
        let (world, place, collection) = (self.process.world.clone(), self.place, self.collection);
        let (id, payload) = (record.id.and_then(Value::as_str).unwrap_or_default().to_owned(), record.payload.clone());
        self.process.log(format_args!("{operation:?} {place} {id:?} {payload}"));
        world.shop().last_writer = Some(place);
        world.is_written.notify_waiters();
        if world.injects(Fault::EditInFlight) {
            crate::driver::edit_row(&world, place, record.key);
        }
        if !world.shop().fixed && is_poison(&payload["name"]) {
            let refused = payload["name"] == REFUSED_BY_SHOP;
            return Err(if refused {
                RemoteError::new(Remote::Refused, REFUSED_BY_SHOP)
            } else {
                unclear(CRASHES_SHOP)
            });
        }
        if world.injects(Fault::RequestLost) {
            return Err(unclear("no answer came"));
        }
        if world.injects(Fault::RequestLandsLate) {
            tokio::spawn(async move {
                tokio::time::sleep(world.up_to(LATEST_LANDING)).await;
                world.log(format_args!("lands late: {operation:?} {place} {id:?} {payload}"));
                land(&world, place, collection, operation, &id, &payload);
            });
            return Err(unclear("no answer came"));
        }
        let id = land(&world, place, collection, operation, &id, &payload);
        if world.injects(Fault::ReplyLost) {
            return Err(unclear("no answer came"));
        }
        let id = id.ok_or_else(|| RemoteError::new(Remote::NotFound, "there is no such record"))?;
        Ok((operation == Operation::Create).then(|| id.into()))
    }
}

fn land(
    world: &World,
    place: PartitionRef,
    to: Collection,
    operation: Operation,
    id: &str,
    payload: &Value,
) -> Option<String> {
    if operation != Operation::Delete {
        precision::check_payload(world, place, payload);
    }
    if operation == Operation::Create {
        idempotent::before_create(world, place, to, payload);
    }
    world.shop().write(to, operation, id, payload)
}

fn outage(world: &World) -> Option<RemoteError> {
    let ongoing = world.shop().outage.filter(|(_, until)| world.now() < *until);
    let (outage, until) = ongoing.or_else(|| {
        let kinds = [
            (Fault::TargetUnreachable, Outage::Unreachable),
            (Fault::TargetServerErrors, Outage::ServerErrors),
            (Fault::TargetThrottles, Outage::Throttling),
            (Fault::ErrorsInside200, Outage::ErrorsInside200),
            (Fault::TargetNotFound, Outage::NotFound),
        ];
        let has_just_recovered = world.shop().outage.is_some_and(|(_, until)| world.now() < until + SHORTEST_RECOVERY);
        let mut possible = kinds.into_iter().filter(|(_, outage)| !has_just_recovered || *outage != Outage::NotFound);
        let (_, outage) = possible.find(|(fault, _)| world.injects(*fault))?;
        Some((outage, world.now() + world.up_to(LONGEST_OUTAGE)))
    })?;
    world.shop().outage = Some((outage, until));
    Some(match outage {
        Outage::Unreachable => RemoteError::new(Remote::Unreachable, format!("{UNREACHABLE} until {until}")),
        Outage::ServerErrors => unclear(format!("{SERVER_ERRORS} until {until}")),
        Outage::Throttling => RemoteError::new(Remote::Throttled { until }, format!("{UNREACHABLE}: 429")),
        Outage::NotFound => RemoteError::new(Remote::NotFound, format!("{NOT_FOUND} until {until}")),
        Outage::ErrorsInside200 => {
            RemoteError::new(Remote::Refused, format!("the shop refuses everything until {until}"))
        }
    })
}

#[async_trait]
impl Target for ShopTarget {
    fn capabilities(&self) -> TargetCapabilities {
        let TargetPlan { upserts, finds, updates, deletes, concurrency, .. } = self.plan;
        TargetCapabilities { upserts, finds, updates, deletes, concurrency }
    }

    fn own_id(&self, key: &Key, _: &Value) -> Result<Option<Value>, RemoteError> {
        Ok(self.plan.upserts.then(|| self.id_template.replace("${key}", key.as_str()).into()))
    }

    fn recall(&self, payload: &Value) -> Value {
        json!({"code": payload["code"]})
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>, RemoteError> {
        assert!(self.plan.finds, "the target has no `find`");
        let found = self.request(|| {
            let ids = self.process.world.shop().find(self.collection, record.payload);
            self.process.log(format_args!("Find {} {:?} gives {ids:?}", self.place, record.key));
            Ok(ids.into_iter().map(|id| TargetRecord { id: Some(id), ..TargetRecord::default() }).collect())
        });
        found.await.map_err(|error| RemoteError { may_have_applied: false, ..error })
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord, RemoteError> {
        let TargetPlan { upserts, updates, deletes, create_only, .. } = self.plan;
        let allowed = match operation {
            Operation::Upsert => upserts && record.id.is_some(),
            Operation::Create => !upserts,
            Operation::Update => updates && !(create_only && record.payload.get("first_name").is_some()),
            Operation::Delete => deletes && record.id.is_some(),
        };
        assert!(allowed, "the target does not take {operation:?} of {record:?}");
        manual::before_write(&self.process.world, self.place, record.key);
        match self.request(|| self.answer_write(operation, record)).await {
            Ok(id) => Ok(TargetRecord { id, ..TargetRecord::default() }),
            // These two do not ask for a record that is there, so a 404 refuses them.
            Err(error)
                if error.fault == Remote::NotFound && matches!(operation, Operation::Upsert | Operation::Create) =>
            {
                let answer = Some(Box::new(RemoteReply { status: 404, body: String::new() }));
                Err(RemoteError { fault: Remote::Refused, answer, ..error })
            }
            Err(error) => Err(error),
        }
    }

    async fn is_working(&self, _: Outgoing<'_>, _: &[Outgoing<'_>]) -> Result<bool, RemoteError> {
        match self.request(|| Ok(())).await {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.fault, Remote::NotFound | Remote::Refused) => Ok(false),
            Err(error) => Err(RemoteError { may_have_applied: false, ..error }),
        }
    }
}
