//! Walks the tree and gathers problems.
//!
//! A method that gives `None` has reported why. Reading goes on after an error, with a stand-in for
//! the value, so that one check reports as much as it can.

use std::collections::HashMap;

use super::problem::{Finding, Place};
use super::related::Mention;
use super::yaml::{Content, Entry, Node};
use crate::suggest;

pub(super) struct Reader<'a> {
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// Values that may be credentials, to keep out of every rendered line.
    pub credentials: Vec<String>,
    /// Whether the part being read is one where credentials belong.
    pub in_connection: bool,
    /// Of the route being read.
    pub mentions: Vec<Mention>,
    pub read_file: &'a mut dyn FnMut(&str) -> Result<String, String>,
}

/// A map whose keys were checked.
pub(super) struct Section<'n> {
    pub node: &'n Node,
    what: &'static str,
    /// Keys that were suggested for a misspelt one, and so are not reported as missing too.
    suggested: Vec<&'static str>,
}

impl<'n> Section<'n> {
    pub(super) fn get(&self, key: &str) -> Option<&'n Node> {
        self.node.get(key)
    }

    pub(super) fn may_have(&self, key: &str) -> bool {
        self.get(key).is_some() || self.suggested.contains(&key)
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(read_file: &'a mut dyn FnMut(&str) -> Result<String, String>) -> Self {
        Self {
            errors: Vec::new(),
            warnings: Vec::new(),
            credentials: Vec::new(),
            in_connection: false,
            mentions: Vec::new(),
            read_file,
        }
    }

    pub(super) fn error(&mut self, at: impl Into<Place>, message: impl Into<String>, mend: impl Into<String>) {
        self.errors.push(Finding::new(at, message, mend));
    }

    pub(super) fn refuse<T>(
        &mut self,
        at: impl Into<Place>,
        message: impl Into<String>,
        mend: impl Into<String>,
    ) -> Option<T> {
        self.error(at, message, mend);
        None
    }

    pub(super) fn warn(&mut self, at: impl Into<Place>, message: impl Into<String>, mend: impl Into<String>) {
        self.warnings.push(Finding::new(at, message, mend));
    }

    pub(super) fn hide(&mut self, node: &Node) {
        let lines = node.scalar().unwrap_or_default().lines().map(str::trim).filter(|line| !line.is_empty());
        self.credentials.extend(lines.map(str::to_owned));
    }

    /// For keys that are refused: their lines are shown, and any part of them may be a secret.
    pub(super) fn hide_within(&mut self, section: &Section, keys: &[&str]) {
        for node in keys.iter().filter_map(|key| section.get(key)) {
            self.hide(node);
            if let Content::Map(entries) = &node.content {
                entries.iter().for_each(|entry| self.hide(&entry.value));
            }
        }
    }

    pub(super) fn entries<'n>(&mut self, node: &'n Node) -> Option<Vec<&'n Entry>> {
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

    pub(super) fn section<'n>(
        &mut self,
        node: &'n Node,
        what: &'static str,
        keys: &[&'static str],
    ) -> Option<Section<'n>> {
        let mut suggested = Vec::new();
        for entry in self.entries(node)?.into_iter().filter(|entry| !keys.contains(&&*entry.key)) {
            if self.in_connection {
                // The value of a misspelt or misplaced key can be a credential.
                self.hide(&entry.value);
            }
            suggested.extend(suggest::closest(&entry.key, keys));
            let is_stray = matches!(entry.value.content, Content::Null) && suggest::closest(&entry.key, keys).is_none();
            if self.in_connection && is_stray {
                // So can this: in `{password: a,b}` and `{password:b}`, YAML takes the end for a key.
                self.credentials.push(entry.key.to_string());
                let mend = "put a space after each `:`, and quote a value that has a comma in it";
                self.error(entry.key_at, format!("{what} has an unknown key with no value"), mend);
            } else {
                let message = format!("`{}` is not a key of {what}", entry.key);
                self.error(entry.key_at, message, suggest::choose_from(&entry.key, keys));
            }
        }
        Some(Section { node, what, suggested })
    }

    pub(super) fn require<'n>(&mut self, section: &Section<'n>, key: &str, example: &str) -> Option<&'n Node> {
        if !section.may_have(key) {
            self.error(section.node, format!("{} needs `{key}`", section.what), format!("add `{key}: {example}`"));
        }
        section.get(key)
    }

    /// Refuses keys that are known, but not together with what else the section says.
    pub(super) fn forbid(&mut self, section: &Section, keys: &[&str], owner: &str, mend: &str) {
        for entry in keys.iter().filter_map(|key| section.node.entry(key)) {
            self.error(entry.key_at, format!("{owner} takes no `{}`", entry.key), mend);
        }
    }

    pub(super) fn optional<T>(
        &mut self,
        section: &Section,
        key: &str,
        read: impl FnOnce(&mut Self, &Node) -> Option<T>,
    ) -> Option<T> {
        read(self, section.get(key)?)
    }

    pub(super) fn required<T>(
        &mut self,
        section: &Section,
        key: &str,
        example: &str,
        read: impl FnOnce(&mut Self, &Node) -> Option<T>,
    ) -> Option<T> {
        let node = self.require(section, key, example)?;
        read(self, node)
    }
}
