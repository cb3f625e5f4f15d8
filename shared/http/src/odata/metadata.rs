//! What `$metadata` says of the version, of keys and of fields' types.

use std::collections::{BTreeSet, HashMap};

use erpsync_core::fields::FieldType;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::Value;

use super::edm::{EdmType, Version, field_type};

#[derive(Default)]
pub(super) struct Metadata {
    pub(super) version: Version,
    /// Whether JSON has dates as `/Date(ms)/`, which ended with v3.
    pub(super) has_epoch_dates: bool,
    /// Entity sets and contained collections, with their types' names.
    sets: HashMap<String, String>,
    entity_types: HashMap<String, EntityType>,
    /// Enumerations and type definitions.
    scalar_types: HashMap<String, EdmType>,
    /// The same and complex types, by what their values are read as.
    value_types: HashMap<String, FieldType>,
    aliases: HashMap<String, String>,
}

#[derive(Default)]
struct EntityType {
    base: Option<String>,
    key: Vec<String>,
    /// Whether a property counts towards an ETag, as v2 and v3 declare it.
    has_etag: bool,
    /// Each one's type, and whether it may be null.
    properties: HashMap<String, (String, bool)>,
    /// Their names, in the document's order.
    order: Vec<String>,
    /// The navigation properties, each with its records' type. Before v4 they state none.
    relations: HashMap<String, Option<String>>,
}

/// Where the parser is.
#[derive(Default)]
struct ParserState {
    namespace: String,
    entity_type: Option<String>,
}

impl Metadata {
    /// `None` unless `xml` is a whole EDMX document.
    pub(super) fn parse(xml: &str) -> Option<Self> {
        let mut reader = Reader::from_str(xml);
        let mut metadata: Option<Self> = None;
        let mut state = ParserState::default();
        loop {
            match reader.read_event().ok()? {
                Event::Start(element) | Event::Empty(element) => match &mut metadata {
                    Some(metadata) => drop(metadata.note(&element, &mut state)),
                    None => metadata = Some(Self::from_root(&element)?),
                },
                Event::End(element) if element.local_name().as_ref() == "Edmx" => return metadata,
                Event::Eof => return None,
                _ => {}
            }
        }
    }

    /// A field's type, and whether it may be null. `entity` may be a path, as in `companies(1)/items`.
    pub(super) fn field(&self, entity: &str, field: &str) -> Option<(EdmType, bool)> {
        let (name, nullable) = self.lineage(entity).find_map(|owner| owner.properties.get(field))?;
        let declared = self.scalar_types.get(&self.unaliased(name)).cloned();
        Some((declared.unwrap_or_else(|| EdmType::named(name)), *nullable))
    }

    pub(super) fn key(&self, entity: &str) -> Option<&[String]> {
        self.lineage(entity).map(|owner| &owner.key[..]).find(|key| !key.is_empty())
    }

    /// An entity's properties, those of its base types first. Streams, and types from other documents, are left out.
    pub(super) fn field_types(&self, entity: &str) -> Vec<(&str, FieldType)> {
        let mut fields = Vec::new();
        for owner in self.lineage(entity).collect::<Vec<_>>().into_iter().rev() {
            for name in &owner.order {
                let written = &owner.properties[name].0;
                let declared = field_type(written).or_else(|| self.value_types.get(&self.unaliased(written)).copied());
                fields.retain(|(inherited, _)| inherited != name);
                fields.extend(declared.map(|declared| (name.as_str(), declared)));
            }
        }
        fields
    }

    pub(super) fn field_names(&self, entity: &str) -> BTreeSet<&str> {
        self.lineage(entity).flat_map(|owner| owner.properties.keys()).map(String::as_str).collect()
    }

    /// The item of `$expand` that shows what a `map` of this shape writes in the field, if it is a navigation property.
    pub(super) fn expansion(&self, entity: &str, field: &str, shape: &Value) -> Option<String> {
        self.expansion_in(self.type_of_set(entity)?, field, shape)
    }

    fn expansion_in(&self, type_name: &String, field: &str, shape: &Value) -> Option<String> {
        let related = self.with_bases(Some(type_name)).find_map(|owner| owner.relations.get(field))?;
        let item = shape.get("$map").or(shape.get(0)).unwrap_or(shape);
        let nested = |(field, shape): (&String, &Value)| self.expansion_in(related.as_ref()?, field, shape);
        let nested: Vec<_> = item.as_object().into_iter().flatten().filter_map(nested).collect();
        Some(if nested.is_empty() { field.to_owned() } else { format!("{field}($expand={})", nested.join(",")) })
    }

