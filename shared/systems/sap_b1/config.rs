//! The settings of a `sap-b1` connection and its sources, and how `init` recognises the Service Layer.

use std::time::Duration;

use erpsync_config::system::{
    ConnectionDraft, ConnectionSettings, Content, Credential, Entity, Field, KeySpec, LoginOptions, Node,
    PartitionNames, Private, Reader, SECRET, Section, ServiceAddress, Settings, Starter, Subscriptions, System,
    SystemCapabilities, Text, set_split_timestamp,
};
use erpsync_core::config::{Auth, Connection, Source, SplitTimestamp};

const EXAMPLE_URL: &str = "https://sap.example.com:50000/b1s/v2";
const EXAMPLE_PARTITIONS: &str = "[COMPANY_DATABASE]";

erpsync_config::settings! {
    struct Own {
        /// The Service Layer's address, which ends in /b1s/v2 or /b1s/v1.
        url: Field<Text> = required(EXAMPLE_URL),
        /// The company databases.
        partitions: Field<PartitionNames> = required(EXAMPLE_PARTITIONS),
        /// The SAP user.
        username: Field<Private> = required("NAME"),
        /// The SAP user's password.
        password: Field<Credential> = required(SECRET),
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "sap-b1"
    }

    fn title(&self) -> &'static str {
        "SAP Business One"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities {
            knows_entities: true,
            addresses_companies: true,
            has_rights_by_company: true,
            // SAP switches a subscription off after a minute or two of failures.
            subscriptions: Some(Subscriptions { check_every: Duration::from_mins(15), expire: false }),
            ..SystemCapabilities::default()
        }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        let connection = reader.http_connection(&own.partitions, common, &|reader, _| {
            let username = reader.read_or_empty(&own.username);
            Some(Auth::Session { username, password: reader.read_or_empty(&own.password) })
        })?;
        let is_root = |path: &str| path.ends_with("/b1s/v2") || path.ends_with("/b1s/v1");
        reader.check_root(&own.url, &connection, is_root, "end in `/b1s/v2`");
        if !ConnectionSettings::bind(section).timezone.may_be_set() {
            let message = "without `timezone`, each incremental run reads up to a day's changes again";
            reader.warn(&section.node, message, "add the zone of the server's clock, as in `timezone: Europe/Berlin`");
        }
        own.partitions.is_set().then_some(connection)
    }

    fn standard_entity(&self, name: &str) -> Option<Entity> {
        super::entities::entity(name)
    }

    /// SAP keeps the date and the time of a change in two fields.
    fn changed(&self, reader: &mut Reader, node: &Node, source: &mut Source) {
        if !matches!(node.content, Content::List(_)) {
            return reader.changed_field(node, source);
        }
        let mut fields = reader.fields(node).unwrap_or_default().into_iter();
        match (fields.next(), fields.next(), fields.next()) {
            (Some(date), time, None) => set_split_timestamp(source, SplitTimestamp { date, time, created: None }),
            _ => {
                reader.error(node, "`changed` takes a date field and a time field", "write `[UpdateDate, UpdateTime]`")
            }
        }
    }

    fn starter(&self) -> Option<&dyn Starter> {
        Some(self)
    }
}

impl Starter for Config {
    fn recognise(&self, parts: &[&str]) -> Result<Option<ServiceAddress>, &'static str> {
        let at = parts.windows(2).position(|pair| matches!(pair, ["b1s", "v1" | "v2"]));
        Ok(at.map(|at| ServiceAddress { root: parts[..at + 2].join("/"), ..ServiceAddress::default() }))
    }

    fn example_url(&self, namespaces: &[String], _: &[&str]) -> Option<&'static str> {
        namespaces.iter().any(|name| name == "SAPB1").then_some(EXAMPLE_URL)
    }

    fn login(
        &self,
        draft: &mut ConnectionDraft,
        _: &ServiceAddress,
        options: &LoginOptions,
    ) -> Result<(), &'static str> {
        if options.has_token || options.client_id.is_some() {
            return Err("this is SAP Business One, whose only login is --username");
        }
        draft.require("partitions", options.partitions.clone(), EXAMPLE_PARTITIONS, "--partition COMPANY_DATABASE");
        draft.require("username", options.username.clone(), "USER", "--username NAME");
        draft.add("password", ConnectionDraft::PASSWORD);
        Ok(())
    }

    /// SAP leaves `UpdateDate` alone on many writes.
    fn trusts_timestamp_names(&self) -> bool {
        false
    }
}
