//! The settings of an `exact-online` connection, and the checks of its sources, targets and triggers.

use std::time::Duration;

use erpsync_config::system::{
    BuiltInListing, Credential, Entity, Field, KeySpec, Node, Private, Reader, SECRET, Section, ServiceAddress,
    Settings, SourceSettings, Starter, Subscriptions, System, SystemCapabilities, TargetSettings, Text, closest,
};
use erpsync_core::config::{Auth, Connection, Route, Source};

use super::entities;

erpsync_config::settings! {
    struct Own {
        /// The country's host, as in `https://start.exactonline.nl`.
        url: Field<Text> = required("https://start.exactonline.nl"),
        /// Division codes: a list, `all`, or {all: true, except: […]}.
        partitions: Field<BuiltInListing> = required("all"),
        /// The application's id.
        client_id: Field<Private> = required("ID"),
        /// The application's secret.
        client_secret: Field<Credential> = required(SECRET),
        /// A first refresh token, in place of `erpsync connect`.
        refresh_token: Field<Credential>,
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "exact-online"
    }

    fn title(&self) -> &'static str {
        "Exact Online"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities {
            knows_entities: true,
            addresses_companies: true,
            needs_consent: true,
            // Each check costs a call of every division's quota.
            subscriptions: Some(Subscriptions { check_every: Duration::from_hours(24), expire: false }),
            ..SystemCapabilities::default()
        }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        let mut connection = reader.http_connection(&own.partitions, common, &|reader, _| {
            Some(Auth::Consent {
                client_id: reader.read_or_empty(&own.client_id),
                client_secret: reader.read_or_empty(&own.client_secret),
                refresh_token: reader.read(&own.refresh_token),
            })
        })?;
        // One request at a time, so that each response's count of the remaining calls and errors is true.
        connection.per_partition.concurrency.get_or_insert(1);
        connection.timezone.get_or_insert_with(|| "Europe/Amsterdam".into());
        let is_root = |path: &str| !path.contains("/api/") && !path.ends_with("/api");
        reader.check_root(&own.url, &connection, is_root, "be only the host");
        let help = "write the division's `Code`, which is a number, or `partitions: all`";
        reader.check_companies(&own.partitions, connection, |name| name.parse::<u32>().is_ok(), help)
    }

    fn standard_entity(&self, name: &str) -> Option<Entity> {
        entities::entity(name)
    }

    fn other_entity(&self, reader: &mut Reader, node: &Node, name: &str) -> Option<Entity> {
        if name.contains('/') && !entities::is_sync(name) {
            return Some(Entity { name: name.into(), key: &["ID"], ..Entity::default() });
        }
        let paths: Vec<String> = entities::sync_endpoints().map(|(path, _)| path).collect();
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let ending = format!("/{}", name.to_lowercase());
        let help = match paths.iter().copied().find(|it| it.to_lowercase().ends_with(&ending)).or(closest(name, &paths))
        {
            Some(path) => format!("did you mean `{path}`?"),
            None => "write it as in `sync/CRM/Accounts`, `bulk/CRM/Accounts` or `CRM/Accounts`".into(),
        };
        reader.refuse(node, format!("`{name}` is no endpoint of Exact Online that erpsync knows"), help)
    }

    fn source(&self, reader: &mut Reader, settings: &SourceSettings, source: &mut Source) {
        let Some(entity) = reader.entity_source(self, settings, source) else { return };
        let SourceSettings { row, read, .. } = settings;
        if source.has_change_feed {
            let help = "remove it: a sync endpoint is read whole, by its own position";
            reader.forbid(&[&row.changed, &read.filter, &read.expand, &read.paging], "a sync endpoint", help);
            if let Some(node) = row.key.node().filter(|_| source.key != entity.key) {
                let message = format!("the feed of deletes names these records by `{}`", entity.key.concat());
                reader.error(node, message, "remove `key`");
            }
        }
        if source.fields.is_empty() {
            source.fields = entity.fields.iter().map(|field| field.to_string()).collect();
        }
        if source.fields.is_empty() || source.fields.iter().any(|field| field == "*") {
            let help = "list them, as in `fields: [Code, Description]`";
            reader.error(read.fields.node_or_section(), "Exact Online wants the `fields` named", help);
        }
        // The connector checks that each row belongs to the division that it asked for.
        let has_division = (entity.changed.is_some() || entity.is_line) && !entities::lacks_division(&entity.name);
        if has_division && !source.fields.iter().any(|field| field == "Division") {
            source.fields.push("Division".into());
        }
    }

    fn check_target(&self, reader: &mut Reader, settings: &TargetSettings) {
        reader.forbid(&[&settings.batch], "Exact Online", "remove it: it has no `$batch`");
    }

    fn read_only(&self, entity: &Entity) -> Option<(&'static str, &'static str)> {
        let help = "write to the ordinary endpoint, as in `CRM/Accounts`";
        entities::is_read_only(&entity.name).then_some(("sync and bulk endpoints can only be read", help))
    }

    fn check_events(&self, reader: &mut Reader, route: &Route, node: &Node) {
        if route.source.topics.is_empty() && route.event_triggers.iter().all(|trigger| trigger.entity.is_none()) {
            let message = "Exact Online sends no events for this entity that erpsync knows of";
            reader.warn(node, message, "read it on a schedule, or name a topic in an event trigger's `entity`");
        }
    }

    fn starter(&self) -> Option<&dyn Starter> {
        Some(self)
    }
}

impl Starter for Config {
    fn recognise(&self, parts: &[&str]) -> Result<Option<ServiceAddress>, &'static str> {
        if parts.get(2).is_some_and(|host| host.starts_with("start.exactonline.")) {
            return Err("Exact Online has no one `$metadata`, and erpsync knows its keys and timestamps; \
                        start from examples/exact-ledger.yaml");
        }
        Ok(None)
    }
}
