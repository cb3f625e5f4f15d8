//! The commands for secrets and tokens.

use clap::{ArgGroup, Args, Subcommand};
use erpsync_api::Level;
use serde::Serialize;

use super::one_of;

const LEVELS: &[&str] = &["none", "read", "full"];

#[derive(Subcommand)]
pub(crate) enum SecretCommand {
    /// Store a secret, read from standard input
    Set { name: String },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token, and print it this once
    Create(NewTokenArgs),
    /// List the tokens' names and permissions
    List,
    /// Revoke a token at once, and end its sessions in the console
    Revoke { name: String },
}

/// Serializes to the API's request for a token.
#[derive(Args, Serialize)]
#[command(group(ArgGroup::new("permissions").args(["configuration", "execution"]).multiple(true).required(true)))]
pub(crate) struct NewTokenArgs {
    pub name: String,
    /// The permission for the configuration, secrets and tokens
    #[arg(long, value_name = "LEVEL", default_value = "none", ignore_case = true, value_parser = one_of::<Level>(LEVELS))]
    pub configuration: Level,
    /// The permission for runs, rows, the queue, and pausing or resuming
    #[arg(long, value_name = "LEVEL", default_value = "none", ignore_case = true, value_parser = one_of::<Level>(LEVELS))]
    pub execution: Level,
    /// When it expires: after a time such as 30d, or with a date [default: when it is revoked]
    #[arg(long, value_name = "WHEN")]
    pub expires: Option<String>,
}
