#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod delivery;
mod differences;
mod dispatch;
mod expressions;
mod feeds;
mod files;
mod listing;
mod mappings;
mod named;
mod problems;
mod properties;
mod related;
mod schedules;
mod trickle;
mod triggers;
mod urls;

fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

fn check(text: &str) -> Result<erpsync_config::Checked, Vec<erpsync_config::Problem>> {
    erpsync_config::check("erpsync.yaml", text, &mut |path| match path {
        "ca.pem" => Ok("-----BEGIN CERTIFICATE-----\n".into()),
        "key.pem" => Ok("-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n".into()),
        "ca.der" => Ok("0".into()),
        _ => Err("no such file".into()),
    })
}
