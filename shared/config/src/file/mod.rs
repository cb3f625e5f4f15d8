//! From the text of erpsync.yaml to a checked configuration.

mod address;
mod auth;
mod connection;
mod differences;
mod dispatch;
mod entity;
mod feed;
mod lineage;
mod magento;
mod mirror;
mod named_connection;
mod named_source;
mod paging;
mod partitions;
mod payload;
mod problem;
mod reader;
mod redact;
mod refresh;
mod related;
mod removal;
mod request;
mod route;
mod scalars;
mod shape;
mod source;
mod target;
mod templates;
mod tls;
mod trigger;
mod trigger_needs;
mod webhook;
mod yaml;

use erpsync_core::config::{Config, NO_CONNECTION};

pub use differences::{Difference, differences};
pub use partitions::partition_name_fault;
pub use problem::Problem;
use problem::{Finding, Place};
use reader::Reader;
pub use redact::is_sensitive;
use yaml::Node;

/// The file's JSON Schema, for editors. `tests/console/test_schema.py` holds it against the reader.
pub const SCHEMA: &str = include_str!("../../erpsync.schema.json");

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
    file: &str,
    text: &str,
    read_file: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Result<Checked, Vec<Problem>> {
    if text.len() > MAX_FILE_BYTES {
        let message = format!("the file has {} bytes, and the limit is {MAX_FILE_BYTES}", text.len());
        let finding = Finding::new(Place::START, message, "check that this is the configuration file");
        return Err(problem::render(file, "", vec![finding], &[]));
    }
    let text = clean(text);
    let root = yaml::parse(&text).map_err(|finding| problem::render(file, &text, vec![finding], &[]))?;
    let mut reader = Reader::new(read_file);
    let config = reader.config(&root);
    let Reader { errors, warnings, credentials, .. } = reader;
    if !errors.is_empty() {
        return Err(problem::render(file, &text, errors, &credentials));
    }
    let config = config.expect("a part is only left out after an error");
    Ok(Checked { config, warnings: problem::render(file, &text, warnings, &credentials) })
}

/// The text of a checked configuration, with each line cut where a credential that is written in it may begin.
pub fn without_credentials(text: &str) -> String {
    let (text, mut no_file) = (clean(text), |_: &str| Err(String::new()));
    let mut reader = Reader::new(&mut no_file);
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
        let top = self.section(root, "the file", &["version", "connections", "routes", "public_url"])?;
        if let Some(version) = self.require(&top, "version", "1")
            && version.scalar() != Some("1")
        {
            self.error(version, "this version of the file's format is not known", "write `version: 1`");
        }
        let mut config =
            Config { public_url: self.optional(&top, "public_url", Self::public_url), ..Config::default() };
        let routes = self.named(top.get("routes"), "route");
        let is_pushed = |route: &Node| route.get("source").is_some_and(|source| source.get("push").is_some());
        if !routes.iter().any(|(_, route)| is_pushed(route)) {
            self.require(&top, "connections", "{erp: {type: odata, url: …}}");
        }
        let connections = self.named(top.get("connections"), "connection");
        self.in_connection = true;
        for (name, node) in &connections {
            config.connections.extend(self.connection(node).map(|connection| (name.to_string(), connection)));
        }
        self.in_connection = false;
        config.connections.insert(NO_CONNECTION.into(), connection::stand_in());
        let names: Vec<_> = connections.iter().map(|(name, _)| *name).collect();
        let known = route::Connections { names: &names, sound: &config.connections };
        let names: Vec<_> = routes.iter().map(|(name, _)| *name).collect();
        let sections: Vec<_> =
            routes.iter().filter_map(|(name, node)| Some((*name, self.route_section(node)?))).collect();
        let mut sources = self.sources(&sections, &names, &known);
        let mut mentions = Vec::new();
        for &(name, ref section) in &sections {
            let route = self.route(section, sources.remove(name), &known, &names);
            config.routes.extend(route.map(|route| (name.to_owned(), route)));
            mentions.extend(self.mentions.drain(..).map(|mention| (name, mention)));
        }
        mentions.iter().for_each(|(_, mention)| self.check_route_exists(mention, &names));
        if self.errors.is_empty() {
            mentions.iter().for_each(|(name, mention)| self.check_mention(&config, &config.routes[*name], mention));
            for (name, node) in routes {
                self.check_trigger_needs(&config, name, node);
                self.check_table_is_own(&config, name, node);
                node.get("refresh").into_iter().for_each(|rules| self.check_refresh_needs(&config, name, rules));
            }
        }
        if config.routes.values().all(|route| route.source.connection != NO_CONNECTION) {
            config.connections.remove(NO_CONNECTION);
        }
        Some(config)
    }

    fn named<'n>(&mut self, node: Option<&'n Node>, what: &str) -> Vec<(&'n str, &'n Node)> {
        let entries = node.and_then(|node| self.entries(node)).unwrap_or_default();
        for entry in &entries {
            self.check_name(entry.key_at, &entry.key, what);
        }
        entries.into_iter().map(|entry| (&*entry.key, &entry.value)).collect()
    }

    fn check_name(&mut self, at: Place, name: &str, what: &str) {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
            let mend = "use 1 to 64 of the letters a-z and A-Z, digits, `_` and `-`";
            self.error(at, format!("this cannot be the name of a {what}"), mend);
        }
    }
}
