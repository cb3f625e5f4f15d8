//! The arguments of `init`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueHint};

use super::DEFAULT_FILE;

const SERVICE: &str = "The service";
const LOGIN: &str = "Its login (a secret comes from `erpsync secret set NAME`, or the variable ERPSYNC_SECRET_<NAME>)";

#[derive(Args)]
#[command(group(ArgGroup::new("login").args(["username", "bearer", "header", "client_id"])))]
pub(crate) struct InitArgs {
    #[arg(default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    /// Write routes for an OData service: its address, that of its $metadata, or a file with that document
    #[arg(long, value_name = "URL|FILE", value_hint = ValueHint::FilePath)]
    pub from: Option<String>,
    /// Only these entity sets; `*` stands for any text. May be repeated
    #[arg(long = "entity", value_name = "NAME", value_delimiter = ',', requires = "from")]
    pub entities: Vec<String>,
    /// List the entity sets with their keys and change timestamps, and write nothing
    #[arg(long, requires = "from")]
    pub list: bool,
    /// The service's address, when --from is a file
    #[arg(long, value_name = "URL", requires = "from", help_heading = SERVICE)]
    pub service_url: Option<String>,
    /// A company: its database or id in a named system, or what ${partition} is in the address. May be repeated
    #[arg(long = "partition", value_name = "P", requires = "from", help_heading = SERVICE)]
    pub partitions: Vec<String>,
    /// The zone of the service's clock, as in Europe/Berlin
    #[arg(long, value_name = "ZONE", requires = "from", help_heading = SERVICE)]
    pub timezone: Option<String>,
    /// Trust the authorities in this PEM file
    #[arg(long, value_name = "FILE", requires = "from", help_heading = SERVICE)]
    pub ca_file: Option<PathBuf>,
    /// Trust the certificate with this SHA-256
    #[arg(long, value_name = "SHA256", requires = "from", conflicts_with = "ca_file", help_heading = SERVICE)]
    pub fingerprint: Option<String>,
    /// Log in as this user, with the secret ERP_PASSWORD
    #[arg(long, value_name = "NAME", requires = "from", help_heading = LOGIN)]
    pub username: Option<String>,
    /// Send the secret ERP_TOKEN as a bearer token
    #[arg(long, requires = "from", help_heading = LOGIN)]
    pub bearer: bool,
    /// Send the secret ERP_KEY in the header of this name
    #[arg(long, value_name = "NAME", requires = "from", help_heading = LOGIN)]
    pub header: Option<String>,
    /// Get OAuth 2 tokens as this client, with the secret ERP_CLIENT_SECRET
    #[arg(long, value_name = "ID", requires = "from", help_heading = LOGIN)]
    pub client_id: Option<String>,
    /// Where to get them; not needed if a named system's address has its tenant
    #[arg(long, value_name = "URL", requires = "client_id", help_heading = LOGIN)]
    pub token_url: Option<String>,
    /// The scope to ask for
    #[arg(long, requires = "token_url", help_heading = LOGIN)]
    pub scope: Option<String>,
}
