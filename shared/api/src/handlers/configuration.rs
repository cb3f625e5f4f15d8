//! Configurations and their plans, secrets, and connections with their consent and subscriptions.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use erpsync_engine::{
    Applied, CheckReport, ConfigFile, ConnectionView, ConsentView, Engine, PlanOutline, PlanPart, RevisionView,
    SubscriptionView,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Name, TIME_PER_PART, whole};
use crate::Operator;
use crate::access::{Caller, Permission};
use crate::error::{Paged, Refusal, Result};
use crate::routing::{Call, Input, InputKind};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ApplyQuery {
    /// Makes it the active configuration at once.
    #[serde(default)]
    activate: bool,
}

pub(crate) async fn apply(operator: Operator, query: Query<ApplyQuery>, file: Json<ConfigFile>) -> Result<Applied> {
    operator.apply(&file, query.activate).await
}

pub(crate) async fn check(engine: Arc<Engine>, file: Json<ConfigFile>) -> Result<CheckReport> {
    engine.check_and_connect(&file).await
}

pub(crate) async fn activate(operator: Operator) -> Result<Applied> {
    operator.activate(None).await
}

pub(crate) async fn rollback(operator: Operator) -> Result<Applied> {
    operator.rollback(None).await
}

pub(crate) async fn revisions(engine: Arc<Engine>) -> Paged<RevisionView> {
    engine.config_history().await.map(whole)
}

pub(crate) async fn revision(engine: Arc<Engine>, caller: Caller, Path(revision): Path<u64>) -> Result<ConfigFile> {
    engine.config_file(revision, caller.has(Permission::ConfigurationFull)).await
}

pub(crate) async fn plan(engine: Arc<Engine>) -> Result<PlanOutline> {
    engine.plan().await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PlanQuery {
    /// The plan's `revision`.
    revision: u64,
    /// The `next` of the previous part.
    after: Option<String>,
}

pub(crate) async fn plan_records(engine: Arc<Engine>, route: Name, query: Query<PlanQuery>) -> Result<PlanPart> {
    engine.plan_records(query.revision, &route, query.after.as_deref(), TIME_PER_PART).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Secret {
    /// 1 to 4,096 bytes.
    value: String,
}

/// Like `Json<Secret>`, but without the parser's own message, which may quote the secret.
impl Input for Secret {
    const KIND: InputKind = Json::<Self>::KIND;

    fn decode(call: &Call) -> Result<Self, Refusal> {
        let why = r#"send the secret as application/json: {"value": "…"}"#;
        Json::decode(call).map(|Json(secret)| secret).map_err(|_| Refusal::bad_request(why))
    }
}

pub(crate) async fn set_secret(operator: Operator, name: Name, secret: Secret) -> Result<()> {
    operator.set_secret(&name, &secret.value).await
}

pub(crate) async fn connections(engine: Arc<Engine>) -> Paged<ConnectionView> {
    engine.connections().await.map(whole)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubscribeQuery {
    /// Only this partition.
    partition: Option<String>,
    /// The `next` of the previous part.
    after: Option<String>,
}

pub(crate) async fn subscribe(operator: Operator, name: Name, query: Query<SubscribeQuery>) -> Paged<SubscriptionView> {
    operator.subscribe(&name, query.partition.as_deref(), query.after.as_deref()).await
}

pub(crate) async fn ask_for_consent(operator: Operator, name: Name) -> Result<ConsentView> {
    operator.ask_for_consent(&name).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsentQuery {
    /// The `id` that asking for consent gave.
    id: String,
}

pub(crate) async fn consent(engine: Arc<Engine>, name: Name, query: Query<ConsentQuery>) -> Result<ConsentView> {
    engine.consent(&name, &query.id).await
}

pub(crate) async fn answer_consent(
    engine: Arc<Engine>,
    name: Name,
    redirect: Json<BTreeMap<String, String>>,
) -> Result<ConsentView> {
    engine.answer_consent(&name, &redirect).await
}
