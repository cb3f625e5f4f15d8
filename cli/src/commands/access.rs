//! `token` and `audit`: who may use the API, and who did what.

use axum::http::Method;
use erpsync_api::{AuditEntry, CreatedToken, TokenView};

use crate::args::NewTokenArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Column, Output, or_dash, table, tell, time, word};

pub(super) async fn create_token(client: &Client, args: &NewTokenArgs, output: &mut Output) -> Result<Exit> {
    let created: CreatedToken = client.send(Method::POST, Endpoint::new(["tokens"]), args).await?;
    tell(&format!("Created the token {}. It is shown only this once.", created.name));
    output.done(&created, |created| vec![created.token.clone()])
}

pub(super) async fn tokens(client: &Client, output: &mut Output) -> Result<Exit> {
    let tokens: Vec<TokenView> = client.list(Endpoint::new(["tokens"])).await?;
    let columns: &[Column<TokenView>] = &[
        ("NAME", |it| it.name.clone()),
        ("CONFIGURATION", |it| word(it.configuration)),
        ("EXECUTION", |it| word(it.execution)),
        ("CREATED", |it| time(Some(it.created_at))),
        ("EXPIRES", |it| time(it.expires_at)),
    ];
    output.done(&tokens, |tokens| table(tokens, columns))
}

pub(super) async fn revoke_token(client: &Client, name: &str, output: &mut Output) -> Result<Exit> {
    let revoked: TokenView = client.send(Method::DELETE, Endpoint::new(["tokens", name]), &()).await?;
    output.done(&revoked, |revoked| vec![format!("Revoked the token {}.", revoked.name)])
}

pub(super) async fn audit(client: &Client, limit: usize, output: &mut Output) -> Result<Exit> {
    let endpoint = Endpoint::new(["audit"]).with("limit", Some(limit));
    let entries: Vec<AuditEntry> = if limit > 0 { client.list_up_to(endpoint, limit).await? } else { Vec::new() };
    let columns: &[Column<AuditEntry>] = &[
        ("WHEN", |it| time(Some(it.at))),
        ("WHO", |it| it.actor.clone()),
        ("DID", |it| word(it.action)),
        ("RUN", |it| or_dash(it.run.as_ref())),
        ("WHAT", |it| it.detail.clone()),
    ];
    output.done(&entries, |entries| table(entries, columns))
}
