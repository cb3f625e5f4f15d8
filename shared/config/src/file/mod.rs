//! From the text of erpsync.yaml to a checked configuration.
//!
//! [`yaml`] parses the text into a tree that keeps lines and columns. The [`reader`] walks that tree and gathers
//! problems. Each section of the file has a module that declares its keys (see [`settings`]) and checks them, and
//! [`schema`] builds the JSON Schema from the same declarations.

pub(crate) mod address;
pub(crate) mod auth;
pub(crate) mod connection;
mod differences;
mod dispatch;
pub(crate) mod entity_source;
pub(crate) mod entity_target;
mod feed;
mod inheritance;
mod mapping;
mod mirror;
mod paging;
mod pair;
pub(crate) mod partitions;
mod payload;
mod problem;
pub(crate) mod reader;
mod redact;
mod refresh;
mod related;
mod removal;
pub(crate) mod request;
pub(crate) mod route;
pub(crate) mod schema;
pub(crate) mod settings;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod templates;
mod tls;
mod trigger;
mod trigger_needs;
pub(crate) mod types;
mod values;
mod verification;
mod webhook;
pub(crate) mod yaml;

use erpsync_core::config::{Config, NO_CONNECTION};
use schemars::json_schema;

use crate::Systems;
use connection::ConnectionSettings;
pub use differences::{Difference, differences};
pub use partitions::partition_name_fault;
pub use problem::Problem;
use problem::{Finding, Location};
use reader::Reader;
pub use redact::is_sensitive;
use route::RouteSettings;
use settings::{Field, Setting, Settings};
use source::RowSettings;
use types::{ByName, Text, inline_schema};
use yaml::Node;

crate::settings! {
    struct FileSettings {
        /// The version of this file's format.
        version: Field<FormatVersion> = required("1"),
        /// The systems, by name.
        connections: Field<ByName<ConnectionSettings>>,
        /// What flows between the systems, by name.
        routes: Field<ByName<RouteSettings>>,
        /// The http or https address at which the outside reaches webhooks. A deployment knows its own.
        public_url: Field<Text>,
    } + {
        "title": "erpsync configuration",
        "description": "The keys of erpsync.yaml and their types. `erpsync check` also checks expressions, references \
                        and which keys go together."
    }
}

enum FormatVersion {}

inline_schema!([] FormatVersion, |_| json_schema!({"const": 1}));

pub const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Checked {
    pub config: Config,
    pub warnings: Vec<Problem>,
}

