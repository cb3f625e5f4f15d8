//! The settings of a `business-central` connection, the checks of its sources and targets, and what `init` knows of it.

use std::time::Duration;

use erpsync_config::system::{
    BatchSettings, BuiltInListing, ConnectionDraft, Credential, Entity, Field, KeySpec, LoginOptions, Node, Private,
    Reader, SECRET, Section, ServiceAddress, Settings, SourceSettings, Starter, Subscriptions, System,
    SystemCapabilities, TargetSettings, Text,
};
use erpsync_core::config::{Auth, Connection, Source};

use super::entities;

const ENTRA: &str = "https://login.microsoftonline.com";
const SCOPE: &str = "https://api.businesscentral.dynamics.com/.default";

/// These entity sets lie outside the companies, where no route reads.
const OUTSIDE_COMPANIES: &[&str] = &[
    "companies",
    "subscriptions",
    "entityDefinitions",
    "apicategoryroutes",
    "externaleventsubscriptions",
    "externalbusinesseventdefinitions",
];

erpsync_config::settings! {
    struct Own {
        /// The API's address, which ends in /api/v2.0 or in a custom API's version.
        url: Field<Text> = required("https://api.businesscentral.dynamics.com/v2.0/production/api/v2.0"),
        /// Company ids: a list, `all`, or {all: true, except: […]}.
        partitions: Field<BuiltInListing> = required("all"),
        /// The Microsoft Entra tenant: its id or its domain.
        tenant: Field<Private>,
        /// The application's id.
        client_id: Field<Private> = required("ID"),
        /// The application's secret.
        client_secret: Field<Credential> = required(SECRET),
        /// Where tokens are asked for, in place of the tenant's address at Microsoft Entra.
        token_url: Field<Text>,
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "business-central"
    }

    fn title(&self) -> &'static str {
        "Business Central"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities {
            knows_entities: true,
            addresses_companies: true,
            has_rights_by_company: true,
            subscriptions: Some(Subscriptions { check_every: Duration::from_hours(1), expire: true }),
            ..SystemCapabilities::default()
        }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        let mut connection = reader.http_connection(&own.partitions, common, &|reader, partitions| {
            Some(Auth::Oauth2 {
                client_id: reader.read_or_empty(&own.client_id),
                client_secret: reader.read_or_empty(&own.client_secret),
                token_url: token_url(reader, &own, partitions).unwrap_or_default(),
                scope: Some(SCOPE.into()),
            })
        })?;
        connection.limits.concurrency.get_or_insert(5);
        connection.limits.per_minute.get_or_insert(1200);
        let is_root = |path: &str| path.contains("/api/") && !path.contains("/companies");
        reader.check_root(&own.url, &connection, is_root, "end in `/api/v2.0`, or in a custom API's version");
        let is_guid = |name: &str| name.len() == 36 && name.split('-').count() == 5;
        let help = "write the company's `id`, which is a GUID, or `partitions: all`";
        reader.check_companies(&own.partitions, connection, is_guid, help)
    }

    fn standard_entity(&self, name: &str) -> Option<Entity> {
        entities::entity(name)
    }

    fn other_entity(&self, _: &mut Reader, _: &Node, name: &str) -> Option<Entity> {
        Some(Entity { name: name.into(), key: &["id"], ..Entity::default() })
    }

    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        let has_lambda = |filter: &String| {
            filter.split('\'').step_by(2).any(|unquoted| unquoted.contains("/any(") || unquoted.contains("/all("))
        };
        if reader.entity_source(self, settings, source).is_some() && source.filter.iter().any(has_lambda) {
            let message = "Business Central ignores `any` and `all` in a filter, and gives every row";
            let help = "keep such records back with `skip` or `released`";
            reader.error(settings.read.filter.node_or_section(), message, help);
        }
    }

    fn check_target(&self, reader: &mut Reader, settings: &TargetSettings) {
        let Some(BatchSettings { size, .. }) = settings.batch.node().map(BatchSettings::of) else { return };
        let is_too_large = |size: &&Node| size.scalar().and_then(|text| text.parse::<u32>().ok()) > Some(100);
        if let Some(size) = size.node().filter(is_too_large) {
            reader.error(size, "Business Central takes at most 100 records in a batch", "write `size: 100`");
        }
    }

    fn starter(&self) -> Option<&dyn Starter> {
        Some(self)
    }
}

fn token_url(reader: &mut Reader, own: &Own, partitions: &[String]) -> Option<String> {
    if let Some(url) = own.token_url.node() {
        return reader.url(url, partitions);
    }
    reader.require(&own.tenant, "contoso.onmicrosoft.com");
    Some(format!("{ENTRA}/{}/oauth2/v2.0/token", reader.read(&own.tenant)?.trim()))
}

impl Starter for Config {
    fn recognise(&self, parts: &[&str]) -> Result<Option<ServiceAddress>, &'static str> {
        let tenant = match parts {
            [_, _, _, "v2.0", _environment, "api", ..] => None,
            [_, _, _, "v2.0", tenant, _environment, "api", ..] => Some(tenant.to_string()),
            _ => return Ok(None),
        };
        let companies = parts.iter().position(|part| *part == "companies" || part.starts_with("companies("));
        let company = companies.and_then(|at| parts[at].split(['(', ')']).nth(1)).map(str::to_owned);
        Ok(Some(ServiceAddress { root: parts[..companies.unwrap_or(parts.len())].join("/"), tenant, company }))
    }

    fn example_url(&self, namespaces: &[String], sets: &[&str]) -> Option<&'static str> {
        let is_own = namespaces.iter().any(|name| name == "Microsoft.NAV") && sets.contains(&"companies");
        is_own.then_some("https://bc.example.com/v2.0/production/api/v2.0")
    }

    fn login(
        &self,
        draft: &mut ConnectionDraft,
        address: &ServiceAddress,
        options: &LoginOptions,
    ) -> Result<(), &'static str> {
        if options.has_token || options.username.is_some() || options.scope.is_some() {
            return Err("this is Business Central, whose only login is --client-id, with no --scope");
        }
        let in_address = address.company.as_deref().map(|company| format!("[{}]", (options.quote)(company)));
        draft.add("partitions", options.partitions.clone().or(in_address).as_deref().unwrap_or("all"));
        match &options.token_url {
            Some(url) => draft.add("token_url", url),
            None => {
                let option = "--token-url URL, or the tenant after /v2.0/ in the address";
                draft.require("tenant", address.tenant.as_deref().map(options.quote), "TENANT", option);
            }
        }
        draft.require("client_id", options.client_id.clone(), "CLIENT_ID", "--client-id ID");
        draft.add("client_secret", ConnectionDraft::CLIENT_SECRET);
        Ok(())
    }

    fn why_unreadable(&self, set: &str) -> Option<&'static str> {
        if OUTSIDE_COMPANIES.contains(&set) {
            return Some("it belongs to no company");
        }
        let document = format!("{}s", set.strip_suffix("Lines")?);
        entities::entity(&document).map(|_| "lines are read through `expand` on their document")
    }
}
