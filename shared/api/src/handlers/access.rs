//! Tokens and the audit log.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use erpsync_engine::Engine;

use super::{Name, PageQuery};
use crate::access::{Caller, tokens};
use crate::error::{Paged, Result};
use crate::{AuditEntry, CreatedToken, NewToken, Operator, TokenView, audit};

pub(crate) async fn tokens(engine: Arc<Engine>, Query(page): Query<PageQuery>) -> Paged<TokenView> {
    tokens::list(&engine, page.after, page.limit.get()).await
}

pub(crate) async fn create_token(operator: Operator, Json(new): Json<NewToken>) -> Result<CreatedToken> {
    operator.create_token(new).await
}

pub(crate) async fn revoke_token(operator: Operator, name: Name) -> Result<TokenView> {
    operator.revoke_token(&name).await
}

pub(crate) async fn audit(engine: Arc<Engine>, caller: Caller, Query(page): Query<PageQuery>) -> Paged<AuditEntry> {
    audit::list(&engine, &caller, page.after, page.limit.get()).await
}