/// Reads a configuration, or gives its problems in the order of the file.
///
/// `file` is only for messages. `read_file` gives the content of a file that the configuration
/// names (`tls.ca_file`), by the path as written.
pub fn check(
    systems: Systems,
    file: &str,
    text: &str,
    read_file: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Result<Checked, Vec<Problem>> {
    if text.len() > MAX_FILE_BYTES {
        let message = format!("the file has {} bytes, and the limit is {MAX_FILE_BYTES}", text.len());
        let finding = Finding::new(Location::START, message, "check that this is the configuration file");
        return Err(problem::render(file, "", vec![finding], &[]));
    }
    let text = clean(text);
    let root = yaml::parse(&text).map_err(|finding| problem::render(file, &text, vec![finding], &[]))?;
    let mut reader = Reader::new(systems, read_file);
    let config = reader.config(&root);
    let Reader { errors, warnings, credentials, .. } = reader;
    if !errors.is_empty() {
        return Err(problem::render(file, &text, errors, &credentials));
    }
    let config = config.expect("a part is only left out after an error");
    Ok(Checked { config, warnings: problem::render(file, &text, warnings, &credentials) })
}

/// The text of a checked configuration, with each line cut where a credential that is written in it may begin.
pub fn without_credentials(systems: Systems, text: &str) -> String {
    let text = clean(text);
    let mut no_file = |_: &str| Err(String::new());
    let mut reader = Reader::new(systems, &mut no_file);
    yaml::parse(&text).ok().and_then(|root| reader.config(&root));
    let lines: Vec<&str> = text.lines().collect();
    let shown = |(index, line): (usize, &&str)| {
        let is_known = reader.credentials.iter().any(|credential| line.contains(credential.as_str()));
        if redact::only_refers_to_secret(line) && !is_known {
            line.to_string()
        } else {
            redact::line(&lines, index, &reader.credentials)
        }
    };
    lines.iter().enumerate().map(shown).collect::<Vec<_>>().join("\n")
}

fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

impl Reader<'_> {
    fn config(&mut self, root: &Node) -> Option<Config> {
        let file: FileSettings = self.settings(root, "the file")?;
        if let Some(version) = self.node_of(&file.version)
            && version.scalar() != Some("1")
        {
            self.error(version, "this version of the file's format is not known", "write `version: 1`");
        }
        let mut config = Config { public_url: self.read_with(&file.public_url, Self::public_url), ..Config::default() };
        let routes = self.named(&file.routes, "route");
        let names: Vec<_> = routes.iter().map(|(name, _)| *name).collect();
        let routes: Vec<(_, RouteSettings)> =
            routes.iter().filter_map(|(name, node)| Some((*name, self.settings(node, "a route")?))).collect();
        let is_pushed = |source: &Node| RowSettings::of(source).push.is_set();
        if !routes.iter().filter_map(|(_, route)| route.source.node()).any(is_pushed) {
            self.require(&file.connections, "{erp: {type: odata, url: …}}");
        }
        let connections = self.named(&file.connections, "connection");
        self.in_connection = true;
        for (name, node) in &connections {
            config.connections.extend(self.connection(node).map(|connection| (name.to_string(), connection)));
        }
        self.in_connection = false;
        config.connections.insert(NO_CONNECTION.into(), connection::default_connection());
        self.connection_names = connections.iter().map(|(name, _)| name.to_string()).collect();
        self.route_names = names.iter().map(|name| name.to_string()).collect();
        self.connections = config.connections.iter().map(|(name, it)| (name.clone(), it.clone().into())).collect();
        let mut sources = self.sources(&routes, &names);
        let mut references = Vec::new();
        for &(name, ref settings) in &routes {
            let route = self.route(settings, sources.remove(name));
            config.routes.extend(route.map(|route| (name.to_owned(), route)));
            references.extend(self.references.drain(..).map(|reference| (name, reference)));
        }
        references.iter().for_each(|(_, reference)| self.check_route_exists(reference.at, &reference.route));
        if self.errors.is_empty() {
            for (name, reference) in &references {
                self.check_reference(&config, &config.routes[*name], reference);
            }
            routes.iter().for_each(|(name, settings)| self.check_among_routes(&config, name, settings));
            self.check_pairs(&config, &routes);
        }
        if config.routes.values().all(|route| route.source.connection != NO_CONNECTION) {
            config.connections.remove(NO_CONNECTION);
        }
        Some(config)
    }

    /// The checks that need the whole configuration.
    fn check_among_routes(&mut self, config: &Config, name: &str, settings: &RouteSettings) {
        self.check_trigger_needs(config, name, settings);
        if let Some((connection, target)) = config.routes[name].target_connection().zip(settings.target.node()) {
            self.systems.of(&config.connections[connection]).check_among_routes(self, config, name, target);
        }
        let on_mismatch = settings.target.node().and_then(|target| target.get("on_mismatch"));
        if let Some(node) = on_mismatch.filter(|_| config.routes[name].verification.repairs) {
            self.require_readable_target(&config.routes[name], node, "on_mismatch: repair");
        }
        if let Some(rules) = settings.refresh.node() {
            self.check_refresh_needs(config, name, rules);
        }
    }

    fn named<'n>(&mut self, setting: &'n Setting, what: &str) -> Vec<(&'n str, &'n Node)> {
        let entries = setting.node().and_then(|node| self.entries(node)).unwrap_or_default();
        for entry in &entries {
            self.check_name(entry.key_at, &entry.key, what);
        }
        entries.into_iter().map(|entry| (&*entry.key, &entry.value)).collect()
    }

    fn check_name(&mut self, at: Location, name: &str, what: &str) {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
            let help = "use 1 to 64 of the letters a-z and A-Z, digits, `_` and `-`";
            self.error(at, format!("this cannot be the name of a {what}"), help);
        }
    }
}
