//! Walks the YAML tree and gathers problems.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use erpsync_core::config::Connection;

use super::problem::{Finding, Location};
use super::related::RouteReference;
use super::settings::{Field, KeySpec, Section, Setting, Settings};
use super::types::Read;
use super::yaml::{Content, Entry, Node};
use crate::{Systems, suggest};

/// The state of one check of a file.
///
/// A method that gives `None` has reported why. Reading goes on after an error, with a placeholder for the value, so
/// that one check reports as much as it can.
pub struct Reader<'a> {
    pub(super) systems: Systems,
    pub(super) errors: Vec<Finding>,
    pub(super) warnings: Vec<Finding>,
    /// Values that may be credentials, to keep out of every rendered line.
    pub(super) credentials: Vec<String>,
    /// Whether a connection is being read, where any value may be a credential.
    pub(super) in_connection: bool,
    /// All that the file declares, in its order.
    pub(super) connection_names: Vec<String>,
    pub(super) route_names: Vec<String>,
    /// The connections that could be read far enough to check routes against them.
    pub(super) connections: BTreeMap<String, Rc<Connection>>,
    /// The other routes that the current route's expressions name.
    pub(super) references: Vec<RouteReference>,
    pub(super) read_file: &'a mut dyn FnMut(&str) -> Result<String, String>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(systems: Systems, read_file: &'a mut dyn FnMut(&str) -> Result<String, String>) -> Self {
        Self {
            systems,
            errors: Vec::new(),
            warnings: Vec::new(),
            credentials: Vec::new(),
            in_connection: false,
            connection_names: Vec::new(),
            route_names: Vec::new(),
            connections: BTreeMap::new(),
            references: Vec::new(),
            read_file,
        }
    }

    pub fn error(&mut self, at: impl Into<Location>, message: impl Into<String>, help: impl Into<String>) {
        self.errors.push(Finding::new(at, message, help));
    }

    /// Reports an error, and gives `None`.
    pub fn refuse<T>(
        &mut self,
        at: impl Into<Location>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.error(at, message, help);
        None
    }

    pub fn warn(&mut self, at: impl Into<Location>, message: impl Into<String>, help: impl Into<String>) {
        self.warnings.push(Finding::new(at, message, help));
    }

    /// Keeps the node's text out of every line that a problem shows.
    pub fn hide(&mut self, node: &Node) {
        let lines = node.scalar().unwrap_or_default().lines().map(str::trim).filter(|line| !line.is_empty());
        self.credentials.extend(lines.map(str::to_owned));
    }

    /// For keys that are refused: their lines are shown, and any part of them may be a secret.
    pub fn hide_within(&mut self, settings: &[&Setting]) {
        for node in settings.iter().filter_map(|setting| setting.node()) {
            self.hide(node);
            if let Content::Map(entries) = &node.content {
                entries.iter().for_each(|entry| self.hide(&entry.value));
            }
        }
    }

    /// The entries of a map. A key that is written twice is reported, and left out the second time.
    pub fn entries<'n>(&mut self, node: &'n Node) -> Option<Vec<&'n Entry>> {
        let entries = match &node.content {
            Content::Null => return Some(Vec::new()),
            Content::Map(entries) => entries,
            _ => return self.refuse(node, "expected keys with values here", "write `key: value`, one to a line"),
        };
        let mut first_lines = HashMap::new();
        let mut distinct = Vec::new();
        for entry in entries.iter() {
            if let Some(line) = first_lines.get(&entry.key) {
                let message = format!("`{}` is written twice; the first is on line {line}", entry.key);
                self.error(entry.key_at, message, "remove or rename one");
            } else {
                first_lines.insert(&entry.key, entry.key_at.line);
                distinct.push(entry);
            }
        }
        Some(distinct)
    }

    /// Reports the keys of a map that `S` does not declare. `what` names the map in messages.
    pub fn settings<S: Settings>(&mut self, node: &Node, what: &str) -> Option<S> {
        self.section(node, what, S::keys()).map(|section| S::bind(&section))
    }

    pub(super) fn section(&mut self, node: &Node, what: &str, keys: Vec<KeySpec>) -> Option<Section> {
        let names: Vec<_> = keys.iter().map(|key| key.name).collect();
        let mut suggested = Vec::new();
        for entry in self.entries(node)?.into_iter().filter(|entry| !names.contains(&&*entry.key)) {
            if self.in_connection {
                // The value of a misspelt or misplaced key can be a credential.
                self.hide(&entry.value);
            }
            let closest = suggest::closest(&entry.key, &names);
            suggested.extend(closest);
            if self.in_connection && matches!(entry.value.content, Content::Null) && closest.is_none() {
                // So can the key itself: in `{password: a,b}` and `{password:b}`, YAML takes the end for a key.
                self.credentials.push(entry.key.to_string());
                let help = "put a space after each `:`, and quote a value that has a comma in it";
                self.error(entry.key_at, format!("{what} has an unknown key with no value"), help);
            } else {
                let message = format!("`{}` is not a key of {what}", entry.key);
                self.error(entry.key_at, message, suggest::choose_from(&entry.key, &names));
            }
        }
        Some(Section { node: node.clone(), what: what.into(), keys: keys.into(), suggested: suggested.into() })
    }

    /// Gives `None` also if the key is not set, which is an error only if it is declared as required.
    pub fn read<T: Read>(&mut self, field: &Field<T>) -> Option<T::Value> {
        self.read_with(field, T::read)
    }

    /// Like [`Self::read`], with empty text or an empty list in place of `None`.
    pub fn read_or_empty<T: Read<Value: Default>>(&mut self, field: &Field<T>) -> T::Value {
        self.read(field).unwrap_or_default()
    }

    /// Like [`Self::read`], for a value whose reading depends on where it stands.
    pub fn read_with<T>(&mut self, setting: &Setting, read: impl FnOnce(&mut Self, &Node) -> Option<T>) -> Option<T> {
        let node = self.node_of(setting)?;
        read(self, node)
    }

    /// Like [`Self::read`], without reading the value.
    pub fn node_of<'s>(&mut self, setting: &'s Setting) -> Option<&'s Node> {
        match setting.example() {
            Some(example) => self.require(setting, example),
            None => setting.node(),
        }
    }

    /// For a key that is required only together with what else the file says.
    pub fn require<'s>(&mut self, setting: &'s Setting, example: &str) -> Option<&'s Node> {
        let Setting { name, section } = setting;
        if !setting.may_be_set() {
            self.error(&section.node, format!("{} needs `{name}`", section.what), format!("add `{name}: {example}`"));
        }
        setting.node()
    }

    /// Refuses keys that are known, but not together with what else the file says.
    pub fn forbid(&mut self, settings: &[&Setting], owner: &str, help: &str) {
        self.forbid_entries(settings.iter().filter_map(|setting| setting.entry()).collect(), owner, help);
    }

    /// Like [`Self::forbid`], for whole lists of keys.
    pub(super) fn forbid_keys(&mut self, section: &Section, keys: &[KeySpec], owner: &str, help: &str) {
        self.forbid_entries(section.node.entries_among(keys), owner, help);
    }

    fn forbid_entries(&mut self, entries: Vec<&Entry>, owner: &str, help: &str) {
        for entry in entries {
            self.error(entry.key_at, format!("{owner} takes no `{}`", entry.key), help);
        }
    }
}
