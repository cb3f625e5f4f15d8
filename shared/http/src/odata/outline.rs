//! The entity sets that `$metadata` offers, for a person who has no configuration yet.

use std::collections::{HashMap, HashSet};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::Service;
use super::edm::EdmType;
use super::metadata::{Metadata, attribute};
use crate::{Fault, Result};

pub struct Outline {
    pub namespaces: Vec<String>,
    /// In the order of the document.
    pub sets: Vec<EntitySet>,
}

pub struct EntitySet {
    pub name: String,
    /// Empty if it declares none.
    pub key: Vec<String>,
    /// With the inherited ones, by name.
    pub fields: Vec<SetField>,
    /// Whether the service gives its rows without a filter or a parent.
    pub is_listable: bool,
}

pub struct SetField {
    pub name: String,
    pub time: Option<TimeKind>,
    pub is_filterable: bool,
}

/// From the least exact to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeKind {
    Day,
    WallClock,
    Moment,
}

/// What [`Metadata`] ignores: the container's entity sets, and the restrictions that vendor attributes and the
/// Capabilities vocabulary put on them.
#[derive(Default)]
struct Container {
    namespaces: Vec<String>,
    /// Each with its type's name, without the namespace.
    sets: Vec<(String, String)>,
    unlistable: HashSet<String>,
    unfilterable_by_set: HashMap<String, HashSet<String>>,
    unfilterable_by_type: HashMap<String, HashSet<String>>,
}

impl Outline {
    /// The error says what `text` is instead.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let parsed = Metadata::parse(text).zip(Container::parse(text));
        let (metadata, container) = parsed.ok_or_else(|| what_else(text))?;
        let mut seen = HashSet::new();
        let distinct = container.sets.iter().filter(|(name, _)| seen.insert(name));
        let sets = distinct.map(|(name, type_name)| container.describe(&metadata, name, type_name)).collect();
        Ok(Self { namespaces: container.namespaces, sets })
    }
}

fn what_else(text: &str) -> &'static str {
    let start = text.trim_start().chars().take(2000).collect::<String>().to_lowercase();
    match start.chars().next() {
        None => "it is empty",
        Some('{' | '[') => "it is JSON, and only the XML form can be read",
        _ if start.contains("<html") || start.contains("<!doctype html") => "it is an HTML page, such as a login form",
        _ if start.contains("edmx") => "its XML is damaged or cut off",
        _ if start.contains("<service") || start.contains(":service") => "it is the service's root document",
        _ => "it has no `Edmx` element",
    }
}

impl Container {
    fn parse(xml: &str) -> Option<Self> {
        let (mut reader, mut container) = (Reader::from_str(xml), Self::default());
        // The labels of the open elements that have one, and for each open element whether it has.
        let (mut path, mut is_labelled) = (Vec::new(), Vec::new());
        loop {
            match reader.read_event().ok()? {
                Event::Start(element) => {
                    container.note(&element, &path);
                    let label = label(&element);
                    is_labelled.push(label.is_some());
                    path.extend(label);
                }
                Event::Empty(element) => drop(container.note(&element, &path)),
                Event::Text(text) => container.note_text(text.trim(), &path),
                Event::End(element) if element.local_name().as_ref() == "Edmx" => return Some(container),
                Event::End(_) if is_labelled.pop()? => drop(path.pop()),
                Event::Eof => return None,
                _ => {}
            }
        }
    }

    fn note(&mut self, element: &BytesStart<'_>, path: &[String]) -> Option<()> {
        let get = |name| attribute(element, name);
        let says = |name, value| get(name).as_deref() == Some(value);
        match (element.local_name().as_ref(), path) {
            ("Schema", _) => self.namespaces.push(get("Namespace")?),
            ("EntitySet", _) => {
                if says("sap:addressable", "false") || says("sap:requires-filter", "true") {
                    self.unlistable.insert(get("Name")?);
                }
                self.sets.push((get("Name")?, unqualified(&get("EntityType")?)));
            }
            ("Property", [owner]) if says("sap:filterable", "false") => {
                self.unfilterable_by_type.entry(owner.clone()).or_default().insert(get("Name")?);
            }
            ("PropertyValue", [set, term]) => {
                if let ("ReadRestrictions", "Readable", "false") | ("FilterRestrictions", "RequiresFilter", "true") =
                    (&**term, &*get("Property")?, &*get("Bool")?)
                {
                    self.unlistable.insert(set.clone());
                }
            }
            _ => {}
        }
        Some(())
    }

    fn note_text(&mut self, text: &str, path: &[String]) {
        let [set, term, property] = path else { return };
        match (&**term, &**property) {
            _ if text.is_empty() => {}
            ("FilterRestrictions", "NonFilterableProperties") => {
                self.unfilterable_by_set.entry(set.clone()).or_default().insert(text.into());
            }
            ("FilterRestrictions", "RequiredProperties") => drop(self.unlistable.insert(set.clone())),
            _ => {}
        }
    }

    fn describe(&self, metadata: &Metadata, set: &str, type_name: &str) -> EntitySet {
        let unfilterable = [self.unfilterable_by_set.get(set), self.unfilterable_by_type.get(type_name)];
        let field = |name: &str| SetField {
            name: name.into(),
            time: match metadata.field(set, name) {
                Some((EdmType::Date, _)) => Some(TimeKind::Day),
                Some((EdmType::DateTime, _)) => Some(TimeKind::WallClock),
                Some((EdmType::DateTimeOffset, _)) => Some(TimeKind::Moment),
                _ => None,
            },
            is_filterable: !unfilterable.iter().flatten().any(|names| names.contains(name)),
        };
        EntitySet {
            name: set.into(),
            key: metadata.key(set).unwrap_or_default().into(),
            fields: metadata.field_names(set).into_iter().map(field).collect(),
            is_listable: !self.unlistable.contains(set),
        }
    }
}

/// An annotation means the same inside a set as under `Annotations` that target it, so both get the set's name.
fn label(element: &BytesStart<'_>) -> Option<String> {
    match element.local_name().as_ref() {
        "EntitySet" | "EntityType" => attribute(element, "Name"),
        "Annotations" => Some(attribute(element, "Target")?.split_once('/')?.1.into()),
        "Annotation" => Some(unqualified(&attribute(element, "Term")?)),
        "PropertyValue" => attribute(element, "Property"),
        _ => None,
    }
}

fn unqualified(name: &str) -> String {
    name.rsplit('.').next().unwrap_or(name).into()
}

impl Service {
    /// Fetches `$metadata`.
    pub async fn outline(&self) -> Result<Outline> {
        let reply = self.ask_for_metadata().await?.success()?;
        Outline::parse(&String::from_utf8_lossy(&reply.body))
            .map_err(|why| reply.error(Fault::Malformed, format!("the answer is no OData `$metadata`: {why}")))
    }
}
