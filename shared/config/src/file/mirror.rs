//! `postgres` connections, and the targets that name one.

use erpsync_core::config::{ColumnType, Config, Connection, ConnectionKind, Mirror, TemplateText, Tls};
use serde_json::Value;
use url::Url;

use super::address::{is_loopback, sample_url};
use super::reader::{Reader, Section};
use super::route::Connections;
use super::target::TABLE_KEYS;
use super::templates::{Sees, reads};
use super::yaml::{Entry, Node};
use crate::suggest;

const EXAMPLE_URL: &str = "postgres://erpsync:${secrets.DB_PASSWORD}@db.example.com/reports";
const TYPES: &str = "use text, varchar(N), boolean, smallint, integer, bigint, numeric, numeric(P,S), double precision, \
                     date, time, timestamp, timestamptz, uuid, json or jsonb; quote one that has a comma";

pub(super) fn names_database(node: &Node, connections: &Connections) -> bool {
    connections.named_by(node).is_some_and(|connection| connection.kind == ConnectionKind::Postgres)
}

/// The parts of a URL that say which database it leads to, whoever logs in and how.
fn database_in(url: &str) -> Vec<&str> {
    let (address, options) = url.split_once('?').unwrap_or((url, ""));
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let places = |option: &&str| ["host", "port=", "dbname="].iter().any(|name| option.starts_with(name));
    address.rsplit('@').take(1).chain(options.split('&').filter(places)).collect()
}

