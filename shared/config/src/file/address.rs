//! Checks an http or https address.

use erpsync_core::config::TemplateText;
use serde_json::Value;
use url::{Host, Url};

use super::redact;
use crate::credentials::{keys_in_path, written_parameters};
use crate::system::{Node, Reader, Visible, reads};
use crate::{ExprError, Scope, Template};

impl Reader<'_> {
    /// Checks the address that each of the partitions gets. Messages quote none of it: it can hold a password.
    pub fn url(&mut self, node: &Node, partitions: &[String]) -> Option<TemplateText> {
        let text = self.text(node)?.trim().to_owned();
        // Systems give their keys any name, so no parameter that is written out is shown.
        self.credentials.extend(written_parameters(&text).map(|(name, value)| format!("{name}={value}")));
        self.credentials.extend(keys_in_path(&text).map(str::to_owned));
        let template = self.check_template(node, &text, &Visible::connection())?;
        let varying = if template.reads("partition").is_used() { partitions.len() } else { 1 };
        for partition in &partitions[..varying] {
            let url = sample_url(&template, partition).map_err(|error| self.expression_error(node, &error)).ok()?;
            self.check_address(node, &url, &text)?;
        }
        Some(text)
    }

    fn check_address(&mut self, node: &Node, url: &str, written: &str) -> Option<()> {
        let is_http = |parsed: &Url| matches!(parsed.scheme(), "http" | "https") && url.contains("://");
        let Some(url) = Url::parse(url).ok().filter(is_http) else {
            let help = "write it as in `https://erp.example.com/api`; `${…}` can fill in a part, but not the whole";
            return self.refuse(node, "this is not an http or https address", help);
        };
        if !url.username().is_empty() || url.password().is_some() {
            let help = "move them to `auth: {type: basic, username: …, password: …}`";
            return self.refuse(node, "the address holds a user name or a password", help);
        }
        if url.scheme() == "http" && !is_loopback(&url) {
            self.warn(node, "plain http sends credentials and records unencrypted", "use https if the system has it");
        }
        if url.query_pairs().any(|(name, _)| redact::is_sensitive(&name)) && !reads(written, "secrets") {
            self.warn_of_credential(node);
        }
        Some(())
    }

    pub(super) fn public_url(&mut self, node: &Node) -> Option<String> {
        let text = self.literal(node)?;
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && text.contains("://")
                && url.username().is_empty()
                && [url.password(), url.query(), url.fragment()].iter().all(Option::is_none)
        };
        if Url::parse(&text).ok().filter(is_plain).is_none() {
            let help = "write it as in `https://sync.example.com`, with no user name, query or fragment";
            return self.refuse(node, "this is not a plain http or https address", help);
        }
        self.check_address(node, &text, &text)?;
        Some(text.trim().trim_end_matches('/').into())
    }
}

/// The address with a digit for each secret, which fits in a host, a port and a path alike.
pub fn sample_url(template: &Template, partition: &str) -> Result<String, ExprError> {
    let secrets: Value = template.uses().into_iter().filter_map(|(_, name)| Some((name?, "1"))).collect();
    template.url(&Scope::new().with("secrets", &secrets).with("partition", &partition.into()))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        // Outside http, the parser takes an address for a name.
        Some(Host::Domain(name)) => ["localhost", "127.0.0.1"].contains(&name) || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