    pub(super) fn declares_etag(&self, entity: &str) -> bool {
        self.lineage(entity).any(|owner| owner.has_etag)
    }

    /// An entity's type, then its base types.
    fn lineage(&self, entity: &str) -> impl Iterator<Item = &EntityType> {
        self.with_bases(self.type_of_set(entity))
    }

    fn type_of_set(&self, entity: &str) -> Option<&String> {
        self.sets.get(entity.trim_end_matches('/').rsplit('/').next()?)
    }

    fn with_bases(&self, type_name: Option<&String>) -> impl Iterator<Item = &EntityType> + use<'_> {
        let entity_type = |name: &String| self.entity_types.get(&self.unaliased(name));
        let own = type_name.and_then(entity_type);
        // Bounded, since base types could form a cycle.
        std::iter::successors(own, move |derived| entity_type(derived.base.as_ref()?)).take(self.entity_types.len())
    }

    fn from_root(root: &BytesStart<'_>) -> Option<Self> {
        let version = if attribute(root, "Version")?.starts_with('4') { Version::V4 } else { Version::V2 };
        let metadata = Self { version, has_epoch_dates: version == Version::V2, ..Self::default() };
        (root.local_name().as_ref() == "Edmx").then_some(metadata)
    }

    /// Passes over an element that lacks an attribute that it needs.
    fn note(&mut self, element: &BytesStart<'_>, state: &mut ParserState) -> Option<()> {
        let get = |name| attribute(element, name);
        let qualified = |state: &ParserState| Some(format!("{}.{}", state.namespace, get("Name")?));
        match element.local_name().as_ref() {
            "DataServices" => self.has_epoch_dates &= !get("m:DataServiceVersion")?.starts_with('3'),
            "Schema" => {
                state.namespace = get("Namespace")?;
                self.aliases.insert(get("Alias")?, state.namespace.clone());
            }
            "EntityType" => {
                state.entity_type = qualified(state);
                self.entity_types.entry(qualified(state)?).or_default().base = get("BaseType");
            }
            "Association" => state.entity_type = None,
            "ComplexType" => {
                state.entity_type = None;
                self.value_types.insert(qualified(state)?, FieldType::Json);
            }
            "PropertyRef" => self.entity_types.get_mut(state.entity_type.as_ref()?)?.key.push(get("Name")?),
            "Property" => {
                let owner = self.entity_types.get_mut(state.entity_type.as_ref()?)?;
                owner.has_etag |= get("ConcurrencyMode").as_deref() == Some("Fixed");
                owner.properties.insert(get("Name")?, (get("Type")?, get("Nullable").as_deref() != Some("false")));
                owner.order.push(get("Name")?);
            }
            "NavigationProperty" => {
                let written = get("Type");
                let member = written.as_ref().and_then(|it| it.strip_prefix("Collection(")?.strip_suffix(')'));
                if let Some(owner) = state.entity_type.as_ref().and_then(|name| self.entity_types.get_mut(name)) {
                    owner.relations.insert(get("Name")?, member.or(written.as_deref()).map(str::to_owned));
                }
                self.sets.entry(get("Name")?).or_insert(member?.to_owned());
            }
            "EntitySet" => drop(self.sets.insert(get("Name")?, get("EntityType")?)),
            "EnumType" => {
                self.scalar_types.insert(qualified(state)?, EdmType::Prefixed(qualified(state)?));
                self.value_types.insert(qualified(state)?, FieldType::Text);
            }
            "TypeDefinition" => {
                self.scalar_types.insert(qualified(state)?, EdmType::named(&get("UnderlyingType")?));
                self.value_types.insert(qualified(state)?, field_type(&get("UnderlyingType")?)?);
            }
            _ => {}
        }
        Some(())
    }

    fn unaliased(&self, name: &str) -> String {
        let resolved =
            name.rsplit_once('.').and_then(|(alias, own)| Some(format!("{}.{own}", self.aliases.get(alias)?)));
        resolved.unwrap_or_else(|| name.to_owned())
    }
}

pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}
