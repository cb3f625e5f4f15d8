//! From the address that a person has at hand to a connection's `type` and `url`.

use erpsync_core::config::ConnectionKind;
use erpsync_http::odata::Outline;

use crate::failure::{Failure, Result};

/// It is kept as text, since parsing would encode a `${…}` in it.
pub(super) struct Address {
    pub kind: ConnectionKind,
    pub url: String,
    /// What an address of Business Central may name.
    pub tenant: Option<String>,
    pub company: Option<String>,
}

pub(super) fn is_url(text: &str) -> bool {
    text.contains("://")
}

/// No message may quote an address before it has passed this.
pub(super) fn refuse_credentials(written: &str) -> Result<()> {
    let (path, query) = written.split_once('?').unwrap_or((written, ""));
    // A password may have a `?` in it, and a parameter's value an `@`.
    if path.contains('@') || query.split('=').next().is_some_and(|start| start.contains('@')) {
        return Err(Failure::wrong_call(
            "the address holds a user name or a password; leave them out, give --username NAME, and store the \
             password with `erpsync secret set ERP_PASSWORD`",
        ));
    }
    let mut parameters = query.split('&').filter_map(|pair| pair.split_once('='));
    let is_credential = |name: &str| {
        !name.starts_with('$')
            && (erpsync_config::is_sensitive(name) || ["key", "code", "sig"].contains(&&*name.to_lowercase()))
    };
    match parameters.find(|(name, value)| is_credential(name) && !value.contains("${secrets.")) {
        Some((name, _)) => Err(Failure::wrong_call(format!(
            "`{name}` in the address looks like a credential; write `{name}=${{secrets.ERP_KEY}}` there, in single \
             quotes, and store the value with `erpsync secret set ERP_KEY`"
        ))),
        None => Ok(()),
    }
}

impl Address {
    pub(super) fn parse(written: &str) -> Result<Self> {
        refuse_credentials(written)?;
        let written = written.trim().split('#').next().unwrap_or_default();
        let (path, query) = written.split_once('?').unwrap_or((written, ""));
        let mut parts: Vec<&str> = path.trim_end_matches('/').split('/').collect();
        parts.pop_if(|last| ["$metadata", "%24metadata"].contains(&&*last.to_lowercase()));
        let (mut kind, mut tenant, mut company) = (ConnectionKind::Odata, None, None);
        if let Some(at) = parts.windows(2).position(|pair| matches!(pair, ["b1s", "v1" | "v2"])) {
            kind = ConnectionKind::SapB1;
            parts.truncate(at + 2);
        } else if let [_, _, _, "v2.0", own, "api", ..] | [_, _, _, "v2.0", own, _, "api", ..] = parts[..] {
            kind = ConnectionKind::BusinessCentral;
            // Without a tenant, the environment comes first.
            tenant = (parts[5] != "api").then(|| own.to_owned());
            if let Some(at) = parts.iter().position(|part| *part == "companies" || part.starts_with("companies(")) {
                company = parts[at].split(['(', ')']).nth(1).map(str::to_owned);
                parts.truncate(at);
            }
        } else if parts.get(2).is_some_and(|host| host.starts_with("start.exactonline.")) {
            return Err(Failure::wrong_call(
                "Exact Online has no one `$metadata`, and erpsync knows its keys and stamps; \
                 start from examples/exact-ledger.yaml",
            ));
        }
        // Options such as `$format` are for one request, while `sap-client` is for all.
        let is_lasting = |pair: &&str| !pair.is_empty() && !pair.starts_with('$') && !pair.starts_with("%24");
        let query = query.split('&').filter(is_lasting).collect::<Vec<_>>().join("&");
        let url = format!("{}{}{query}", parts.join("/"), if query.is_empty() { "" } else { "?" });
        Ok(Self { kind, url, tenant, company })
    }

    /// For a saved document, which does not say where it came from.
    pub(super) fn example_for(outline: &Outline) -> Self {
        let has_namespace = |name: &str| outline.namespaces.iter().any(|own| own == name);
        let (kind, url) = if has_namespace("SAPB1") {
            (ConnectionKind::SapB1, "https://sap.example.com:50000/b1s/v2")
        } else if has_namespace("Microsoft.NAV") && outline.sets.iter().any(|set| set.name == "companies") {
            (ConnectionKind::BusinessCentral, "https://bc.example.com/v2.0/production/api/v2.0")
        } else {
            (ConnectionKind::Odata, "https://erp.example.com/odata")
        };
        Self { kind, url: url.into(), tenant: None, company: None }
    }
}
