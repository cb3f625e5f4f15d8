//! YAML as a tree that keeps each scalar as written, with its line and column.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarKind, ScanError};

use super::problem::{Finding, Location};
use super::settings::KeySpec;

const MAX_DEPTH: usize = 64;
/// How large the tree may be once every alias is written out.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const NODE_BYTES: usize = 16;

#[derive(Clone)]
pub struct Node {
    pub at: Location,
    pub content: Content,
    /// Whether it is the null of a key that has nothing after it.
    pub is_left_out: bool,
    depth: usize,
    expanded_bytes: usize,
}

#[derive(Clone)]
pub enum Content {
    Null,
    Scalar(Rc<str>, ScalarKind),
    List(Rc<[Node]>),
    /// With merge keys resolved. A key that is written twice is here twice.
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: Rc<str>,
    pub key_at: Location,
    pub value: Node,
}

impl Node {
    pub fn scalar(&self) -> Option<&str> {
        if let Content::Scalar(text, _) = &self.content { Some(text) } else { None }
    }

    /// Letter case and blanks at the ends do not count.
    pub fn is_word(&self, word: &str) -> bool {
        self.scalar().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// A list's items. Anything else counts as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { std::slice::from_ref(self) }
    }

    /// Like [`Self::items`], for a key that may be left without a value.
    pub(super) fn items_or_none(&self) -> &[Self] {
        if matches!(self.content, Content::Null) { &[] } else { self.items() }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|entry| &*entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value)
    }

    pub(super) fn entries_among(&self, keys: &[KeySpec]) -> Vec<&Entry> {
        keys.iter().filter_map(|key| self.entry(key.name)).collect()
    }

    pub(super) fn has_any(&self, keys: &[KeySpec]) -> bool {
        !self.entries_among(keys).is_empty()
    }
}

impl From<&Node> for Location {
    fn from(node: &Node) -> Self {
        node.at
    }
}

impl From<&Marker> for Location {
    fn from(marker: &Marker) -> Self {
        Self { line: marker.line().max(1), column: marker.col() + 1 }
    }
}

pub(super) fn parse(text: &str) -> Result<Node, Finding> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(&error, text))?;
        builder.take(event, Location::from(&span.start))?;
    }
    let root = builder.root.filter(|root| !matches!(root.content, Content::Null));
    root.ok_or_else(|| Finding::new(Location::START, "the file is empty", "`erpsync init` writes a starting file"))
}

fn explain(error: &ScanError, text: &str) -> Finding {
    let at = Location::from(error.marker());
    let line = text.lines().nth(at.line - 1).unwrap_or_default();
    let is_unquoted = |before: &str| ['"', '\''].iter().all(|quote| before.matches(*quote).count() % 2 == 0);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        too_deep(at)
    } else if let Some(tab) = indenting_tab(error, text) {
        Finding::new(tab, "this line is indented with a tab, which YAML does not allow", "indent with spaces")
    } else if let Some(space) = odd_space_near(at, text) {
        Finding::new(
            space,
            "this is a no-break or other special space, which YAML takes for text",
            "type a plain space",
        )
    } else if line.starts_with("```") {
        Finding::new(at, "this line is a Markdown code fence", "remove it")
    } else if line.split_once("${").is_some_and(|(before, _)| is_unquoted(before)) {
        let help = "put the whole value in quotes, as in '${…}': YAML needs that inside { } and [ ], and around `: `";
        Finding::new(at, "YAML cannot read this line, which has an unquoted `${…}`", help)
    } else if line.split_once(": {{").is_some_and(|(before, _)| is_unquoted(before)) {
        double_braces(at)
    } else {
        let help = "check the indentation and brackets; quote a value that has `: ` in it or starts with a symbol";
        Finding::new(at, format!("this is not valid YAML: {}", error.info()), help)
    }
}

fn double_braces(at: Location) -> Finding {
    Finding::new(at, "`{{…}}` computes nothing", "write `${Name}`; to send this very text, write `${'{{Name}}'}`")
}

/// The parser blames a tab that follows a plain value on the line where that value starts.
fn indenting_tab(error: &ScanError, text: &str) -> Option<Location> {
    let reach = if error.info().contains("a tab") { usize::MAX } else { 1 };
    let lines = text.lines().zip(1..).skip(Location::from(error.marker()).line - 1);
    lines.take(reach).find_map(|(line, number)| {
        let column = line.chars().take_while(|it| it.is_whitespace()).position(|it| it == '\t')?;
        Some(Location { line: number, column: column + 1 })
    })
}

