//! `check`, `apply`, `activate`, `rollback` and `secret set`.

use std::io::IsTerminal;
use std::path::Path;

use axum::http::Method;
use erpsync_config::Problem;
use erpsync_core::config::{Auth, Config};
use erpsync_engine::{Applied, CheckReport, ConfigFile};
use serde_json::json;

use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::input::{read_config, read_text};
use crate::installation::Installation;
use crate::output::{Output, count, tell};

pub(super) async fn check(path: &Path, connect: bool, at: &Installation, output: &mut Output) -> Result<Exit> {
    let (file, checked) = read_config(path)?;
    warn(&checked.warnings);
    let report = if connect {
        try_connections(&file, &checked.config, at).await?
    } else {
        CheckReport::new(&checked.config, checked.warnings)
    };
    output.show(&report, |report| {
        let connections = count(report.connections.len() as u64, "connection", "connections");
        let routes = count(report.routes.len() as u64, "route", "routes");
        let valid = format!("{} is valid: {connections}, {routes}.", file.name);
        let tried = report.connections.iter().filter(|_| connect).map(|check| {
            let partition = check.tried.as_ref().map(|partition| format!(" ({partition})")).unwrap_or_default();
            format!("{}{partition}: {}", check.connection, check.error.as_deref().unwrap_or("connected"))
        });
        std::iter::once(valid).chain(tried).collect()
    })?;
    Ok(if report.connections.iter().any(|check| check.error.is_some()) { Exit::Failed } else { Exit::Done })
}

async fn try_connections(file: &ConfigFile, config: &Config, at: &Installation) -> Result<CheckReport> {
    // Checking creates no data folder. Without one, secrets come from the environment alone.
    let scratch = tempfile::tempdir().map_err(Failure::failed)?;
    let temporary = Installation::Folder(scratch.path().to_owned());
    // A refresh token works only once, so the one that replaces it must be stored in the real data folder.
    let spends_token =
        config.connections.values().any(|it| matches!(it.auth, Some(Auth::Consent { refresh_token: Some(_), .. })));
    let at =
        if matches!(at, Installation::Folder(folder) if !folder.exists() && !spends_token) { &temporary } else { at };
    at.open(async |client| client.send(Method::POST, Endpoint::new(["config", "check"]), file).await).await
}

pub(super) async fn apply(path: &Path, activate: bool, at: &Installation, output: &mut Output) -> Result<Exit> {
    let (file, _) = read_config(path)?;
    let applied = at.open(async |client| save(client, &file, activate).await).await?;
    show_applied(&applied, output)
}

pub(super) async fn save(client: &Client, file: &ConfigFile, activate: bool) -> Result<Applied> {
    client.send(Method::PUT, Endpoint::new(["config"]).with("activate", Some(activate)), file).await
}

pub(super) async fn activate(client: &Client, output: &mut Output) -> Result<Exit> {
    show_applied(&client.post(Endpoint::new(["config", "activate"])).await?, output)
}

pub(super) async fn rollback(client: &Client, output: &mut Output) -> Result<Exit> {
    let applied: Applied = client.post(Endpoint::new(["config", "rollback"])).await?;
    output.done(&applied, |it| vec![format!("The earlier configuration is active again, as {}.", it.revision)])
}

fn show_applied(applied: &Applied, output: &mut Output) -> Result<Exit> {
    warn(&applied.warnings);
    let state = if applied.active {
        "active"
    } else {
        "the draft; `erpsync plan` shows what it changes, and `erpsync activate` makes it active"
    };
    output.done(applied, |applied| vec![format!("Configuration {} is {state}.", applied.revision)])
}

fn warn(warnings: &[Problem]) {
    warnings.iter().for_each(|warning| tell(&format!("warning: {}", warning.rendered)));
}

pub(super) async fn set_secret(name: &str, at: &Installation, output: &mut Output) -> Result<Exit> {
    let typed = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str("Secret: ").and_then(|()| terminal.read_secure_line()).map_err(|error| error.to_string())
    } else {
        read_text(std::io::stdin())
    };
    let typed = typed.map_err(|why| Failure::wrong_call(format!("the secret cannot be read: {why}")))?;
    let body = json!({"value": typed.trim_end_matches(['\r', '\n'])});
    at.open(async |client| client.send::<()>(Method::PUT, Endpoint::new(["secrets", name]), &body).await).await?;
    let overridden = std::env::var_os(format!("ERPSYNC_SECRET_{name}")).is_some_and(|value| !value.is_empty());
    if overridden && matches!(at, Installation::Folder(_)) {
        tell(&format!("warning: the variable ERPSYNC_SECRET_{name} is set, and is used instead for as long as it is"));
    }
    output.done(&json!({"name": name}), |_| vec![format!("Stored the secret {name}.")])
}
