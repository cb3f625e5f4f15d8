//! The handlers for connections, their consent and their subscriptions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use erpsync_engine::{ConnectionView, ConsentView, Listing, SubscriptionView};
use serde::Deserialize;

use crate::access::Acting;
use crate::handlers::{Answer, Shared};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubscribeQuery {
    partition: Option<String>,
    after: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConsentQuery {
    id: String,
}

pub(crate) async fn list(engine: Shared) -> Answer<Listing<ConnectionView>> {
    Ok(Json(Listing { items: engine.connections().await?, next: None }))
}

pub(crate) async fn subscribe(
    Acting(operator): Acting,
    name: Path<String>,
    query: Query<SubscribeQuery>,
) -> Answer<Listing<SubscriptionView>> {
    Ok(Json(operator.subscribe(&name, query.partition.as_deref(), query.after.as_deref()).await?))
}

pub(crate) async fn ask_for_consent(Acting(operator): Acting, name: Path<String>) -> Answer<ConsentView> {
    Ok(Json(operator.ask_for_consent(&name).await?))
}

pub(crate) async fn consent(engine: Shared, name: Path<String>, query: Query<ConsentQuery>) -> Answer<ConsentView> {
    Ok(Json(engine.consent(&name, &query.id).await?))
}

pub(crate) async fn answer_consent(
    engine: Shared,
    name: Path<String>,
    query: Json<BTreeMap<String, String>>,
) -> Answer<ConsentView> {
    Ok(Json(engine.answer_consent(&name, &query).await?))
}
