//! The connection that `init` writes. It asks for `$metadata` through the same one.

use erpsync_core::config::ConnectionKind;

use super::address::{Address, refuse_credentials};
use super::yaml::{list, scalar};
use crate::args::InitArgs;
use crate::failure::{Failure, Result};

pub(super) const NAME: &str = "erp";

const PASSWORD: &str = "\"${secrets.ERP_PASSWORD}\"";
const CLIENT_SECRET: &str = "\"${secrets.ERP_CLIENT_SECRET}\"";

pub(super) struct Connection {
    pub kind: ConnectionKind,
    lines: Vec<String>,
    /// Each key that holds only an example, with the flag that would have given it.
    pub examples: Vec<(&'static str, &'static str)>,
}

impl Connection {
    pub(super) fn new(address: &Address, is_example: bool, args: &InitArgs) -> Result<Self> {
        args.token_url.as_deref().map(refuse_credentials).transpose()?;
        let mut connection = Self { kind: address.kind, lines: Vec::new(), examples: Vec::new() };
        let kind = match address.kind {
            ConnectionKind::SapB1 => "sap-b1",
            ConnectionKind::BusinessCentral => "business-central",
            _ => "odata",
        };
        connection.add("type", kind);
        connection.require("url", (!is_example).then(|| scalar(&address.url)), &address.url, "--service-url URL");
        let partitions = (!args.partitions.is_empty()).then(|| list(&args.partitions));
        match address.kind {
            ConnectionKind::SapB1 => connection.sap(partitions, args)?,
            ConnectionKind::BusinessCentral => connection.business_central(partitions, address, args)?,
            _ => connection.odata(partitions, address, args)?,
        }
        if let Some(zone) = &args.timezone {
            connection.add("timezone", &scalar(zone));
        }
        if let Some(fingerprint) = &args.fingerprint {
            connection.add("tls", &format!("{{fingerprint: {}}}", scalar(fingerprint)));
        }
        if let Some(path) = &args.ca_file {
            // The reader looks for it beside the configuration.
            let is_beside = args.file.parent().is_none_or(|folder| folder.as_os_str().is_empty());
            let path = if is_beside { path.clone() } else { std::path::absolute(path).map_err(Failure::failed)? };
            connection.add("tls", &format!("{{ca_file: {}}}", scalar(&path.to_string_lossy())));
        }
        Ok(connection)
    }

    pub(super) fn yaml(&self) -> String {
        let keys: String = self.lines.iter().map(|line| format!("    {line}\n")).collect();
        format!("connections:\n  {NAME}:\n{keys}")
    }

    pub(super) fn suggest_timezone(&mut self) {
        self.lines.push("# timezone: Europe/Berlin    # of the stamps that carry none".into());
    }

    fn odata(&mut self, partitions: Option<String>, address: &Address, args: &InitArgs) -> Result<()> {
        match (address.url.contains("${partition}"), partitions) {
            (true, partitions) => self.require("partitions", partitions, "[COMPANY]", "--partition P"),
            (false, Some(_)) => {
                return Err(Failure::wrong_call(
                    "--partition needs `${partition}` in the address, as in 'https://erp.example.com/${partition}/odata'",
                ));
            }
            (false, None) => {}
        }
        let auth = if let Some(name) = &args.username {
            format!("basic, username: {}, password: {PASSWORD}", user(name)?)
        } else if args.bearer {
            "bearer, token: \"${secrets.ERP_TOKEN}\"".into()
        } else if let Some(name) = &args.header {
            format!("header, name: {}, value: \"${{secrets.ERP_KEY}}\"", scalar(name))
        } else if let Some(id) = &args.client_id {
            let url = args.token_url.as_deref().ok_or_else(|| Failure::wrong_call("--client-id needs --token-url"))?;
            let scope = args.scope.as_deref().map(|scope| format!(", scope: {}", scalar(scope))).unwrap_or_default();
            let (url, id) = (scalar(url), scalar(id));
            format!("oauth2, token_url: {url}, client_id: {id}, client_secret: {CLIENT_SECRET}{scope}")
        } else {
            return Ok(());
        };
        self.add("auth", &format!("{{type: {auth}}}"));
        Ok(())
    }

    fn sap(&mut self, partitions: Option<String>, args: &InitArgs) -> Result<()> {
        if args.bearer || args.header.is_some() || args.client_id.is_some() {
            return Err(Failure::wrong_call("this is SAP Business One, whose only login is --username"));
        }
        self.require("partitions", partitions, "[COMPANY_DATABASE]", "--partition COMPANY_DATABASE");
        self.require("username", args.username.as_deref().map(user).transpose()?, "USER", "--username NAME");
        self.add("password", PASSWORD);
        Ok(())
    }

    fn business_central(&mut self, partitions: Option<String>, address: &Address, args: &InitArgs) -> Result<()> {
        if args.bearer || args.header.is_some() || args.username.is_some() || args.scope.is_some() {
            return Err(Failure::wrong_call(
                "this is Business Central, whose only login is --client-id, with no --scope",
            ));
        }
        let in_address = address.company.clone().map(|company| list(&[company]));
        self.add("partitions", partitions.or(in_address).as_deref().unwrap_or("all"));
        match &args.token_url {
            Some(url) => self.add("token_url", &scalar(url)),
            None => {
                let flag = "--token-url URL, or the tenant after /v2.0/ in the address";
                self.require("tenant", address.tenant.as_deref().map(scalar), "TENANT", flag);
            }
        }
        self.require("client_id", args.client_id.as_deref().map(scalar), "CLIENT_ID", "--client-id ID");
        self.add("client_secret", CLIENT_SECRET);
        Ok(())
    }

    fn add(&mut self, key: &str, value: &str) {
        self.lines.push(format!("{key}: {value}"));
    }

    fn require(&mut self, key: &'static str, value: Option<String>, example: &str, flag: &'static str) {
        self.examples.extend(value.is_none().then_some((key, flag)));
        self.add(key, &value.unwrap_or_else(|| format!("{example}    # put in your own")));
    }
}

/// People who know curl write `user:password`.
fn user(name: &str) -> Result<String> {
    if name.contains(':') {
        return Err(Failure::wrong_call(
            "--username takes only the name; store the password with `erpsync secret set ERP_PASSWORD`",
        ));
    }
    Ok(scalar(name))
}
