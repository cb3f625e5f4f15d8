//! The settings of a `postgres` connection, and of the tables that routes are mirrored to.

use erpsync_config::system::{
    ConnectionSettings, Endpoint, Entry, Field, KeySpec, MapOf, Node, Reader, Role, Section, Settings, System,
    SystemCapabilities, Text, Visible, choose_among, is_loopback, reads, sample_url,
};
use erpsync_core::config::{self, Connection, Mirror, TemplateText, Tls};
use serde_json::{Value, json};
use url::Url;

use super::types::ColumnType;

pub(super) const KEY_COLUMN: &str = "_key";
const PARTITION_COLUMN: &str = "_partition";
/// It lies beside the mirrors of a schema, and has the version that each partition shows.
pub(super) const VERSIONS_TABLE: &str = "erpsync_versions";
/// PostgreSQL cuts longer names short.
pub(super) const NAME_BYTES: usize = 63;

const EXAMPLE_URL: &str = "postgres://erpsync:${secrets.DB_PASSWORD}@db.example.com/reports";
const TYPES: &str = "use text, varchar(N), boolean, smallint, integer, bigint, numeric, numeric(P,S), double precision, \
                     date, time, timestamp, timestamptz, uuid, json or jsonb; quote one that has a comma";
const LOGIN_IN_URL: &str =
    "put the login in `url`, as in `postgres://erpsync:${secrets.DB_PASSWORD}@db.example.com/reports`";
const ONLY_MIRRORED: &str = "remove it: a database is only mirrored to";

erpsync_config::settings! {
    struct Own {
        /// The database's address, as in `postgres://sync:${secrets.DB}@db.example.com/reports`.
        url: Field<Text> = required(EXAMPLE_URL),
        auth: Field<Text> = refused(LOGIN_IN_URL),
        headers: Field<Text> = refused(LOGIN_IN_URL),
        partitions: Field<Text> = refused("remove it: one table holds all partitions of a route"),
        webhook: Field<Text> = refused(ONLY_MIRRORED),
        settle: Field<Text> = refused(ONLY_MIRRORED),
        limits: Field<Text> = refused(ONLY_MIRRORED),
    }

    struct Table {
        /// For PostgreSQL: the table, or schema.table, that erpsync creates and keeps equal to the version.
        table: Field<Text>,
        /// For PostgreSQL: column types by field, as in {Amount: "numeric(19,2)"}. The default is from the source's
        /// metadata.
        columns: Field<MapOf<Text>>,
        /// For PostgreSQL: the name of the column that holds the partition.
        partition_column: Field<Text> = default(PARTITION_COLUMN),
    }
}

pub(crate) struct Config;

impl System for Config {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn title(&self) -> &'static str {
        "PostgreSQL"
    }

    fn capabilities(&self) -> SystemCapabilities {
        SystemCapabilities { role: Role::Tables, locate: Some(locate), ..SystemCapabilities::default() }
    }

    fn connection_keys(&self) -> Vec<KeySpec> {
        Own::keys()
    }

    fn connection(&self, reader: &mut Reader, section: &Section, common: Connection) -> Option<Connection> {
        let own = Own::bind(section);
        reader.hide_within(&[&own.auth, &own.headers, &own.webhook]);
        let tls = reader.read_with(&ConnectionSettings::bind(section).tls, Reader::tls).unwrap_or_default();
        let url = reader.read_with(&own.url, |reader, node| database_url(reader, node, &tls));
        Some(Connection { url: url.unwrap_or_default(), tls, ..common })
    }

    fn target_keys(&self) -> Vec<KeySpec> {
        Table::keys()
    }

    fn table(&self, reader: &mut Reader, section: &Section, map: Option<&Value>) -> Option<Mirror> {
        let settings = Table::bind(section);
        let name = reader.require(&settings.table, "items").and_then(|node| table(reader, node));
        let columns = reader.read_with(&settings.columns, |reader, node| columns(reader, node, map));
        let partition_column = reader.read_with(&settings.partition_column, column_name);
        let (schema, table) = name?;
        Some(Mirror {
            connection: String::new(),
            schema,
            table,
            columns: columns.unwrap_or_default(),
            partition_column: partition_column.unwrap_or_else(|| PARTITION_COLUMN.into()),
        })
    }

    /// No two routes may write the same table.
    fn check_among_routes(&self, reader: &mut Reader, config: &config::Config, route: &str, target: &Node) {
        let Some(own) = &config.routes[route].mirror else { return };
        let database = |mirror: &Mirror| database_in(&config.connections[&mirror.connection].url);
        // Only the database knows which schema a name without one is in.
        let may_be_same = |other: &Mirror| {
            (database(other), &other.table) == (database(own), &own.table)
                && (other.schema == own.schema || other.schema.is_none() || own.schema.is_none())
        };
        let mut earlier = config.routes.iter().take_while(|(other, _)| *other != route);
        if let Some((other, _)) = earlier.find(|(_, other)| other.mirror.as_ref().is_some_and(may_be_same)) {
            let message = format!("route `{other}` writes a table of this name too");
            let help = "give each route a table of its own, or name two different schemas";
            reader.error(Table::of(target).table.node_or_section(), message, help);
        }
    }
}

