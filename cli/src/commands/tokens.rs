//! `token create`, `token list` and `token revoke`.

use axum::http::Method;
use erpsync_api::{CreatedToken, TokenView};

use crate::args::NewTokenArgs;
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Result};
use crate::output::{Output, table, tell, time, word};

pub(super) async fn create(client: &Client, args: &NewTokenArgs, output: &mut Output) -> Result<Exit> {
    let created: CreatedToken = client.send(Method::POST, Endpoint::new(["tokens"]), args).await?;
    tell(&format!("Created the token {}. It is shown only this once.", created.name));
    output.show(&created, |created| vec![created.token.clone()])?;
    Ok(Exit::Done)
}

pub(super) async fn list(client: &Client, output: &mut Output) -> Result<Exit> {
    let tokens: Vec<TokenView> = client.list(Endpoint::new(["tokens"])).await?;
    let row = |token: &TokenView| {
        [
            token.name.clone(),
            word(token.configuration),
            word(token.execution),
            time(Some(token.created_at)),
            time(token.expires_at),
        ]
    };
    output.show(&tokens, |tokens| {
        table(["NAME", "CONFIGURATION", "EXECUTION", "CREATED", "EXPIRES"], tokens.iter().map(row))
    })?;
    Ok(Exit::Done)
}

pub(super) async fn revoke(client: &Client, name: &str, output: &mut Output) -> Result<Exit> {
    let revoked: TokenView = client.send(Method::DELETE, Endpoint::new(["tokens", name]), &()).await?;
    output.show(&revoked, |revoked| vec![format!("Revoked the token {}.", revoked.name)])?;
    Ok(Exit::Done)
}
