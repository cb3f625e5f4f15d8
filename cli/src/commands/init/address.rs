//! From the address that a person has at hand to a connection's `type` and `url`.

use erpsync_config::system::{OData, ServiceAddress, System};
use erpsync_http::odata::Outline;
use erpsync_systems::SYSTEMS;

use crate::failure::{Failure, Result};

/// It is kept as text, since parsing would encode a `${…}` in it.
pub(super) struct Address {
    pub system: &'static dyn System,
    pub url: String,
    pub service: ServiceAddress,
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
        let recognise = |system: &'static dyn System| {
            Some(system.starter()?.recognise(&parts).transpose()?.map(|service| (system, service)))
        };
        let (system, service) = match SYSTEMS.all().find_map(recognise) {
            Some(recognised) => recognised.map_err(Failure::wrong_call)?,
            None => (&OData as &dyn System, ServiceAddress { root: parts.join("/"), ..ServiceAddress::default() }),
        };
        // Options such as `$format` are for one request, while others, such as a client number, are for all.
        let is_lasting = |pair: &&str| !pair.is_empty() && !pair.starts_with('$') && !pair.starts_with("%24");
        let query = query.split('&').filter(is_lasting).collect::<Vec<_>>().join("&");
        let url = format!("{}{}{query}", service.root, if query.is_empty() { "" } else { "?" });
        Ok(Self { system, url, service })
    }

    /// For a saved document, which does not say where it came from.
    pub(super) fn example_for(outline: &Outline) -> Self {
        let sets: Vec<_> = outline.sets.iter().map(|set| &*set.name).collect();
        let example =
            |system: &'static dyn System| Some((system, system.starter()?.example_url(&outline.namespaces, &sets)?));
        let (system, url) = SYSTEMS.all().find_map(example).unwrap_or((&OData, "https://erp.example.com/odata"));
        Self { system, url: url.into(), service: ServiceAddress::default() }
    }
}