impl Reader<'_> {
    pub(super) fn postgres_connection(&mut self, section: &Section, common: Connection) -> Connection {
        let owner = "a postgres connection";
        self.hide_within(section, &["auth", "headers", "webhook"]);
        self.forbid(section, &["auth", "headers"], owner, &format!("put the login in `url`, as in `{EXAMPLE_URL}`"));
        self.forbid(section, &["partitions"], owner, "remove it: one table holds all partitions of a route");
        self.forbid(section, &["webhook", "settle", "limits"], owner, "remove it: a database is only mirrored to");
        let tls = self.optional(section, "tls", Self::tls).unwrap_or_default();
        let url = self.required(section, "url", EXAMPLE_URL, |this, node| this.database_url(node, &tls));
        Connection { kind: ConnectionKind::Postgres, url: url.unwrap_or_default(), tls, ..common }
    }

    /// Messages quote none of it: it can hold a password.
    fn database_url(&mut self, node: &Node, tls: &Tls) -> Option<TemplateText> {
        self.hide(node);
        let text = self.text(node)?.trim().to_owned();
        let template = self.check_template(node, &text, &Sees::only(&["secrets"]))?;
        if template.is_expression() && reads(&text, "secrets") {
            return Some(text);
        }
        let sample = sample_url(&template, "").map_err(|error| self.expression_error(node, &error)).ok()?;
        let is_postgres = |url: &Url| matches!(url.scheme(), "postgres" | "postgresql") && url.has_authority();
        let Some(url) = Url::parse(&sample).ok().filter(is_postgres) else {
            let mend = format!("write it as in `{EXAMPLE_URL}`, or keep all of it in one secret");
            return self.refuse(node, "this is not the URL of a PostgreSQL database", mend);
        };
        let option = |wanted: &str| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
        if (url.password().is_some() || option("password").is_some()) && !reads(&text, "secrets") {
            self.warn_of_credential(node);
        }
        let is_unchecked = option("sslmode").is_some_and(|mode| mode == "disable" || mode == "prefer");
        if is_unchecked && *tls == Tls::System && url.has_host() && !is_loopback(&url) {
            let message = "with this `sslmode`, credentials and rows may travel unencrypted, or to another server";
            self.warn(node, message, "remove it if the database has TLS");
        }
        Some(text)
    }

    /// `route` has a `target` that names a database.
    pub(super) fn mirror(&mut self, route: &Section, connections: &Connections, map: Option<&Value>) -> Option<Mirror> {
        let section =
            self.section(route.get("target")?, "a postgres target", &[&["connection"], TABLE_KEYS].concat())?;
        let owner = "a route to a postgres table";
        self.forbid(route, &["required", "released", "skip"], owner, "remove it; `source.filter` leaves rows out");
        if let Some(node) =
            route.get("map").filter(|_| map.is_some_and(|map| !map.is_object() || map.get("$each").is_some()))
        {
            self.error(node, "a table needs a `map` with a field for each column", "write it as in `name: ${Name}`");
        }
        for at in self.mentions.drain(..).map(|mention| mention.at).collect::<Vec<_>>() {
            self.error(at, format!("{owner} cannot read other routes"), "mirror those too, and join the tables in SQL");
        }
        let table = self.required(&section, "table", "items", Self::table);
        let columns = self.optional(&section, "columns", |this, node| this.columns(node, map));
        let partition_column = self.optional(&section, "partition_column", Self::column_name);
        let (schema, table) = table?;
        Some(Mirror {
            connection: self.connection_of(&section, connections)?.0.clone(),
            schema,
            table,
            columns: columns.unwrap_or_default(),
            partition_column: partition_column.unwrap_or_else(|| Mirror::PARTITION_COLUMN.into()),
        })
    }

    fn table(&mut self, node: &Node) -> Option<(Option<String>, String)> {
        let written = self.literal(node)?;
        let (schema, table) =
            written.split_once('.').map_or((None, &*written), |(schema, table)| (Some(schema), table));
        let is_name = |name: &str| (1..=Mirror::NAME_BYTES).contains(&name.len()) && !name.contains(['\0', '.']);
        if !is_name(table) || !schema.is_none_or(is_name) {
            let mend = format!("write `table` or `schema.table`, with at most {} bytes for each", Mirror::NAME_BYTES);
            return self.refuse(node, "this cannot be the name of a table", mend);
        }
        if table == Mirror::VERSIONS_TABLE {
            return self.refuse(node, "erpsync keeps its own records in this table", "choose another name");
        }
        Some((schema.map(str::to_owned), table.to_owned()))
    }

    fn column_name(&mut self, node: &Node) -> Option<String> {
        let mend = format!("use at most {} bytes, and not `_key` or a system column", Mirror::NAME_BYTES);
        let name = self.literal(node)?;
        if Mirror::is_column_name(&name) {
            Some(name)
        } else {
            self.refuse(node, "this cannot be the name of a column", mend)
        }
    }

    fn columns(&mut self, node: &Node, map: Option<&Value>) -> Option<Vec<(String, ColumnType)>> {
        let entries = self.entries(node)?;
        let column = |entry: &Entry| {
            if let Some(mapped) = map.and_then(Value::as_object).filter(|mapped| !mapped.contains_key(&*entry.key)) {
                let mend = suggest::choose_among(&entry.key, mapped.keys());
                return self.refuse(entry.key_at, format!("`{}` is not a top-level field of `map`", entry.key), mend);
            }
            let kind = ColumnType::parse(&self.text(&entry.value)?);
            Some((
                entry.key.to_string(),
                kind.or_else(|| self.refuse(&entry.value, "this is not a column's type", TYPES))?,
            ))
        };
        Some(entries.into_iter().filter_map(column).collect())
    }

    pub(super) fn check_table_is_own(&mut self, config: &Config, name: &str, route: &Node) {
        let Some(own) = &config.routes[name].mirror else { return };
        let database = |mirror: &Mirror| database_in(&config.connections[&mirror.connection].url);
        // Only the database knows which schema a name without one is in.
        let may_be_same = |other: &Mirror| {
            (database(other), &other.table) == (database(own), &own.table)
                && (other.schema == own.schema || other.schema.is_none() || own.schema.is_none())
        };
        let mut earlier = config.routes.iter().take_while(|(other, _)| *other != name);
        if let Some((other, _)) = earlier.find(|(_, other)| other.mirror.as_ref().is_some_and(may_be_same))
            && let Some(table) = route.get("target").and_then(|target| target.get("table"))
        {
            let mend = "give each route a table of its own, or name two different schemas";
            self.error(table, format!("route `{other}` writes a table of this name too"), mend);
        }
    }
}