/// A special space before a key or a value. The parser reports it only on the next line that has content.
fn odd_space_near(at: Location, text: &str) -> Option<Location> {
    let has_content = |(line, _): &(&str, usize)| line.trim_start().chars().next().is_some_and(|first| first != '#');
    let lines: Vec<_> = text.lines().zip(1..=at.line).filter(has_content).collect();
    lines[lines.len().saturating_sub(2)..].iter().find_map(|&(line, number)| {
        let value = line.split_once(':').map_or(line, |(_, value)| value).trim_start();
        let column = line[..line.len() - value.len()].chars().position(|it| it.is_whitespace() && !it.is_ascii())?;
        Some(Location { line: number, column: column + 1 })
    })
}

fn too_deep(at: Location) -> Finding {
    Finding::new(at, format!("the file nests more than {MAX_DEPTH} deep"), "nest less deeply")
}

/// A list or a map whose end has not been reached yet.
struct Open {
    at: Location,
    anchor: usize,
    children: Vec<Node>,
    bytes_before: usize,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    expanded_bytes: usize,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, at: Location) -> Result<(), Finding> {
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
            return Err(Finding::new(at, "YAML tags are not supported", "quote a value that starts with `!`"));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_left_out = style.is_omitted();
                let style = if tag.is_some() { ScalarKind::DoubleQuoted } else { style.kind() };
                let is_null = style == ScalarKind::Plain && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let expanded_bytes = self.count(NODE_BYTES + value.len(), at)?;
                let content = if is_null { Content::Null } else { Content::Scalar(value.into(), style) };
                self.add(Node { at, content, is_left_out, depth: 0, expanded_bytes }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let looped = || Finding::new(at, "this alias is inside what it names", "write the value out");
                let node = self.anchors.get(&anchor_id).cloned().ok_or_else(looped)?;
                self.count(node.expanded_bytes, at)?;
                self.add(Node { at, ..node }, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { at, anchor: anchor_id, children: Vec::new(), bytes_before: self.expanded_bytes });
                self.count(NODE_BYTES, at)?;
                self.check_depth(0, at)
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Content::List(items.into()))),
            Event::MappingEnd { .. } => self.close(pair_up),
            _ => Ok(()),
        }
    }

    fn count(&mut self, bytes: usize, at: Location) -> Result<usize, Finding> {
        self.expanded_bytes += bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            let message = format!("with its aliases written out, the file is over {} MiB", MAX_EXPANDED_BYTES >> 20);
            return Err(Finding::new(at, message, "use fewer aliases inside anchors"));
        }
        Ok(bytes)
    }

    fn check_depth(&self, below: usize, at: Location) -> Result<(), Finding> {
        if self.open.len() + below > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(())
    }

    fn close(&mut self, content: fn(Vec<Node>) -> Result<Content, Finding>) -> Result<(), Finding> {
        let Open { at, anchor, children, bytes_before } = self.open.pop().expect("the parser ends what it started");
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let expanded_bytes = self.expanded_bytes - bytes_before;
        self.add(Node { at, content: content(children)?, is_left_out: false, depth, expanded_bytes }, anchor)
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Finding> {
        self.check_depth(node.depth, node.at)?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &self.root) {
            (Some(parent), _) => parent.children.push(node),
            (None, None) => self.root = Some(node),
            (None, Some(_)) if matches!(node.content, Content::Null) => {}
            (None, Some(_)) => return Err(Finding::new(&node, "a second document starts here", "remove the `---`")),
        }
        Ok(())
    }
}

/// Keys that are written out win over merged ones, and earlier merged ones over later.
fn pair_up(children: Vec<Node>) -> Result<Content, Finding> {
    let is_merge = |key: &Node| matches!(&key.content, Content::Scalar(text, ScalarKind::Plain) if &**text == "<<");
    let mut taken: HashSet<&str> = children.iter().step_by(2).filter_map(Node::scalar).collect();
    let mut entries = Vec::new();
    for [key, value] in children.as_chunks().0 {
        if is_merge(key) {
            entries.extend(merged(value)?.into_iter().filter(|entry| taken.insert(&entry.key)).cloned());
        } else if let Content::Scalar(text, _) = &key.content {
            // An empty value has no location of its own.
            let at = if matches!(value.content, Content::Null) { key.at } else { value.at };
            entries.push(Entry { key: text.clone(), key_at: key.at, value: Node { at, ..value.clone() } });
        } else if matches!(key.content, Content::Map(_)) && value.is_left_out {
            return Err(double_braces(key.at));
        } else {
            return Err(Finding::new(key, "a key must be text", "put it in quotes"));
        }
    }
    Ok(Content::Map(entries.into()))
}

fn merged(value: &Node) -> Result<Vec<&Entry>, Finding> {
    let mut entries = Vec::new();
    for source in value.items() {
        let Content::Map(more) = &source.content else {
            return Err(Finding::new(source, "`<<` merges only keys with values", "write `<<: *anchor`"));
        };
        entries.extend(more.iter());
    }
    Ok(entries)
}