/// Messages quote none of it: it can hold a password.
fn database_url(reader: &mut Reader, node: &Node, tls: &Tls) -> Option<TemplateText> {
    reader.hide(node);
    let text = reader.text(node)?.trim().to_owned();
    let template = reader.check_template(node, &text, &Visible::only(&["secrets"]))?;
    if template.is_expression() && reads(&text, "secrets") {
        return Some(text);
    }
    let sample = sample_url(&template, "").map_err(|error| reader.expression_error(node, &error)).ok()?;
    let is_postgres = |url: &Url| matches!(url.scheme(), "postgres" | "postgresql") && url.has_authority();
    let Some(url) = Url::parse(&sample).ok().filter(is_postgres) else {
        let help = format!("write it as in `{EXAMPLE_URL}`, or keep all of it in one secret");
        return reader.refuse(node, "this is not the URL of a PostgreSQL database", help);
    };
    let option = |wanted: &str| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value);
    if (url.password().is_some() || option("password").is_some()) && !reads(&text, "secrets") {
        reader.warn_of_credential(node);
    }
    let is_unchecked = option("sslmode").is_some_and(|mode| mode == "disable" || mode == "prefer");
    if is_unchecked && *tls == Tls::System && url.has_host() && !is_loopback(&url) {
        let message = "with this `sslmode`, credentials and rows may travel unencrypted, or to another server";
        reader.warn(node, message, "remove it if the database has TLS");
    }
    Some(text)
}

/// The parts of a `url`, as it is written, that say which database it leads to, whoever logs in and how.
fn database_in(url: &str) -> Vec<&str> {
    let (address, options) = url.split_once('?').unwrap_or((url, ""));
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let places = |option: &&str| ["host", "port=", "dbname="].iter().any(|name| option.starts_with(name));
    address.rsplit('@').take(1).chain(options.split('&').filter(places)).collect()
}

/// Where a URL leads once its secrets are filled in. It may list several hosts, or none, which [`Url`] refuses.
fn locate(url: &str) -> Option<Endpoint> {
    // These parameters say which database is meant. The others say how to connect.
    const PARAMETERS: [&str; 5] = ["host", "hostaddr", "port", "dbname", "options"];
    let (_, rest) = url.split_once("://")?;
    let (login, rest) = rest.split_once('@').unwrap_or(("", rest));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, name) = address.split_once('/').unwrap_or((address, ""));
    // Without a name, the database is the user's own.
    let name = if name.is_empty() { login.split(':').next().unwrap_or_default() } else { name };
    let mut query: Vec<(String, String)> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    query.retain(|(name, _)| PARAMETERS.contains(&name.as_str()));
    query.sort();
    let host = hosts.trim_end_matches(":5432").to_lowercase();
    Some(Endpoint { scheme: "postgres", host, path: name.to_owned(), query })
}

/// Whether PostgreSQL takes it unchanged as the name of a column.
pub(super) fn is_column_name(name: &str) -> bool {
    let is_reserved = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", KEY_COLUMN].contains(&name);
    (1..=NAME_BYTES).contains(&name.len()) && !name.contains('\0') && !is_reserved
}

fn table(reader: &mut Reader, node: &Node) -> Option<(Option<String>, String)> {
    let written = reader.literal(node)?;
    let (schema, table) = written.split_once('.').map_or((None, &*written), |(schema, table)| (Some(schema), table));
    let is_name = |name: &str| (1..=NAME_BYTES).contains(&name.len()) && !name.contains(['\0', '.']);
    if !is_name(table) || !schema.is_none_or(is_name) {
        let help = format!("write `table` or `schema.table`, with at most {NAME_BYTES} bytes for each");
        return reader.refuse(node, "this cannot be the name of a table", help);
    }
    if table == VERSIONS_TABLE {
        return reader.refuse(node, "erpsync keeps its own records in this table", "choose another name");
    }
    Some((schema.map(str::to_owned), table.to_owned()))
}

fn column_name(reader: &mut Reader, node: &Node) -> Option<String> {
    let help = format!("use at most {NAME_BYTES} bytes, and not `_key` or a system column");
    let name = reader.literal(node)?;
    if is_column_name(&name) { Some(name) } else { reader.refuse(node, "this cannot be the name of a column", help) }
}

fn columns(reader: &mut Reader, node: &Node, map: Option<&Value>) -> Option<Vec<(String, Value)>> {
    let entries = reader.entries(node)?;
    let column = |entry: &Entry| {
        if let Some(mapped) = map.and_then(Value::as_object).filter(|mapped| !mapped.contains_key(&*entry.key)) {
            let help = choose_among(&entry.key, mapped.keys());
            return reader.refuse(entry.key_at, format!("`{}` is not a top-level field of `map`", entry.key), help);
        }
        let kind = ColumnType::parse(&reader.text(&entry.value)?);
        let kind = kind.or_else(|| reader.refuse(&entry.value, "this is not a column's type", TYPES))?;
        Some((entry.key.to_string(), json!(kind)))
    };
    Some(entries.into_iter().filter_map(column).collect())
}

#[cfg(test)]
mod tests {
    use super::locate;

    #[test]
    fn a_database_is_the_same_whoever_logs_in_and_however() {
        let of = |url| locate(url).unwrap();
        let plain = of("postgres://db.example.com/reports");
        assert_eq!(of("postgresql://me:pw@DB.example.com:5432/reports?sslmode=require"), plain);
        assert_eq!(of("postgres://reports:pw@db.example.com"), plain);
        assert_ne!(of("postgres://db.example.com/tests"), plain);
        assert_ne!(of("postgres://db.example.com:5433/reports"), plain);
    }
}
